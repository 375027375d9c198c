"""Walking a greenlet's stack harms no program."""

import pytest

REQUESTS = 600


@pytest.mark.parametrize("env", [{}, {"TFMON_STACKS": 0}], ids=["default", "every stack"])
@pytest.mark.parametrize("library", ["gevent", "sqlalchemy"])
def test_a_service_gives_its_answers(program, model, library, env):
    run = program(f"coroutines.on_{library}", model=model("chain", 5), requests=REQUESTS, env=env)
    assert (run.result, run.report["invokes"]) == (1500 * sum(range(REQUESTS)), REQUESTS)
