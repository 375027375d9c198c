"""A headless Chromium that has no network, and pages made by the real command."""

import pytest

from tests.page.page import Page
from tests.support import INFER
from tests.support.chromium import start_chromium


@pytest.fixture(scope="session")
def browser():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def open_page(browser, tfmon, tmp_path):
    """`open_page(capture)` gives a Page. The test fails if the browser logs anything."""

    def open_page(capture, scheme="light"):
        path = tmp_path / "page.html"
        result = tfmon("export", "--to", "html", "-o", path, capture)
        assert result.returncode == 0, result.stderr
        feature = {"name": "prefers-color-scheme", "value": scheme}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        browser.get("about:blank")
        browser.get(path.as_uri())
        page = Page(browser, path)
        page.wait_until_drawn()
        return page

    yield open_page
    assert browser.get_log("browser") == []


@pytest.fixture(scope="session")
def infer(shared_run, model):
    """`infer(name, *flags, size=, env=)` runs a sample or a generated model on LiteRT."""

    def infer(name, *flags, size=0, env=None):
        return shared_run(*INFER, model(name, size), *flags, env=env)

    return infer


@pytest.fixture(scope="session")
def where_run(infer):
    return infer("dynamic_where", "--builtin", "--invokes", 20)


@pytest.fixture
def spike(run, build):
    """`spike(pairs, NAME=value)` runs spike.c with TFMON_NAME set, and gives its capture."""

    def spike(*arguments, status=0, **settings):
        env = {f"TFMON_{name}": value for name, value in settings.items()}
        return run(build.file("tests/page/spike"), *arguments, env=env, status=status).capture

    return spike
