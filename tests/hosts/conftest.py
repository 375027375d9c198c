from tests.replay.conftest import play  # noqa: F401
