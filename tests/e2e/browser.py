"""The HTML report in headless Chromium and Firefox."""

import contextlib
import os
import tempfile

import pytest
from support import TOOLS_DIR

WIDE, PHONE = (1300, 2600), (390, 844)
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--window-size=%d,%d" % WIDE,
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.connectivity-service.enabled": False,
    "browser.aboutwelcome.enabled": False,
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
FIREFOX_RESIZE = """
    const [width, height] = arguments;
    Object.assign(gBrowser.selectedBrowser.style, {width: `${width}px`, height: `${height}px`})"""
FIREFOX_ERRORS = """
    const messages = Services.console.getMessageArray();
    Services.console.reset();
    return messages
        .filter((it) => it instanceof Ci.nsIScriptError && it.sourceName.startsWith("file:"))
        .filter((it) => !(it.flags & (it.warningFlag | it.infoFlag)))
        .map((it) => it.message)"""


@contextlib.contextmanager
def chromium(browser_path, driver_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        service = webdriver.chrome.service.Service(
            driver_path, env=os.environ | {"TMPDIR": scratch}
        )
        with webdriver.Chrome(options=options, service=service) as driver:
            yield driver


@contextlib.contextmanager
def firefox(browser_path, driver_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    for flag in ("--headless", "--width=1400", "--height=2800"):
        options.add_argument(flag)
    for name, value in FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        service = webdriver.firefox.service.Service(
            driver_path,
            service_args=["--allow-system-access"],
            log_path=os.devnull,
            env=os.environ | {"HOME": scratch, "TMPDIR": scratch},
        )
        with webdriver.Firefox(options=options, service=service) as driver:
            yield driver


class Page:
    def __init__(self, driver, path, address="", size=WIDE):
        """Opens the file afresh, with `address` after its name, and waits until it is drawn."""
        self.driver = driver
        self.is_firefox = driver.name == "firefox"
        driver.get("about:blank")
        self.resize(size)
        driver.get(path.as_uri() + address)
        self.until(lambda: self.all("main"))

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 60, poll_frequency=0.02).until(lambda _: condition())

    def settle(self):
        """Lets the page draw what is pending."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )

    def in_firefox(self, script, *arguments):
        with self.driver.context("chrome"):
            return self.driver.execute_script(script, *arguments)

    def resize(self, size):
        """Of the viewport, as neither browser's window gets as narrow as a phone."""
        width, height = size
        if self.is_firefox:
            self.in_firefox(FIREFOX_RESIZE, width, height)
        else:
            metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.until(lambda: self.driver.execute_script("return innerWidth") == width)

    def address(self):
        return self.driver.execute_script("return location.hash")

    def back(self):
        """Within the page."""
        self.driver.execute_async_script(
            "addEventListener('popstate', () => arguments[0](), {once: true}); history.back()"
        )
        self.settle()

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, selector)

    def named(self, selector, text):
        return self.all(selector)[self.texts(selector).index(text)]

    def drag(self, element, from_share, to_share, pointer="mouse"):
        """Across the middle of the element, with the "mouse" or by "touch"."""
        from selenium.webdriver.common.actions.action_builder import ActionBuilder
        from selenium.webdriver.common.actions.pointer_input import PointerInput

        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        width = element.size["width"]
        actions = ActionBuilder(self.driver, mouse=PointerInput(pointer, pointer), duration=50)
        moves = actions.pointer_action
        moves.move_to(element, (from_share - 0.5) * width, 0).pointer_down()
        moves.move_to(element, (to_share - 0.5) * width, 0).pointer_up()
        actions.perform()

    def errors(self):
        """Since the last call. The page's security policy turns any request into one."""
        return (
            self.in_firefox(FIREFOX_ERRORS) if self.is_firefox else self.driver.get_log("browser")
        )

    def assert_quiet(self):
        assert self.errors() == []
        assert self.driver.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, require):
    if request.param == "chromium":
        started = chromium(require("chromium"), require("chromedriver"))
    else:
        driver_path = require(TOOLS_DIR / "geckodriver" / "bin" / "geckodriver")
        started = firefox(require("firefox-esr"), str(driver_path))
    with started as driver:
        yield driver


@pytest.fixture
def page_of(tacho, browser):
    """page_of("report", RECORDING) makes out.html and opens it. page_of(PATH) opens a page."""
    opened = []

    def open_page(*command, **how):
        path = command[0]
        if isinstance(path, str):
            tacho(*command, "--html", "out.html")
            path = tacho.work_dir / "out.html"
        opened.append(Page(browser, path, **how))
        return opened[-1]

    yield open_page
    if opened:
        opened[-1].assert_quiet()
