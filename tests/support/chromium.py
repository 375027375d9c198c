"""A headless Chromium that reaches nothing but files and the tests' own servers."""

import shutil

from selenium import webdriver

FLAGS = (
    "--headless=new",
    "--no-sandbox",  # Chromium's sandbox does not start as root, as CI runs.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1360,1000",
)


def start_chromium():
    options = webdriver.ChromeOptions()
    # With both paths given, Selenium looks for no browser or driver to download.
    options.binary_location = shutil.which("chromium")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    assert options.binary_location and service.path, "install chromium and chromium-driver"
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, service)
