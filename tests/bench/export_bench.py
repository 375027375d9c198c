"""Measures `tfmon report` on a default capture, and each export on captures of many events.

Times are CPU seconds, user and system. Memory is the highest RssAnon, read every 5 ms, which
leaves out the mapped capture. The captures and the largest export take 2.5 GB of TMPDIR.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests/models"
FORMATS = ("xprof", "perfetto", "massif", "pprof", "model-explorer", "prometheus", "html")
REPORT_ROUNDS = 9
# With an event for every block, one invoke of dynamic_where.tflite gives a few more than this.
EVENTS_PER_INVOKE = 1000


@dataclass
class Cost:
    seconds: float
    anonymous_bytes: int


def measure(*argv: str | Path) -> Cost:
    with tempfile.TemporaryFile("w+") as messages:
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=messages)
        anonymous_kib = 0
        while True:
            match = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            anonymous_kib = max(anonymous_kib, int(match[1]) if match else 0)
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            if ended:
                break
            time.sleep(0.005)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            messages.seek(0)
            raise SystemExit(messages.read())
    return Cost(usage.ru_utime + usage.ru_stime, anonymous_kib * 1024)


def record(build: Path, folder: Path, model: Path, *flags: str, **settings: str) -> Path:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TFMON_")} | settings
    environment |= {
        "LD_PRELOAD": str(build / "shim/libtfmon.so"),
        "TFMON_OUTPUT": str(folder),
        "TFMON_LOG_LEVEL": "off",
    }
    argv = [sys.executable, str(MODELS / "infer.py"), str(model), *flags]
    subprocess.run(argv, env=environment, stdout=subprocess.DEVNULL, check=True)
    return next(folder.glob("*.tfmon"))


def bench_report(build: Path, folder: Path) -> None:
    model = folder / "mobilenet_v2.tflite"
    subprocess.run([sys.executable, MODELS / "make_model.py", "mobilenet_v2", model], check=True)
    capture = record(build, folder, model, "--builtin", "--invokes", "200")
    costs = [measure(build / "report/cli/tfmon", "report", capture) for _ in range(REPORT_ROUNDS)]
    seconds = statistics.median(cost.seconds for cost in costs)
    print(f"report, default capture of MobileNetV2: {seconds:.3f} s (median of {REPORT_ROUNDS})")


def bench_exports(build: Path, folder: Path, events: int, formats: list[str]) -> None:
    # Invokes enough to wrap the buffer, which then holds exactly `events`.
    flags = ("--builtin", "--invokes", str(events // EVENTS_PER_INVOKE + 1))
    settings = {"TFMON_BUFFER_EVENTS": str(events), "TFMON_EVENT_MIN_BYTES": "0"}
    capture = record(build, folder, MODELS / "dynamic_where.tflite", *flags, **settings)
    print(f"\n{events:,} events, a capture of {capture.stat().st_size / 1e6:,.0f} MB")
    print(f"{'format':16}{'seconds':>9}{'ns/event':>10}{'memory MB':>11}{'output MB':>11}")
    for name in formats:
        output = folder / "output"
        output.mkdir()
        tfmon = build / "report/cli/tfmon"
        cost = measure(tfmon, "export", "--to", name, "-o", output / name, capture)
        size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
        shutil.rmtree(output)
        print(
            f"{name:16}{cost.seconds:9.2f}{cost.seconds / events * 1e9:10.0f}"
            f"{cost.anonymous_bytes / 1e6:11.1f}{size / 1e6:11.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory() as folder:
        bench_report(build, Path(folder))
    for events in arguments.events:
        with tempfile.TemporaryDirectory() as folder:
            bench_exports(build, Path(folder), events, arguments.formats)


if __name__ == "__main__":
    main()
