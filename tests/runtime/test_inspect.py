"""`tfmon inspect`, against arithmetic, the kernel, glibc and the preload's report."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cli.tools import output_of, refusal_of
from tests.runtime.reports import one, total

pytestmark = pytest.mark.native

PROGRAMS = Path(__file__).parent / "programs"
WIDTH = 512
# The kernel and the bias of the one layer of `dense`, in floats.
PACKED = 4 * (WIDTH * WIDTH + WIDTH)
# A block with a mapping of its own is rounded up to pages.
ROUNDING = os.sysconf("SC_PAGESIZE") + 256
LAYER_FIGURES = ["packed", "copy", "indirection", "scratch", "alive"]


class Waiting:
    """A program of programs/inspected.py, which runs without tfmon."""

    def __init__(self, run, tfmon, folder):
        self.run, self.tfmon, self.folder = run, tfmon, folder
        self.next_wait()

    def next_wait(self):
        line = self.run.process.stdout.readline()
        assert line, self.run.wait().stderr
        self.facts = json.loads(line)
        self.pid = self.facts["pid"]
        # It may still be on its way to the read in which it sleeps.
        while Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2][0] not in "SZ":
            os.sched_yield()

    def go_on(self):
        self.run.process.stdin.write("\n")
        self.run.process.stdin.flush()
        self.next_wait()

    def snapshot(self, name="snapshot", target=None):
        path = self.folder / f"{name}.tfmon"
        result = self.tfmon("inspect", target or self.pid, "--output", path, "--json")
        return json.loads(output_of(result)) | {"path": path}

    def core(self):
        subprocess.run(["gcore", "-o", self.folder / "core", str(self.pid)], capture_output=True)
        return self.folder / f"core.{self.pid}"

    def kernel_figures(self):
        text = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return {key: 1024 * int(size) for key, size in re.findall(r"(\w+): +(\d+) kB", text)}


@pytest.fixture(scope="module")
def waiting(start, tfmon, tmp_path_factory):
    """`waiting(function, argument=...)` starts a program, and gives it once it waits."""
    runs = []

    def begin(name, preload=(), **arguments):
        runs.append(start(f"inspected.{name}", preload=preload, **arguments))
        return Waiting(runs[-1], tfmon, tmp_path_factory.mktemp(name))

    yield begin
    for run in runs:
        run.wait()


@pytest.fixture(scope="module")
def models(model):
    return [
        model(name) for name in ["mobilenet_v2", "fused", "sparse", "variable", "dynamic_where"]
    ]


@pytest.fixture(scope="module")
def several(waiting, models):
    return waiting("holding", models=models)


@pytest.fixture(scope="module")
def snapshot(several):
    return several.snapshot()


@pytest.fixture(scope="module")
def mixed(waiting, model):
    return waiting(
        "mixed", kept=model("dense", 1), in_buffer=model("conv"), destroyed=model("pointwise")
    )


@pytest.fixture(scope="module")
def core(mixed):
    path = mixed.core()
    yield path
    path.unlink()


def notes_of(report):
    return {note["key"] for note in report["notes"]} - {"snapshot"}


def by_model(report, table, *keys):
    """A snapshot numbers its models in another order than they were loaded in."""
    names = [model["name"] for model in report["models"]]
    return {(names[row["model"]], *(row[key] for key in keys)): row for row in report[table]}


def interpreters_of(report):
    return sorted(model["interpreters_alive"] for model in report["models"])


def test_layers_and_plans_are_the_preloads(snapshot, start, models):
    recorded = start("inspected.holding", models=models).wait().report
    assert notes_of(snapshot) == set()
    for key in ["path", "file_bytes"]:
        assert {m[key] for m in snapshot["models"]} == {m[key] for m in recorded["models"]}
    found, expected = (by_model(r, "layers", "subgraph", "node") for r in (snapshot, recorded))
    assert found.keys() == expected.keys()
    for place, layer in expected.items():
        for key in ["name", "nodes", "output", "weights_bytes"]:
            assert found[place][key] == layer[key], place
        for key in [f"{figure}_bytes" for figure in LAYER_FIGURES]:
            slack = ROUNDING if layer[key] > 100_000 else 512
            assert found[place][key] == pytest.approx(layer[key], abs=slack), (place, key)
    found, expected = (by_model(r, "plans", "subgraph", "kind") for r in (snapshot, recorded))
    assert found.keys() == expected.keys()
    for place, plan in expected.items():
        assert found[place]["fullest_node"] == plan["fullest_node"], place
        for key in ["bytes", "fullest_bytes"]:
            assert found[place][key] == pytest.approx(plan[key], abs=512), (place, key)
    assert total(snapshot["layers"], "packed_bytes") > 14e6
    for key, size in recorded["breakdown"]["details"].items():
        assert snapshot["breakdown"]["details"].get(key, 0) == pytest.approx(size, 0.03, 50_000), (
            key
        )


def test_a_model_has_the_fingerprint_that_the_preload_gives_it(mixed, program, model):
    found = one(mixed.snapshot()["models"], interpreters_alive=3)
    assert (
        found["fingerprint"]
        == program("loops.loop", model=model("dense", 1)).report["models"][0]["fingerprint"]
    )


def test_the_footprint_and_the_parts_are_the_kernels(several):
    before, report, after = (
        several.kernel_figures(),
        several.snapshot("parts"),
        several.kernel_figures(),
    )
    assert report["footprint_bytes"] == before["Anonymous"] + before["Swap"]
    breakdown = report["breakdown"]
    # The kernel may drop a file's pages at any time.
    assert after["Rss"] <= breakdown["rss_bytes"] <= before["Rss"]
    assert sum(size or 0 for size in breakdown["parts"].values()) == breakdown["rss_bytes"]
    assert breakdown["parts"]["unexplained"] == 0


def test_what_a_snapshot_cannot_know_is_null(snapshot):
    assert (snapshot["ended"], snapshot["leaks"]) == ("snapshot", "unknown")
    for key in ["invokes", "interpreters_created", "peak_reached", "seconds"]:
        assert snapshot[key] is None, key
    for figures in [snapshot["total"], *snapshot["allocators"].values()]:
        assert set(figures.values()) == {None}
    assert snapshot["ops"] and snapshot["tensors"]
    for row in snapshot["ops"] + snapshot["owners"] + snapshot["tensors"]:
        assert (row["allocations"], row["peak_bytes"], row.get("calls")) == (None, None, None)
    assert {row["invokes"] for row in snapshot["models"]} == {None}
    assert snapshot["breakdown"]["parts"]["kernel_state"] is None


def test_counts_the_live_interpreters_of_each_model(mixed, model):
    report = mixed.snapshot()
    assert (report["interpreters_alive"], interpreters_of(report)) == (4, [1, 3])
    dense = one(report["models"], path=model("dense", 1))["model"]
    assert one(report["layers"], model=dense)["packed_bytes"] == pytest.approx(PACKED, abs=ROUNDING)
    held = one(report["blocks"], name="packed weights of dense.tflite")
    assert (held["count"], held["bytes"]) == (3, pytest.approx(3 * PACKED, abs=3 * ROUNDING))
    assert one(report["models"], path="")["file_bytes"] == Path(model("conv")).stat().st_size
    duplicates = one(report["findings"], kind="duplicate_weights")
    assert duplicates["bytes"] == pytest.approx(2 * PACKED, rel=0.02)


def test_the_other_commands_take_a_snapshot(tfmon, snapshot, tmp_path):
    path = snapshot["path"]
    screen = output_of(tfmon("report", "--table", "summary", path))
    assert "It has 5 interpreters alive, for 5 models." in screen and "Its peak is" in screen
    advice = json.loads(output_of(tfmon("advise", "--json", path)))
    backed = one(advice["remedies"], key="file_backed_weights")
    assert backed["saves_footprint_bytes"] > 0.8 * total(snapshot["layers"], "packed_bytes")
    for limit in ["--max-footprint", "--max-peak"]:
        checked = tfmon("check", limit, "100G", path)
        assert checked.returncode == 2 and "snapshot" in checked.stdout + checked.stderr
    output_of(tfmon("export", "--to", "html", "-o", tmp_path / "page.html", path))
    for form in ["massif", "prometheus"]:
        assert "is a snapshot" in refusal_of(tfmon("export", "--to", form, "-o", "-", path))


def test_diff_says_what_grew_by_owner_or_else_by_size(waiting, tfmon, model):
    program = waiting("growing", model=model("dense", 1), blocks=3000, block_bytes=10_008)
    before = program.snapshot("before")["path"]
    program.go_on()
    after = program.snapshot("after")["path"]
    leaked, packed = json.loads(output_of(tfmon("diff", "--json", before, after)))["blocks"][:2]
    # A block keeps a remainder that is too small to be a chunk, and then has another size.
    assert leaked["key"] == "blocks of 10,008 B"
    assert 2990 <= leaked["after_allocations"] - leaked["before_allocations"] <= 3005
    assert packed["key"] == "packed weights of dense.tflite"
    assert packed["change_bytes"] == pytest.approx(PACKED, abs=2 * ROUNDING)
    assert re.search(
        r"blocks of 10,008 B .* \+(29\.9|30\.0) MB", output_of(tfmon("diff", before, after))
    )


def test_free_memory_is_glibcs_own_figure(waiting):
    program = waiting("fragmented", blocks=40_000)
    free_bytes = program.snapshot()["breakdown"]["reserved"]["allocator_free"]
    assert program.facts["free_bytes"] > 40_000 * (104 + 1000)
    assert free_bytes == pytest.approx(program.facts["free_bytes"], rel=0.01)


def test_a_forked_workers_memory_stays_as_it_was(waiting, model):
    worker = waiting("forked", model=model("dense", 1))
    before = worker.kernel_figures()
    report = worker.snapshot()
    after = worker.kernel_figures()
    assert report["interpreters_alive"] == 1 and before["Shared_Dirty"] > PACKED
    assert after["Private_Dirty"] <= before["Private_Dirty"] and after["Rss"] <= before["Rss"]


def test_a_busy_process_is_read_rightly_or_said_to_have_changed(waiting, model):
    program = waiting("busy", model=model("dense", 1))
    report = program.snapshot()
    program.run.wait()
    if "heap_changed" not in notes_of(report):
        assert report["interpreters_alive"] == 1
        assert report["layers"][0]["packed_bytes"] == pytest.approx(PACKED, abs=ROUNDING)
    parts = report["breakdown"]["parts"]
    assert sum(size or 0 for size in parts.values()) == report["breakdown"]["rss_bytes"]


def test_a_damaged_heap_is_reported(waiting):
    report = waiting("overflowed").snapshot()
    assert "heap_changed" in notes_of(report)
    assert report["breakdown"]["parts"]["unexplained"] > 90 * 50_000
    assert 90 < one(report["blocks"], block_bytes=50_008)["count"] <= 100


def test_another_allocator_leaves_the_models_and_their_arenas(waiting, model):
    report = waiting(
        "holding", preload=["libjemalloc.so.2"], models=[model("dense", 1)] * 2
    ).snapshot()
    assert (report["host_allocator"], notes_of(report)) == ("jemalloc", {"heap_unknown"})
    assert interpreters_of(report) == [2]
    # The arena holds the input and the output.
    assert report["arenas"][0]["head_bytes"] == pytest.approx(2 * 4 * WIDTH, abs=256)
    assert report["layers"][0]["packed_bytes"] is None
    parts = report["breakdown"]["parts"]
    assert (parts["allocator_free"], parts["delegate_setup"]) == (None, None)


def test_reads_a_process_whose_addresses_are_its_own(shared_run, build, model, tmp_path):
    """Without address randomisation, tfmon's own mappings lie where the target's do."""
    if subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode != 0:
        pytest.skip("address randomisation cannot be turned off here")

    def tfmon(*arguments):
        command = ["setarch", "-R", build.command, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    main = [os.environ.get("TEST_RUNTIME_PYTHON", sys.executable), PROGRAMS / "main.py"]
    arguments = ["inspected.holding", json.dumps({"models": [model("conv")]})]
    run = shared_run.start("setarch", "-R", *main, *arguments, preload=[])
    displaced = Waiting(run, tfmon, tmp_path)
    found = displaced.snapshot()
    displaced.tfmon = build.tfmon
    expected = displaced.snapshot()
    run.wait()
    assert total(expected["layers"], "indirection_bytes") > 0
    for table in ["models", "layers", "plans", "blocks", "remedies"]:
        assert found[table] == expected[table], table


def test_a_core_gives_what_its_process_does(mixed, core):
    found, expected = mixed.snapshot("core", core), mixed.snapshot()
    assert (found["pid"], notes_of(found)) == (mixed.pid, {"from_core"})
    for table in ["models", "layers", "plans", "arenas", "blocks"]:
        assert found[table] == expected[table], table
    assert 0.8 < found["footprint_bytes"] / expected["footprint_bytes"] <= 1.01
    breakdown = found["breakdown"]
    assert {breakdown["rss_bytes"], breakdown["parts"]["model_mappings"]} == {None}
    assert found["highest_rss_bytes"] is None


def test_a_core_without_its_models_file_says_so(mixed, core, model):
    path = Path(model("dense", 1))
    times = path.stat()
    os.utime(path, ns=(times.st_atime_ns, core.stat().st_mtime_ns + 10**9))
    try:
        report = mixed.snapshot("core", core)
    finally:
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "files_missing" in notes_of(report) and interpreters_of(report) == [1, 3]
    dense = one(report["models"], path=str(path))["model"]
    assert one(report["layers"], model=dense)["packed_bytes"] == pytest.approx(PACKED, abs=ROUNDING)


def test_an_interpreter_with_a_wild_pointer_is_left_out_with_a_note(waiting, model):
    report = waiting("spoilt", kept=model("dense", 1), damaged=model("conv")).snapshot()
    assert notes_of(report) == {"interpreters_unread"} and report["interpreters_alive"] is None
    assert [found["name"] for found in report["models"]] == ["dense.tflite"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda start: start, "is a truncated core"),
        (lambda start: start[:100], "is a damaged core"),
        (lambda start: start[:16] + struct.pack("<H", 2) + start[18:], "is not a core file"),
        (lambda start: b"\x28\xb5\x2f\xfd" + start, "is compressed"),
        (lambda start: b"", "is not a core file"),
    ],
)
def test_refuses_what_is_no_whole_core(tfmon, core, tmp_path, change, cause):
    with core.open("rb") as file:
        (tmp_path / "core").write_bytes(change(file.read(1 << 20)))
    assert cause in refusal_of(tfmon("inspect", "core", cwd=tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["core"]


def test_never_replaces_an_earlier_snapshot_or_another_file(tfmon, mixed, tmp_path):
    for _ in range(2):
        output_of(tfmon("inspect", mixed.pid, cwd=tmp_path))
    assert sorted(path.name.partition(".")[2] for path in tmp_path.iterdir()) == [
        f"{mixed.pid}.snapshot{number}.tfmon" for number in (1, 2)
    ]
    (tmp_path / "notes").write_text("kept")
    assert "is not a capture" in refusal_of(tfmon("inspect", mixed.pid, "-o", tmp_path / "notes"))
    assert "cannot write" in refusal_of(tfmon("inspect", mixed.pid, "-o", tmp_path / "no/such"))
    assert "there is no process" in refusal_of(tfmon("inspect", 2**31 - 1))


def test_says_which_permission_it_lacks(waiting, build):
    program = waiting("undumpable")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        command = [shutil.copy(build.command, folder), "inspect", str(program.pid)]
        user = 65534 if os.geteuid() == 0 else None
        result = subprocess.run(command, capture_output=True, text=True, user=user, cwd=folder)
    assert re.search(
        r"no permission to read process \d+: .*(CAP_SYS_PTRACE|ptrace_scope)", refusal_of(result)
    )
