"""Times pe_gym beside its peers and prints the tables of docs/performance.md.

python scripts/benchmark [SECTION ...]
"""

import argparse

import features
import processes
import races
import targets

SECTIONS = {
    "evaluate": races.evaluate,
    "solve": races.solve,
    "calls": targets.calls,
    "start-up": processes.start_up,
    "scale": processes.scale,
    "features": features.features,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10**4, 10**5, 10**6])
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for name in options.sections or SECTIONS:
        SECTIONS[name](options.sizes, options.seed)
