"""`python -m tfmon`, and a wheel's `tfmon`: becomes the real command."""

import os
import signal
import sys
from pathlib import Path

from tfmon._launch import command


def main() -> None:
    try:
        if sys.argv[1:2] == ["kernel"]:
            from tfmon._kernel import register

            return register(sys.argv[2:])
        # The program that tfmon runs must not inherit what Python changed as it started: two
        # ignored signals, and a locale in the environment.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        environment = dict(entry.split(b"=", 1) for entry in entries if entry.find(b"=") > 0)
        os.execve(command(), ["tfmon", *sys.argv[1:]], environment)
    except OSError as error:
        print(f"tfmon: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
