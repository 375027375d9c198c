"""Every way to allocate is counted, on whichever allocator the host has."""

import pytest

from tests.replay.model import Model
from tests.replay.playing import counts, row_of
from tests.replay.script import load_recording

C_FORMS = ["malloc", "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc"]
C_FORMS += ["memalign", "valloc", "pvalloc"]
NEW_FORMS = [
    f"new{array}{aligned}{extra}"
    for array in ("", "_array")
    for aligned in ("", "_aligned")
    for extra in ("", "_sized", "_nothrow")
]
LIBRARIES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc.so.4",
    "mimalloc": "libmimalloc.so",  # Its version differs between releases.
}
LEFT_OUT = {
    "jemalloc": ["pvalloc"],  # It has none, and would be given glibc's block even without tfmon.
    "by_setting": ["valloc", "pvalloc"],  # These stay with glibc.
}
sizes = pytest.mark.parametrize("size", [64, 1024, 20480, 3 << 20])
allocators = pytest.mark.parametrize("allocator", LIBRARIES)


def check_forms(run, program, size, allocator="glibc", **options):
    forms = [form for form in C_FORMS + NEW_FORMS if form not in LEFT_OUT.get(allocator, ())]
    result = run(run.build.file(f"tests/hosts/{program}"), size, *forms, **options)
    counted = {form: counts(row_of(result.report, form)) for form in forms}
    assert counted == dict.fromkeys(forms, (3, 2, 3 * size, size))
    glibc_gain = int(result.stdout)
    if allocator == "glibc":
        assert glibc_gain >= len(forms) * size
    else:
        # With the host on mimalloc by setting, tfmon's own memory is glibc's.
        assert glibc_gain <= (20_000 if allocator == "by_setting" else 0)
    return result.report


@sizes
def test_glibc(run, size):
    check_forms(run, "entry_points", size)


@pytest.mark.native
@sizes
def test_mimalloc_by_setting(run, size):
    env = {"TFMON_ALLOCATOR": "mimalloc"}
    report = check_forms(run, "entry_points", size, "by_setting", env=env)
    assert "mimalloc" in report["host_allocator"]


@pytest.mark.native
@sizes
@allocators
def test_linked_allocator(run, allocator, size):
    report = check_forms(run, f"entry_points_{allocator}", size, allocator)
    assert allocator in report["host_allocator"]


@pytest.mark.native
@allocators
@pytest.mark.parametrize("env", [{}, {"TFMON_STACKS": 0}], ids=["default", "stacks"])
def test_allocator_preloaded_after_tfmon(run, library, allocator, env):
    preload = [library, LIBRARIES[allocator]]
    check_forms(run, "entry_points", 1024, allocator, preload=preload, env=env)


@pytest.mark.native
@allocators
def test_allocator_preloaded_before_tfmon_is_reported(run, play, library, allocator):
    result = play(load_recording("dynamic_where"), preload=[LIBRARIES[allocator], library])
    assert not result.report["sees_malloc"]
    assert "LD_PRELOAD" in result.log
    assert result.report["allocators"]["arena"]["allocations"] == 3


@pytest.mark.native
@allocators
def test_blocks_that_lie_8_bytes_apart(play, library, allocator):
    blocks = range(1, 2000)
    script = ";".join(
        ["scope_begin tiny"]
        + [f"malloc {block} {1 + block % 8}" for block in blocks]
        + [f"free {block}" for block in blocks[::3]]
    )
    report = play(script, preload=[library, LIBRARIES[allocator]]).report
    assert counts(row_of(report, "tiny")) == counts(vars(Model(script).total))


@pytest.mark.native
@allocators
@pytest.mark.parametrize("name", ["cxx_plugin", "new_handler", "fork_threads", "tls_destructors"])
def test_programs_behave_as_on_that_allocator_alone(run, library, allocator, name):
    program = run.build.file(f"tests/hosts/programs/{name}")
    alone = run(program, preload=[LIBRARIES[allocator]], status=None)
    result = run(program, preload=[library, LIBRARIES[allocator]], status=alone.status)
    assert result.stdout == alone.stdout


@pytest.mark.parametrize("files", [["own_new"], ["plugin_host", "libown_new.so"]], ids=str)
def test_a_replaced_operator_new_stays_in_charge(run, files):
    report = run(*(run.build.file(f"tests/hosts/{name}") for name in files)).report
    assert counts(row_of(report, "own_new")) == (3, 3, 3 * (16 + 1000), 0)


@pytest.mark.native
@pytest.mark.parametrize("reserved", ["64m", "2g"])
def test_mimallocs_blocks_are_known_wherever_they_lie(run, reserved):
    """mimalloc 2.0 denies the blocks of a reservation that it makes when it is loaded."""
    env = {"TFMON_ALLOCATOR": "mimalloc", "MIMALLOC_RESERVE_OS_MEMORY": reserved}
    check_forms(run, "entry_points", 1024, "by_setting", env=env)
    result = run(run.build.file("tests/hosts/programs/dlopen_deepbind"), env=env)
    assert result.stdout == "ok\n"


@pytest.mark.native
@pytest.mark.parametrize("allocator", ["glibc", "by_setting", "jemalloc"])
def test_only_glibcs_heap_has_glibcs_figures(play, build, library, allocator):
    env = {"TFMON_ALLOCATOR": "mimalloc" if allocator == "by_setting" else "system"}
    preload = [library, build.isolation] + [LIBRARIES["jemalloc"]] * (allocator == "jemalloc")
    script = "".join(f"malloc {block} 10000;" for block in range(1, 1001))
    result = play(f"{script} pass_seconds 1; dump 1", env=env, preload=preload)
    usage = result.report["memory_usage"]
    assert usage["mem_footprint_kb"] > 0
    if allocator == "glibc":
        assert usage["in_use_allocated_bytes"] >= 10_000_000
    else:
        assert (usage["total_allocated_bytes"], usage["in_use_allocated_bytes"]) == (None, None)
