"""Runs pip in a virtual environment under the space's home, since the interpreter's own folders are read-only.

That environment sees the interpreter's packages, so pip fetches only what is missing, and never tries to remove one.
"""

import os
import runpy
import sys
import venv
from contextlib import suppress
from glob import glob
from importlib import import_module
from importlib.util import find_spec

from .libraries import INSTALLED, PYTHON_HOME, space_interpreter

# Without the working folder on its path, where a file may be named like a module that this needs.
START = "import sys; sys.path[:] = filter(None, sys.path); from agent_spaces import pip_home; pip_home."


def take_over() -> None:
    """Called as pip is imported. If pip is the program, whichever Python started it, this does not return."""
    main = sys.modules["__main__"]
    if main.__package__ == "pip" or os.path.basename(sys.argv[0]).rstrip("0123456789.") == "pip":
        python = space_interpreter()
        os.execv(python, [python, "-c", f"{START}main()", *sys.argv[1:]])


def run_pip() -> None:
    # pip runs `uname` only for its User-Agent, and crashes if policy.commands refuses that.
    with suppress(ImportError, AttributeError):
        distro = import_module("pip._vendor.distro")
        getattr(distro, "distro", distro)._distro.include_uname = False
    runpy.run_module("pip", run_name="__main__", alter_sys=True)


def _spare_pip() -> str:
    """For an environment that was made without pip, as uv makes them. pip can run from its wheel."""
    folders = [f"{os.path.dirname(os.__file__)}/ensurepip/_bundled", "/usr/share/python-wheels"]
    for folder in folders:
        for wheel in glob(f"{folder}/pip-*.whl"):
            return wheel
    sys.exit(f"{sys.executable} has no pip. Install it on the host, as with `sudo apt-get install python3-pip`.")


def main() -> None:
    link = f"{INSTALLED}/_interpreter.pth"
    if not os.path.exists(link):
        paths = [path for path in sys.path if "-packages" in path and path != INSTALLED]
        paths += [] if find_spec("pip") else [_spare_pip()]
        venv.create(PYTHON_HOME, symlinks=True)
        with open(link, "w") as file:
            file.write("\n".join(paths))
    python = f"{PYTHON_HOME}/bin/python"
    # All that is installed here is the user's, and pip refuses that option in a virtual environment.
    os.execv(python, [python, "-c", f"{START}run_pip()", *(each for each in sys.argv[1:] if each != "--user")])
