from contextlib import ExitStack, closing

import pytest

from tests.cli.tools import ONE_THREAD, SERVICE, WHERE, Terminal
from tests.support import INFER


@pytest.fixture(scope="session")
def where(shared_run):
    env = ONE_THREAD | {"TFMON_FORMAT": "table,csv,json"}
    return shared_run(*INFER, WHERE, "--builtin", "--invokes", 30, env=env)


@pytest.fixture(scope="session")
def builtin(shared_run, model):
    return shared_run(*INFER, model("mobilenet_v2"), "--builtin", "--invokes", 2, env=ONE_THREAD)


@pytest.fixture(scope="session")
def xnnpack(shared_run, model):
    return shared_run(*INFER, model("mobilenet_v2"), "--invokes", 2, env=ONE_THREAD)


@pytest.fixture(scope="session")
def two_ops(build):
    return build.file("tests/cli/two_ops")


@pytest.fixture
def service(run):
    """A running service.py."""
    started = run.start(*SERVICE, env=ONE_THREAD)
    assert started.process.stdout.readline() == "ready\n"
    return started


@pytest.fixture
def terminal(build):
    """`terminal("top", pid)` runs the command on a Terminal."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            closing(Terminal([build.command, *arguments], **options))
        )
