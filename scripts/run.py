"""Runs a command in the project's own environment, which it sets up when needed.

    python scripts/run.py pe-gym evaluate FrozenLake-v1 --policy uniform --gamma 0.99
    python scripts/run.py pytest
    python scripts/run.py --extra benchmark python scripts/benchmark

It needs only Python, and installs into .venv.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = {"pytest": "test", "ruff": "lint", "mypy": "lint", "lint-imports": "lint"}


def programs_of(environment):
    return environment / ("Scripts" if os.name == "nt" else "bin")


def prepare(environment, extras):
    """Installs the project with these extras, unless that was done for this pyproject.toml."""
    record = environment / "pe-gym-installed.json"
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    python = shutil.which("python", path=programs_of(environment))
    before = json.loads(record.read_text()) if record.exists() else {}
    # An environment holds absolute paths, so it breaks if it or its Python is moved.
    moved = bool(before) and (before["root"] != str(ROOT) or python is None)
    if not moved and before.get("project") == project and extras <= set(before["extras"]):
        return

    print(f"Setting up {environment} (this takes a minute or two, once)", file=sys.stderr)
    if moved or shutil.which("pip", path=programs_of(environment)) is None:
        venv.create(environment, with_pip=True, clear=moved, symlinks=os.name != "nt")
    extras = sorted(extras | set(before.get("extras", ())))
    pip = [programs_of(environment) / "python", "-m", "pip", "--disable-pip-version-check"]
    target = f".[{','.join(extras)}]" if extras else "."
    # pip reports on stderr, so that the command's own output can be piped.
    if subprocess.call([*pip, "install", "-q", "-e", target], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    record.write_text(json.dumps({"root": str(ROOT), "project": project, "extras": extras}))


def run(environment, command):
    path = f"{programs_of(environment)}{os.pathsep}{os.environ.get('PATH', '')}"
    program = shutil.which(command[0], path=path)
    if program is None:
        sys.exit(f"There is no command {command[0]!r}. Try pe-gym, pytest or python.")
    variables = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(environment)}
    child = subprocess.Popen([program, *command[1:]], env=variables)
    while True:
        with suppress(KeyboardInterrupt):  # Ctrl-C reaches the command too, which decides
            return child.wait()


def main(command):
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may be asked to run this file)
        sys.exit(f"pe_gym needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    extras = set()
    while len(command) > 2 and command[0] == "--extra":
        extras.add(command[1])
        command = command[2:]
    if not command or command[0].startswith("-"):
        sys.exit(__doc__)
    if command[0] in EXTRAS:
        extras.add(EXTRAS[command[0]])
    prepare(ROOT / ".venv", extras)
    return run(ROOT / ".venv", command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
