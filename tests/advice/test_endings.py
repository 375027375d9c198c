"""How a process ended, how high it went, and what it held outside its RSS."""

import json
import signal

import pytest

from tests.runtime.reports import one

KEYS = ("ended", "ended_by", "exit_status", "exit_signal", "out_of_memory")


def end_of(report):
    return tuple(report[key] for key in KEYS)


@pytest.mark.parametrize(
    ("way", "end"),
    [
        ("sys.exit(3)", ("exit", "exit", 3, None, False)),
        ("os._exit(259)", ("exit", "_exit", 3, None, False)),
        ("libc._Exit(4)", ("exit", "_exit", 4, None, False)),
        ("libc.quick_exit(5)", ("exit", "_exit", 5, None, False)),
        ("os.execv('/bin/true', ['true'])", ("exit", "exec", None, None, False)),
        ("libc.execlp(b'true', b'true', None)", ("exit", "exec", None, None, False)),
        # An exec that fails is no end, and nor is a vfork child's.
        ("libc.execl(b'/none', b'none', None); os.kill(os.getpid(), 9)", ("killed", *[None] * 4)),
        ("import subprocess; subprocess.run('true'); os.abort()", ("killed", *[None] * 4)),
    ],
)
def test_what_the_process_itself_can_tell(launch, way, end):
    assert end_of(launch("ending", is_parent=False, way=way).report) == end


def test_a_list_of_arguments_and_an_environment_pass_through_exec(launch):
    way = (
        "import ctypes; variables = (ctypes.c_char_p * 2)(b'WORD=kept');"
        "libc.execle(b'/bin/sh', b'sh', b'-c', b'echo $WORD $0', b'last', None, variables)"
    )
    assert launch("ending", is_parent=False, way=way).stdout == "kept last\n"


@pytest.mark.parametrize(
    ("way", "end", "words"),
    [
        ("libc.strlen(None)", ("killed", None, None, signal.SIGSEGV, False), "killed by SIGSEGV"),
        ("os.kill(os.getpid(), 9)", ("killed", None, None, 9, False), "killed by SIGKILL"),
        # As Go does.
        (
            "libc.syscall({'x86_64': 231, 'aarch64': 94}[os.uname().machine], 7)",
            ("exit", "_exit", 7, None, False),
            "exited with 7",
        ),
    ],
)
def test_what_its_parent_adds(launch, way, end, words):
    run = launch("ending", way=way)
    assert end_of(run.report) == end
    assert words in run.summary and run.report["highest_rss_is_exact"]


@pytest.fixture
def cgroup(cgroup_of):
    return cgroup_of(120 << 20)


def test_a_kill_at_a_cgroups_limit(launch, cgroup):
    run = launch("leaking", cgroup=cgroup)
    report = one(run.reports, attached="kernels")
    assert end_of(report) == ("killed", None, None, 9, True)
    assert report["beyond_rss"]["cgroup"]["limit_bytes"] == 120 << 20
    assert "out of memory; its cgroup's limit is 126 MB." in run.summary
    assert "It needs more than" in run.summary and "Yes. It grows by" in run.summary
    assert one(report["findings"], kind="leak_per_invoke")["bytes"] == pytest.approx(
        500_000, rel=0.1
    )


def test_a_kill_just_after_a_childs_is_not_called_out_of_memory(launch, cgroup):
    way = "import subprocess; subprocess.run(['tail', '/dev/zero']); os.kill(os.getpid(), 9)"
    run = launch("ending", cgroup=cgroup, way=way)
    assert end_of(one(run.reports, attached="kernels")) == ("killed", None, None, 9, None)
    assert "Whether it was this one is unknown" in run.summary


@pytest.mark.parametrize("piece_bytes", [200_000, 2000, 200], ids=["large", "small", "pooled"])
def test_the_highest_rss_is_never_stale(launch, piece_bytes):
    run = launch(
        "growing", is_parent=False, piece_bytes=piece_bytes, count=150_000_000 // piece_bytes
    )
    report, truth = run.report, int(run.stdout)
    assert not report["highest_rss_is_exact"]
    assert 0.9 * truth < report["highest_rss_bytes"] < 1.01 * truth
    is_noted = "breakdown_below_peak" in [note["key"] for note in report["notes"]]
    assert is_noted or report["breakdown"]["rss_bytes"] > 0.8 * truth


def test_a_passing_spike_and_the_gates_on_it(launch, tfmon):
    run = launch("spike", is_parent=False, spike_bytes=200_000_000)
    report, truth = run.report, json.loads(run.stdout)
    anonymous = truth["anonymous"] + 200_000_000
    assert report["highest_rss_is_exact"]
    assert report["highest_rss_bytes"] == pytest.approx(truth["highest"], rel=0.01)
    breakdown = report["breakdown"]
    assert breakdown["anonymous_bytes"] == pytest.approx(anonymous, rel=0.02)
    # The spike is over before any scan could see it.
    assert breakdown["parts"]["application_heap"] == pytest.approx(200e6, abs=10e6)
    assert breakdown["estimated_bytes"] >= 200e6 and "is estimated" in breakdown["moment"]
    for flag, size in [("--max-rss", truth["highest"]), ("--max-anonymous", anonymous)]:
        statuses = [
            tfmon("check", run.output, flag, str(int(size * share))).returncode
            for share in (0.95, 1.05)
        ]
        assert statuses == [1, 0], flag


def test_shared_memory_that_is_left(launch):
    run = launch("shared_frames", count=100, frame_bytes=400_000)
    held = run.report["beyond_rss"]["highest_shared_memory_bytes"]
    assert held == pytest.approx(int(run.stdout), rel=0.04)
    assert "of shared memory" in run.summary


def test_a_cgroups_page_cache(launch, cgroup):
    run = launch("recording", cgroup=cgroup, megabytes=60)
    use = one(run.reports, attached="kernels")["beyond_rss"]["cgroup"]
    assert use["page_cache_growth_bytes"] == pytest.approx(60e6, rel=0.3)
    assert "of page cache" in run.summary
