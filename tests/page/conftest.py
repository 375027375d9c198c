"""A headless Chromium that has no network, and pages made by the real command."""

import shutil
import sys

import pytest
from selenium import webdriver

from tests.page.page import Page
from tests.support import ROOT

MODELS = ROOT / "tests/models"


@pytest.fixture(scope="session")
def browser():
    options = webdriver.ChromeOptions()
    # With both paths given, Selenium looks for no browser or driver to download.
    options.binary_location = shutil.which("chromium")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    assert options.binary_location and service.path, "install chromium and chromium-driver"
    for flag in (
        "--headless=new",
        "--no-sandbox",  # Chromium's sandbox does not start as root, as CI runs.
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--window-size=1360,1000",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, service) as driver:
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
        return Page(browser, path)

    yield open_page
    assert browser.get_log("browser") == []


@pytest.fixture(scope="session")
def infer(shared_run, tmp_path_factory):
    """`infer(model, *flags, size=, env=)` runs a sample or a generated model on LiteRT."""

    def infer(name, *flags, size=None, env=None):
        model = MODELS / f"{name}.tflite"
        if not model.exists():
            model = tmp_path_factory.mktemp("model") / model.name
            sizing = ["--size", size] if size else []
            shared_run(sys.executable, MODELS / "make_model.py", name, model, *sizing, preload=[])
        return shared_run(sys.executable, MODELS / "infer.py", model, *flags, env=env)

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
