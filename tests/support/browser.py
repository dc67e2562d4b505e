"""A real, headless Chromium that may reach nothing but local files."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
_FLAGS = [
    "--headless",
    "--window-size=1280,1100",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def start_browser(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    root = hasattr(os, "geteuid") and os.geteuid() == 0  # as whom Chromium will not start in its sandbox
    for flag in _FLAGS + ["--no-sandbox"] * root:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))


def wait(browser, condition):
    return WebDriverWait(browser, 60, 0.02).until(lambda _: condition())


def wait_for_page(browser):
    """The milliseconds that the page took to open."""
    return float(wait(browser, lambda: browser.execute_script("return document.body?.dataset.ready")))
