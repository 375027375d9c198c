"""python -m tfmon kernel: registers this Python as a Jupyter kernel under the preload."""

import argparse
import os
import sys

from tfmon._launch import PACKAGE, preload_variables


def register(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m tfmon kernel", description=__doc__)
    parser.add_argument("--name", default="tfmon", help="one for each environment (default: tfmon)")
    parser.add_argument(
        "--sys-prefix", action="store_true", help="for this environment, and not for the user"
    )
    options = parser.parse_args(words)
    try:
        from ipykernel.kernelspec import install
    except ImportError:
        parser.exit(
            2, f"tfmon: a kernel needs ipykernel: {sys.executable} -m pip install ipykernel\n"
        )
    settings = {name: value for name, value in os.environ.items() if name.startswith("TFMON_")}
    variables = settings | preload_variables("notebooks", settings)
    if not PACKAGE.parent.name.endswith("-packages"):
        variables["PYTHONPATH"] = str(PACKAGE.parent)
    title = f"Python ({options.name})"
    try:
        folder = install(
            kernel_name=options.name,
            display_name=title,
            user=not options.sys_prefix,
            prefix=sys.prefix if options.sys_prefix else None,
            # Jupyter expands dollar signs.
            env={name: value.replace("$", "$$") for name, value in variables.items()},
        )
    except ValueError as error:
        parser.exit(2, f"tfmon: {error}\n")
    print(f"Registered the kernel '{title}' in {folder}")
