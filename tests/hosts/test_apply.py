"""TFMON_APPLY on the runtime of scripted_loads.cc, whose every step checks every byte."""

import os
import resource
import stat

import pytest

from tests.support.system_calls import allowed_by_systemd, listed_in_manual

# A load has one dense copy, and three packed blocks that are large enough for a file.
SIZES = [300_000, 1 << 19, 700_000, 1_000_000]
BLOCKS = len(SIZES)
MODEL_KILOBYTES = 2_000_000 // 1024


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "made" / "cache"


# The two differ only in how loads are found, which the size of pages does not change.
RECORDING = {"unrecorded": "off"} | ({} if "QEMU_PAGESIZE" in os.environ else {"recorded": "on"})


@pytest.fixture(params=RECORDING.values(), ids=list(RECORDING))
def settings(request, cache):
    return {"TFMON_APPLY": "all", "TFMON_CACHE": cache, "TFMON_RECORD": request.param}


@pytest.fixture
def host(build):
    return build.file("tests/hosts/scripted_loads")


@pytest.fixture
def steps(run, host, settings):
    """Runs the steps, and gives the numbers that they print. `warnings` are what it must say."""

    def steps(script, warnings=(), env=None, **options):
        steps.last = done = run(host, *script.split(), env=settings | (env or {}), **options)
        said = [line for line in done.stderr.splitlines() if "warning" in line]
        assert len(said) == len(warnings), done.stderr
        assert all(any(words in line for line in said) for words in warnings), done.stderr
        return [int(line) for line in done.stdout.split()]

    return steps


def files_in(cache):
    return {path.name: path.stat() for path in cache.iterdir()}


def versions_in(cache):
    return {name: (status.st_ino, status.st_mtime_ns) for name, status in files_in(cache).items()}


def test_weights_get_private_files_that_are_written_once(steps, cache):
    assert steps("load backed") == [BLOCKS]
    first = versions_in(cache)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    assert {stat.S_IMODE(status.st_mode) for status in files_in(cache).values()} == {0o400}
    sizes = sorted(status.st_size for status in files_in(cache).values())
    assert all(0 <= size - wanted < 65536 for size, wanted in zip(sizes, SIZES, strict=True))
    assert steps("load load backed") == [2 * BLOCKS]
    assert versions_in(cache) == first


def test_nothing_happens_unasked(steps, cache):
    assert steps("heap_model load backed", env={"TFMON_APPLY": None}) == [0]
    assert not cache.parent.exists()


def test_only_a_recorded_run_leaves_files(steps, settings):
    steps("load")
    is_recorded = settings["TFMON_RECORD"] == "on"
    assert steps.last.output.exists() == is_recorded
    assert is_recorded or not any(steps.last.live_folder.iterdir())


def test_changed_weights_get_other_files(steps, cache):
    steps("load")
    assert steps("retrain load backed") == [BLOCKS]
    assert len(files_in(cache)) == 2 * BLOCKS


def test_a_write_or_a_fork_changes_no_file_and_no_other_user(steps, cache):
    steps("load")
    contents = {path: path.read_bytes() for path in cache.iterdir()}
    assert steps("load load fork rewrite backed") == [2 * BLOCKS]
    assert {path: path.read_bytes() for path in cache.iterdir()} == contents


def test_backed_blocks_can_be_reallocated(steps):
    assert steps("heap_model load backed realloc unload mappings") == [BLOCKS + 1, 0]


def test_unloading_unmaps_the_files(steps):
    assert steps("load unload " * 30 + "load mappings") == [BLOCKS]


def test_threads_and_workers_race_for_one_set_of_files(run, host, settings, cache):
    workers = [run.start(host, "threads", "backed", env=settings) for _ in range(3)]
    assert [(one.wait().status, one.stdout) for one in workers] == [(0, f"{4 * BLOCKS}\n")] * 3
    assert len(files_in(cache)) == BLOCKS


def test_another_delegates_blocks_are_left_alone(steps, settings):
    is_recorded = settings["TFMON_RECORD"] == "on"
    warnings = [] if is_recorded else ["XNNPACK take no model"]
    assert steps("other_delegate load backed unload", warnings) == [0]
    assert not is_recorded or "apply_no_xnnpack" in str(steps.last.report["notes"])


def test_an_exception_ends_the_load(steps):
    """The step `backed` fails if one of the application's later blocks has a file."""
    steps("throw backed")


