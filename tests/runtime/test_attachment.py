"""The other ways in, no way in, and the runtime's error paths."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.runtime.reports import PACKED_WEIGHTS, XNNPACK, assert_consistent, one, op, select
from tests.support import in_package

RTTI_NAME = b"N6tflite17MutableOpResolverE"


@pytest.fixture(scope="module")
def without_rtti(wheel, tmp_path_factory):
    """The environment for a copy of the wheel in which the resolver's type cannot be found."""
    directory = tmp_path_factory.mktemp("without_rtti")
    copy = shutil.copytree(
        wheel, directory / wheel.name, copy_function=lambda a, b: Path(b).symlink_to(a)
    )
    for library in [copy / "libpywrap_litert_common.so", copy / "libLiteRt.so"]:
        image = library.read_bytes()
        assert RTTI_NAME in image
        library.unlink()
        library.write_bytes(image.replace(RTTI_NAME, RTTI_NAME.swapcase()))
    return {"PYTHONPATH": directory}


def assert_totals_only(run, attached_run):
    assert (run.report["attached"], run.report["ops"]) == ("none", [])
    assert run.result["digest"] == attached_run.result["digest"]
    for key in ["allocations", "peak_bytes"]:
        assert run.report["total"][key] == pytest.approx(
            attached_run.report["total"][key], rel=0.02
        )


@pytest.mark.parametrize("value", ["hooks", "off", " OFF "])
def test_attachment_switched_off(program, model, loop, value):
    arguments = {"model": model("dynamic_where"), "builtin": True}
    run = program("loops.loop", env={"TFMON_ATTACH": value}, **arguments)
    assert_totals_only(run, loop("dynamic_where", builtin=True))
    assert "TFMON_ATTACH" in run.log


def test_bad_value_warns_and_attaches(program, model):
    run = program("loops.loop", model=model("chain"), env={"TFMON_ATTACH": "always"})
    assert run.stderr.count("TFMON_ATTACH") == 1
    assert run.report["attached"] == "kernels"


@pytest.mark.parametrize(("name", "builtin"), [("while_growing", True), ("mobilenet_v2", False)])
def test_without_rtti_every_op_is_the_same(program, model, loop, without_rtti, name, builtin):
    run = program("loops.loop", model=model(name), builtin=builtin, env=without_rtti)
    usual = loop(name, builtin=builtin)
    assert run.result["digest"] == usual.result["digest"]
    assert Path(run.report["runtime_path"]).is_relative_to(without_rtti["PYTHONPATH"])
    assert run.report["attached"] == "kernels" and run.report["notes"] == []
    keys = ["subgraph", "node", "label", "calls", "allocations"]
    assert sorted([row[key] for key in keys] for row in run.report["ops"]) == sorted(
        [row[key] for key in keys] for row in usual.report["ops"]
    )


@pytest.mark.parametrize(
    ("name", "builtin", "kernel"),
    [
        ("dynamic_where", True, "UNIQUE"),
        ("while_growing", True, "CONCATENATION"),
        ("mobilenet_v2", False, XNNPACK),
    ],
)
def test_a_needless_external_delegate_changes_no_figure(
    program, model, loop, library, name, builtin, kernel
):
    run = program(
        "loops.with_delegate",
        model=model(name),
        library=library,
        invokes=20,
        builtin=builtin,
    )
    usual = loop(name, builtin=builtin)
    assert run.result["digest"] == usual.result["digest"]
    assert (run.report["attached"], run.report["invokes"]) == ("kernels", 20)
    for key in ["subgraph", "node", "calls", "steady_allocations", "steady_bytes"]:
        assert op(run.report, kernel)[key] == op(usual.report, kernel)[key], key
    if kernel == XNNPACK:
        assert op(run.report, kernel, "init")["bytes_at_peak"] == PACKED_WEIGHTS


@pytest.mark.parametrize("has_delegate", [False, True])
def test_the_external_delegate_finds_an_interpreter_from_before_the_start(
    run, build, model, has_delegate
):
    program = f"""if True:
        import ctypes
        process = ctypes.CDLL(None)
        create = process.tflite_plugin_create_delegate
        create.restype = ctypes.c_void_p
        process.InvokeEarlyInterpreter(ctypes.c_void_p({has_delegate} and create(0, 0, 0, 0)), 7)"""
    runtime = in_package("pyopen_wakeword", "lib/libtensorflowlite_c.so")
    preload = [build.library, build.isolation, build.file("tests/runtime/libearly_interpreter.so")]
    env = {"EARLY_RUNTIME": runtime, "EARLY_MODEL": model("chain", 3)}
    report = run(sys.executable, "-c", program, preload=preload, env=env).report
    calls = [row["calls"] for row in report["ops"] if row["phase"] == "invoke"]
    assert calls == ([7, 7, 7] if has_delegate else [])


def test_runtime_is_found_inside_a_stripped_program(run, wheel, model):
    """The wheel's one executable links the runtime statically, but builds no interpreter."""
    tool = wheel / "tools/apply_plugin_main"
    report = run(tool, "--cmd=noop", f"--model={model('conv')}", "--o=copy.tflite").report
    assert (report["runtime_path"], report["ops"]) == (tool.name, [])


def test_log_is_written_when_an_interpreter_ends(program, model):
    run = program("loops.without_exit", model=model("dynamic_where"), invokes=3)
    assert run.report["ended_by"] == "_exit"
    assert "UNIQUE" in run.log


def test_errors_reach_the_program_and_leave_no_op_open(program, model, loop):
    arguments = {"refused": model("custom"), "failing": model("failing"), "invokes": 20}
    arguments["model"] = model("dynamic_where")
    run = program("loops.after_errors", **arguments)
    assert run.result == program("loops.after_errors", preload=[], **arguments).result
    assert "unresolved custom op" in run.result[0] and "GATHER" in run.result[1]
    assert op(run.report, "GATHER")["calls"] == 1
    assert select(run.report["ops"], name="Probe", phase="invoke") == []
    assert one(run.report["owners"], kind="application")["peak_bytes"] > 50e6
    clean = op(loop("dynamic_where", builtin=True).report, "UNIQUE")
    assert op(run.report, "UNIQUE")["allocations"] == clean["allocations"]
    assert run.report["interpreters_created"] == run.report["interpreters_ended"] == 3
    assert_consistent(run.report)


def test_the_runtime_still_calls_the_hosts_operator_new(program, model, build):
    own_new = build.file("tests/runtime/libown_new.so")
    arguments = {"model": model("dynamic_where"), "library": own_new}
    bare = program("cases.calls_of_own_new", preload=[own_new], **arguments)
    run = program("cases.calls_of_own_new", preload=[build.library, own_new], **arguments)
    assert run.result == bare.result > 1000
    assert op(run.report, "UNIQUE")["allocations"] > 1000
