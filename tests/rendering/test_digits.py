import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pe_gym.rendering.digits import Digits, brief
from pe_gym.rendering.scenes.colours import ColourScale


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.542026, 0.86284], ["0.542", "0.863"]),
        ([-14, -22, 0], ["−14", "−22", "0"]),
        ([0.384, 0.0011, 0.000024], ["0.3840", "0.0011", "2.4e−5"]),
        ([-65375.13, -65104.8], ["−65375", "−65105"]),
        ([1000.01, 1000.35], ["1000.01", "1000.35"]),
        ([1.9e30, np.inf, -np.inf, np.nan], ["1.90e30", "+∞", "−∞", "NaN"]),
    ],
)
def test_labels_keep_the_digits_that_matter(values, labels):
    assert list(map(Digits.suiting(np.array(values, float)), values)) == labels


def test_rounding_noise_reads_as_zero():
    values = np.array([-3e-17, 0.9999999999])
    assert [Digits.suiting(values, 1e-9)(value, 1e-9) for value in values] == ["0", "1"]


@given(st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=1, max_size=6))
def test_any_numbers_get_true_labels_and_colours_in_order(numbers):
    values = np.sort(numbers)
    digits, scale = Digits.suiting(values), ColourScale.spanning(values)
    for value in values:
        assert float(digits(value).replace("−", "-")) == pytest.approx(value, rel=0.34, abs=0)
        assert float(brief(value).replace("−", "-")) == pytest.approx(value, rel=1e-3, abs=0)
    assert (np.diff([0, *scale.position(values), 1]) >= -1e-12).all()
    assert all(0 <= scale.position(tick) <= 1 for tick in scale.ticks())
