"""What the command's tests share."""

import csv
import fcntl
import io
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time

import pyte

from tests.support import MODELS, ROOT

WHERE = MODELS / "dynamic_where.tflite"
SERVICE = (sys.executable, ROOT / "tests/cli/service.py", WHERE)
# A BLAS thread would make peaks approximate.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": 1, "PYTHONPATH": ROOT}


def output_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def rows_of(result):
    lines = list(csv.reader(io.StringIO(output_of(result)), strict=True))
    return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]


def refusal_of(result):
    """The one line of a command that ended with status 2."""
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("tfmon: ")
    return line


def ask(service):
    """Has service.py invoke 20 times."""
    service.process.stdin.write("\n")
    service.process.stdin.flush()
    assert service.process.stdout.readline() == "done\n"


class Terminal:
    """Runs a command on a pseudo-terminal of its own, and keeps the screen that a user sees."""

    def __init__(self, argv, columns=100, lines=40, env=None):
        self.master, self.slave = pty.openpty()
        self.screen = pyte.Screen(columns, lines)
        self.stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.resize(columns, lines)
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        self.process = subprocess.Popen(
            list(map(str, argv)),
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=inherited | {"TERM": "xterm"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, timeout):
        if not select.select([self.master], [], [], timeout)[0]:
            return False
        data = os.read(self.master, 65536)
        self.raw += data
        self.stream.feed(data)
        return True

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read(0.05)

    def expect(self, text):
        self.until(lambda: text in self.text)

    def finish(self):
        self.until(lambda: self.process.poll() is not None)
        while self.read(0.05):
            pass
        return self.process.returncode

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
