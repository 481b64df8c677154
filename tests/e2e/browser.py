"""The HTML report in headless Chromium."""

import contextlib
import os

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--window-size=1300,2600",
]


@contextlib.contextmanager
def chromium(browser_path, driver_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(driver_path)
    with webdriver.Chrome(options=options, service=service) as driver:
        yield driver


class Page:
    def __init__(self, driver, path):
        self.driver = driver
        driver.get(path.as_uri())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, selector)

    def named(self, selector, text):
        return self.all(selector)[self.texts(selector).index(text)]

    def drag(self, element, from_share, to_share):
        from selenium.webdriver import ActionChains

        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        width = element.size["width"]
        moves = ActionChains(self.driver)
        moves.move_to_element_with_offset(element, (from_share - 0.5) * width, 0).click_and_hold()
        moves.move_by_offset((to_share - from_share) * width, 0).release().perform()

    def assert_quiet(self):
        """The page's security policy turns any request into a console error."""
        assert self.driver.get_log("browser") == []
        assert self.driver.execute_script("return performance.getEntriesByType('resource')") == []
