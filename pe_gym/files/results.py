"""A result as a CSV or JSON file. ``load_policy`` reads a policy back from either."""

from pathlib import Path

from pe_gym.atomic import atomic_path
from pe_gym.files.reading import FilePath
from pe_gym.results import Result


def save_result(result: Result, path: FilePath) -> None:
    """Writes a result as .csv or .json, by the file's suffix."""
    text = result.to_csv() if checked_suffix(path) == ".csv" else result.to_json() + "\n"
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def checked_suffix(path: FilePath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".json"):
        raise ValueError(f"cannot write {path}: its name must end in .csv or .json")
    return suffix