def corrupt(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "one_bit": corrupt,
    "truncated": lambda path: os.truncate(path, 4096),
    "writable_by_others": lambda path: path.chmod(0o666),
    "link": lambda path: (
        path.rename(path.parent.parent / path.name),
        path.symlink_to(f"../{path.name}"),
    ),
    "fifo": lambda path: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_bad_file_is_replaced_and_never_used(steps, cache, damage):
    steps("load")
    contents = {path: path.read_bytes() for path in cache.iterdir()}
    for path in contents:
        path.chmod(0o600)
        DAMAGES[damage](path)
    assert steps("load backed") == [BLOCKS]
    assert {path: path.read_bytes() for path in cache.iterdir()} == contents
    assert {path.lstat().st_mode for path in contents} == {stat.S_IFREG | 0o400}


def test_the_cache_may_be_deleted_in_use(run, host, settings, cache):
    user = run.start(host, "load", "wait", "load", "backed", env=settings)
    assert user.process.stdout.readline() == "0\n"
    for path in cache.iterdir():
        path.unlink()
    cache.rmdir()
    assert (user.wait(stdin="\n").status, user.stdout) == (0, f"{2 * BLOCKS}\n")


def test_a_cache_that_others_can_write_is_refused(steps, settings, cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    assert steps("load backed", ["another user can write"]) == [0]
    assert not files_in(cache)
    if settings["TFMON_RECORD"] == "on":
        assert "apply_cache_not_private" in str(steps.last.report["notes"])


def test_a_cache_must_be_named_and_usable(steps, run):
    assert steps("load backed", ["no folder was given"], {"TFMON_CACHE": None}) == [0]
    (run.directory / "file").touch()
    assert steps("load backed", ["Not a directory"], {"TFMON_CACHE": "file/cache"}) == [0]
    in_memory = {"TFMON_CACHE": run.live_folder_for("any") / "cache"}
    assert steps("load backed", ["on a tmpfs"], in_memory) == [0]


def test_a_limit_on_files_sizes_raises_no_signal(steps, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    unrecorded = {"TFMON_RECORD": "off"}
    assert steps("load backed", ["File too large"], unrecorded, preexec_fn=limit) == [2]
    assert len(files_in(cache)) == 2


def test_the_size_limit_evicts_only_its_own_unused_files(steps, cache):
    limit = {"TFMON_CACHE_LIMIT": 3_000_000}
    steps("load", env=limit)
    (cache / "notes.txt").write_bytes(bytes(5_000_000))
    assert steps("retrain load backed", env=limit) == [BLOCKS]
    assert sum(one.st_size for one in files_in(cache).values()) <= 3_000_000 + 5_000_000
    assert (cache / "notes.txt").exists()
    [backed, mapped] = steps("load retrain load backed mappings", ["size limit"], limit)
    # A file that was evicted in use would be listed as deleted.
    assert BLOCKS <= backed == mapped < 2 * BLOCKS


def test_what_a_killed_writer_left_is_never_used_and_is_evicted(steps, cache):
    steps("load")
    for path in list(cache.iterdir()):
        path.rename(path.with_suffix(".part-0"))
    assert steps("load backed", env={"TFMON_CACHE_LIMIT": 3_000_000}) == [BLOCKS]
    assert sum(one.st_size for one in files_in(cache).values()) <= 3_000_000


def test_a_model_on_the_heap_is_backed_only_where_its_place_repeats(steps, cache):
    assert steps("heap_model load load backed") == [2 * BLOCKS + 1]
    assert steps("heap_model load backed") == [BLOCKS + 1]
    assert len(files_in(cache)) == BLOCKS + 1
    assert steps("unmapped_heap heap_model load backed", ["mapped singly"]) == [BLOCKS]


@pytest.mark.native
@pytest.mark.parametrize("mapping", ["shared_model", "private_model"])
def test_a_models_pages_are_dropped_while_it_is_packed(steps, mapping):
    kept = steps(f"{mapping} load_resident", env={"TFMON_APPLY": "trim_allocator"})
    dropped = steps(f"{mapping} load_resident", env={"TFMON_APPLY": "drop_model_pages"})
    assert min(kept) >= MODEL_KILOBYTES
    assert max(dropped) <= 2 * os.sysconf("SC_PAGE_SIZE") // 1024


def test_a_patched_model_keeps_its_pages(steps):
    steps("private_model patch load", ["may hold changes"])


@pytest.mark.native
def test_freed_memory_goes_back_at_an_interpreters_end(steps):
    [kept] = steps("load kept", env={"TFMON_APPLY": "drop_model_pages"})
    [trimmed] = steps("load kept", env={"TFMON_APPLY": "trim_allocator"})
    assert kept - trimmed > 7000


def test_locked_memory_is_left_alone(steps):
    assert steps("lock load backed", ["locked memory"]) == [0]


@pytest.mark.native
@pytest.mark.parametrize("other", ["libjemalloc.so.2", "libtcmalloc.so.4", "wrapper"])
def test_it_stands_aside_on_an_allocator_that_it_does_not_know(steps, build, cache, other):
    wrapper = build.file("tests/hosts/libmalloc_wrapper.so")
    preload = [wrapper, build.library] if other == "wrapper" else [build.library, other]
    assert steps("load backed unload", ["glibc's own allocator"], preload=preload) == [0]
    assert not cache.exists()


def sandboxed(run, host, settings, refused):
    calls = ",".join(allowed_by_systemd() - set(refused))
    sandbox = [run.build.file("tests/hosts/with_calls"), "fail", calls]
    preload = f"LD_PRELOAD={run.build.library}"
    return run(*sandbox, "env", preload, host, "load", "backed", preload=[], env=settings)


@pytest.mark.native
@pytest.mark.parametrize("call", ["fdatasync", "mremap"])
def test_a_call_that_fails_costs_only_the_saving(run, host, settings, cache, call):
    done = sandboxed(run, host, settings | {"TFMON_RECORD": "off"}, [call])
    assert done.stdout == "0\n" and "stay in memory" in done.stderr
    assert call == "mremap" or not files_in(cache)


@pytest.mark.native
def test_a_file_system_without_links_will_do(run, host, settings, cache):
    assert sandboxed(run, host, settings, ["linkat"]).stdout == f"{BLOCKS}\n"
    assert len(files_in(cache)) == BLOCKS


@pytest.mark.native
def test_only_listed_system_calls_are_made(run, host, settings):
    def calls_with(preload):
        trace = run.directory / "trace"
        strace = ["strace", "-qq", "-o", trace, "-E", f"LD_PRELOAD={preload}"]
        run(*strace, host, "shared_model", "load", "unload", preload=[], env=settings)
        return {line.partition("(")[0] for line in trace.read_text().splitlines()}

    added = calls_with(run.build.library) - calls_with("")
    assert "fdatasync" in added and added <= listed_in_manual()
