"""Installs pe_gym as users do, and runs it from outside the checkout.

    python scripts/check_install.py

It checks a wheel built from the sdist, and pip install git+file://... of the last commit.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from run import ROOT, programs_of

MAIN_JOB = ["evaluate", "FrozenLake-v1", "--policy", "uniform", "--gamma", "0.99"]
START_VALUE = 0.01235613733
OWN_ENV = "P = {0: {0: [(1.0, 1, 5.0, True)]}, 1: {0: [(1.0, 1, 0.0, True)]}}\n"


def output_of(*command, cwd):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=variables, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode()


def require(condition, claim):
    if not condition:
        sys.exit(f"FAILED: {claim}")


def new_environment(folder, requirement):
    venv.create(folder, with_pip=True)
    programs = programs_of(folder)
    pip = [programs / "python", "-m", "pip", "--disable-pip-version-check"]
    output_of(*pip, "install", "--no-compile", requirement, cwd=folder)
    return programs


def built_wheel(scratch):
    programs = new_environment(scratch / "builder", "build")
    # With no option, build makes the sdist and then makes the wheel from it.
    output_of(programs / "python", "-m", "build", "--outdir", scratch / "dist", ROOT, cwd=scratch)
    return next((scratch / "dist").glob("*.whl"))


def check_main_job(command, folder):
    picture = folder / "values.png"
    picture.unlink(missing_ok=True)
    found = json.loads(output_of(*command, *MAIN_JOB, "--json", "--image", picture, cwd=folder))
    require(math.isclose(found["start_value"], START_VALUE, rel_tol=1e-8), "the start value")
    require(picture.read_bytes().startswith(b"\x89PNG"), "the picture is a PNG")
    require("0.0123561" in output_of(*command, *MAIN_JOB, cwd=folder), "the printed summary")


def check(requirement, scratch):
    programs = new_environment(scratch / "venv", requirement)
    empty, project = scratch / "empty", scratch / "project"
    empty.mkdir()
    check_main_job([programs / "pe-gym"], empty)

    # python -m puts the folder on the path, where the user's envs package could shadow ours.
    (project / "envs").mkdir(parents=True)
    (project / "envs" / "__init__.py").write_text("raise ImportError('not part of pe_gym')\n")
    (project / "envs" / "mine.py").write_text(OWN_ENV)
    module = [programs / "python", "-m", "pe_gym"]
    check_main_job(module, project)
    for source, value in (("envs/mine.py", 5), ("pe_gym/Corridor-v0", -2.71)):
        solved = output_of(*module, "solve", source, "--gamma", "0.9", "--json", cwd=project)
        require(math.isclose(json.loads(solved)["values"][0], value), f"the value of {source}")
    print(f"ok: {requirement}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        check(built_wheel(scratch), scratch / "wheel")
        check(f"git+{ROOT.as_uri()}", scratch / "git")
