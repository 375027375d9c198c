"""`--apply` and `tfmon try` on a real runtime. hosts/test_apply.py has the cache's hazards."""

import json
import signal
import sys

import pytest

from tests.runtime.reports import one
from tests.support import ROOT

WEIGHTS = 16 << 20


@pytest.fixture
def program(model):
    def words(function, name="dense", size=16, **arguments):
        arguments = json.dumps({"model": model(name, size), **arguments})
        main = ROOT / "tests/runtime/programs/main.py"
        return ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, main, function, arguments]

    return words


@pytest.fixture
def command(run, build):
    def command(*words, env=None, **options):
        env = {"XDG_CACHE_HOME": run.directory / "home", "CACHE_DIRECTORY": None} | (env or {})
        return run(build.command, *words, preload=[], env=env, **options)

    return command


@pytest.mark.parametrize(("name", "size"), [("dense", 4), ("sparse", 512), ("fp16", 512)])
def test_outputs_stay_through_races_resizes_forks_and_reloads(run, command, program, name, size):
    words = program("remedies.upheavals", name, size)
    plain = json.loads(run(*words, preload=[]).stdout)
    files = []
    for flags in (["--no-record"], ["-q"]):
        applied = command("run", "--apply", "all", "--cache", "cache", *flags, "--", *words)
        result = json.loads(applied.stdout)
        assert result["sums"] == plain["sums"] and result["mapped_files"] >= 3
        files.append({path.name for path in (run.directory / "cache").glob("*.packed-weights")})
    assert files[0] == files[1]


def test_the_remedies_alone_take_under_a_megabyte(run, command, program):
    words = program("remedies.repeat", "wide", 16)
    _, plain = json.loads(run(*words, preload=[]).stdout)
    applied = command("run", "--apply=all", "--cache=cache", "--no-record", "--", *words)
    assert json.loads(applied.stdout)[1] - plain < 1e6
    assert not applied.output.exists()


def test_a_run_with_backed_weights_is_not_told_to_share_them(command, program, tfmon):
    words = program("remedies.upheavals")
    applied = command("run", "--apply=file_backed_weights", "--cache=cache", "--", *words)
    assert "Duplicate weights" not in applied.stderr
    advice = json.loads(tfmon("advise", "--json", applied.output).stdout)
    keys = {remedy["key"] for remedy in advice["remedies"]}
    assert not keys & {"file_backed_weights", "weight_cache", "share_between_processes"}


def test_another_allocator_is_told_why_it_has_no_flag(run, program, build, tfmon):
    preload = [build.library, build.isolation, "libjemalloc.so.2"]
    watched = run(*program("remedies.repeat"), preload=preload)
    advice = json.loads(tfmon("advise", "--json", watched.output).stdout)
    assert not any(remedy["is_flag"] for remedy in advice["remedies"])
    withheld = one(advice["withheld"], key="file_backed_weights")
    assert withheld["bytes"] == pytest.approx(WEIGHTS, rel=0.05) and "glibc" in withheld["reason"]


def test_try_measures_what_advise_predicts(run, command, program, tfmon):
    words = program("remedies.repeat")
    advice = json.loads(tfmon("advise", "--json", run(*words).output).stdout)["remedies"][0]
    tried = command("try", "--json", "--runs=2", "--apply=file_backed_weights", "--", *words)
    plain, backed = json.loads(tried.stdout)["trials"]
    assert (plain["keys"], backed["keys"]) == ([], [advice["key"]]) and not advice["at_most"]
    saved = plain["footprint_bytes"] - backed["footprint_bytes"]
    assert 0.75 * WEIGHTS < saved == pytest.approx(advice["saves_footprint_bytes"], rel=0.15)
    # Each invoke reads all the packed weights, wherever they lie.
    assert backed["working_set_bytes"] == pytest.approx(plain["working_set_bytes"], abs=3e6)
    assert backed["same_outputs"] is True and backed["seconds_per_invoke"] > 0
    assert "run 5 of 5" in tried.stderr
    assert list((run.directory / "home").iterdir()) == []


def test_try_ends_with_a_line_for_the_unit(run, command, program):
    words = program("remedies.repeat", is_random=True)
    flags = ["--runs=2", "--apply=file_backed_weights", "--cache=my 100% cache"]
    text = command("try", *flags, "--", *words).stdout
    assert "plain runs differ" in text
    assert text.splitlines()[-1] == (
        f"Environment=LD_PRELOAD={run.build.library} TFMON_RECORD=off "
        f'TFMON_APPLY=file_backed_weights "TFMON_CACHE={run.directory}/my 100%% cache"'
    )


def test_try_writes_no_buffer_to_a_disk_unasked_and_sees_other_outputs(run, command, program):
    """The script stands in for a remedy that changes the outputs."""
    same = program("remedies.repeat", size=1, as_buffer=True)
    other = json.dumps(json.loads(same[-1]) | {"is_random": True})
    script = 'other=$1 same=$2; shift 2; [ $TFMON_APPLY = none ] || same=$other; exec "$@" "$same"'
    words = ["sh", "-c", script, "-", other, same[-1], *same[:-1]]
    result = json.loads(command("try", "--json", "--runs=2", "--", *words, status=1).stdout)
    assert [(trial["keys"], trial["same_outputs"]) for trial in result["trials"]] == [
        ([], True),
        (["drop_model_pages", "trim_allocator"], False),
    ]
    assert "Give --cache" in result["notes"][0] and result["unit_line"] is None


def test_try_says_why_a_command_failed(command):
    failed = command("try", "--", "sh", "-c", "echo no model >&2; exit 3", status=2)
    assert "no model" in failed.stderr and "status 3" in failed.stderr and failed.stdout == ""


def test_a_signal_stops_the_trials_and_leaves_nothing(run, command):
    (run.directory / "scratch").mkdir()
    # The shell's parent is `tfmon run`, whose own parent runs the trials.
    script = f"kill -{signal.SIGTERM.value} $(cut -d' ' -f4 /proc/$PPID/stat); exec sleep 60"
    env = {"TMPDIR": run.directory / "scratch"}
    assert "stopped by a signal" in command("try", "sh", "-c", script, env=env, status=2).stderr
    assert list(env["TMPDIR"].iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--apply=everything"], "file_backed_weights"), (["--no-record"], "add --apply")],
)
def test_bad_flags_are_refused(command, flags, words):
    assert words in command("run", *flags, "--", "true", status=2).stderr
