"""Reads and clicks a page as a person would."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Chrome
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

SCALES = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}

CLOSED_TAB_OF = """
  const [start] = arguments;
  const panel = start.startsWith("#") && document.querySelector(start)?.closest(".panel");
  const tabs = [...document.querySelectorAll("nav button")];
  return panel?.hidden && tabs.find((tab) => tab.textContent === panel.ariaLabel);
"""


def figure(text):
    """The first size in the text in bytes, or the first time in nanoseconds."""
    number, unit = re.search(rf"(-?[\d.]+)\s({'|'.join(SCALES)})\b", text).groups()
    return float(number) * SCALES[unit]


def shown_as(exact):
    """Equal to any figure that is `exact` to three significant digits."""
    return pytest.approx(exact, rel=0.005)


@dataclass
class Page:
    browser: Chrome
    path: Path

    def wait_until_drawn(self):
        """A script that failed is in the browser's log."""
        script = (
            "return document.querySelector('footer') && !document.querySelector('[aria-busy=true]')"
        )
        wait = WebDriverWait(self.browser, 60, poll_frequency=0.05)
        wait.until(lambda browser: browser.execute_script(script))

    def open_tab_of(self, selector):
        """Opens the tab that has the section with which the selector begins, if it is closed."""
        if tab := self.browser.execute_script(CLOSED_TAB_OF, selector.split()[0]):
            self.point_at(tab).click().perform()
            self.wait_until_drawn()

    def find(self, selector):
        self.open_tab_of(selector)
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector):
        self.open_tab_of(selector)
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).text

    def texts(self, selector):
        self.open_tab_of(selector)
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return self.browser.execute_script(script, selector)

    def labelled(self, selector, label):
        return self.find_all(selector)[self.texts(selector).index(label)]

    def point_at(self, element, x=0):
        """Moves the mouse to `x` pixels right of the element's centre, and gives the actions."""
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(element, x, 0)

    def control_scroll(self, element, pixels):
        self.point_at(element).key_down(Keys.CONTROL).perform()
        origin = ScrollOrigin.from_element(element)
        self.point_at(element).scroll_from_origin(origin, 0, pixels).perform()
        self.point_at(element).key_up(Keys.CONTROL).perform()

    def press(self, section, label):
        self.point_at(self.labelled(f"{section} button", label)).click().perform()

    def tooltip(self, element):
        self.point_at(element).perform()
        return self.text("#tooltip")

    def search(self, section, query):
        self.find(f"{section} input").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, query)

    def rows(self, section):
        """The visible rows of a table, each by the columns' titles."""
        titles, cells = self.texts(f"{section} th"), self.texts(f"{section} td")
        starts = range(0, len(cells), len(titles))
        return [dict(zip(titles, cells[start:], strict=False)) for start in starts]

    def answer(self, question):
        return self.find_all(".answer")[self.texts(".answer h2").index(question)]

    def hide_lines(self):
        for line in ("Footprint", "RSS"):
            self.press("#timeline", line)

    @property
    def time_in_view(self):
        return figure(self.text("#timeline h2 small"))

    @property
    def highest_in_view(self):
        return figure(self.text(".peak span"))
