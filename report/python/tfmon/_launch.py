"""Finds the command that came with this module, and how to start a Python under its library."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# In a wheel, an installed prefix, the Debian package and a build folder.
COMMANDS = ("bin", "../../../../bin", "../../../report/cli")


def command() -> Path:
    for folder in COMMANDS:
        if (path := PACKAGE / folder / "tfmon").is_file():
            return path.resolve()
    raise FileNotFoundError(f"{PACKAGE} is a copy without the tfmon command; install tfmon itself")


def preload_variables(purpose: str, environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment`. Its own settings stay."""
    found = subprocess.run([command(), "library"], stdout=subprocess.PIPE, check=True)
    library = Path(os.fsdecode(found.stdout.removesuffix(b"\n")))
    cache = Path(environment.get("XDG_CACHE_HOME") or "~/.cache")
    defaults = {"PYTHONMALLOC": "malloc", "TFMON_LOG_LEVEL": "warn"}
    if not environment.get("TFMON_OUTPUT"):
        defaults |= {"TFMON_OUTPUT": str(cache / "tfmon" / purpose), "TFMON_KEEP": "50M"}
    variables = {name: environment.get(name) or value for name, value in defaults.items()}

    def prepend(name: str, item: object) -> None:
        variables[name] = ":".join(filter(None, (str(item), environment.get(name))))

    # LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
    if " " in str(library):
        prepend("LD_LIBRARY_PATH", library.parent)
    prepend("LD_PRELOAD", library.name if " " in str(library) else library)
    return variables
