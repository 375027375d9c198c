"""Where tfmon export writes. What it writes is tested in tests/export and tests/page."""

import json
import resource
import signal

import pytest

from tests.cli.tools import ask, output_of, refusal_of


@pytest.mark.parametrize(
    "kind", ["HTML", "perfetto", "pprof", "massif", "model_explorer", "prometheus"]
)
def test_writes_one_file_quietly(tfmon, where, tmp_path, kind):
    assert (
        output_of(
            tfmon("export", "--to", kind, "-o", "out", where.output, cwd=tmp_path, umask=0o027)
        )
        == ""
    )
    (written,) = tmp_path.iterdir()
    assert (written.name, written.stat().st_mode & 0o777) == ("out", 0o640)
    assert written.stat().st_size > 100


def test_xprof_gets_its_folders(tfmon, where, tmp_path):
    output_of(tfmon("export", "--to", "xprof", "-o", tmp_path / "logs", where.capture))
    assert len(list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))) == 1


def test_writes_a_running_process_to_stdout(tfmon, service):
    ask(service)
    assert "UNIQUE" in output_of(tfmon("export", "--to", "prometheus", "-o", "-", service.pid))


def test_never_replaces_a_capture(tfmon, run, two_ops, tmp_path):
    capture = run(two_ops, "FIRST", 100).capture
    before = capture.read_bytes()
    (tmp_path / "link").symlink_to(capture)
    for path in (capture, tmp_path / "link"):
        assert "is a capture" in refusal_of(tfmon("export", "--to", "html", "-o", path, capture))
    assert capture.read_bytes() == before


def test_a_failed_export_leaves_the_earlier_file(tfmon, where, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    path = tmp_path / "trace.json"
    path.write_text("earlier")
    arguments = ("export", "--to", "perfetto", "-o", path, where.capture)
    assert "File too large" in refusal_of(tfmon(*arguments, preexec_fn=limit_file_size))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    output_of(tfmon(*arguments))
    assert json.loads(path.read_text())


@pytest.mark.parametrize(("path", "cause"), [(".", "is a directory"), ("no/such", "No such file")])
def test_a_wrong_path_gets_one_line(tfmon, where, tmp_path, path, cause):
    assert cause in refusal_of(
        tfmon("export", "--to", "html", "-o", path, where.capture, cwd=tmp_path)
    )


def test_shows_progress_on_a_terminal_and_erases_it(terminal, where, tmp_path):
    screen = terminal("export", "--to", "massif", "-o", tmp_path / "out", where.capture)
    assert screen.finish() == 0
    assert b"exporting" in screen.raw
    assert "exporting" not in screen.text
    assert "ms_print" in screen.text
