"""The page has the findings of `tacho why`, and each cause opens its chain on the timeline."""

import pytest
from browser import PHONE

ENTER, DOWN = "\ue007", "\ue015"
PLANTED = "a lock in planted_lock"


@pytest.fixture(scope="module")
def locked(module_tacho, host):
    return module_tacho.record(host("why_cases"), "lock")


@pytest.fixture(scope="module")
def path(module_tacho, locked):
    module_tacho("report", locked, "--html", "locked.html")
    return module_tacho.work_dir / "locked.html"


def unfold_findings(page):
    for summary in page.all("#summary > details > summary"):
        summary.click()


def planted_cause(page):
    unfold_findings(page)
    index = [PLANTED in text for text in page.texts(".cause summary")].index(True)
    return page.all(".cause")[index]


def test_the_causes_are_those_of_why(tacho, page_of, locked, path):
    page = page_of(path)
    said = " ".join(tacho("why", locked).stdout.split())
    cards = """return [...document.querySelectorAll('.finding')].map((card) =>
        [...card.querySelectorAll('h3, summary, dd')].map((it) => it.textContent))"""
    # A finding on the rarest spikes may precede those of plain `tacho why`.
    plain = page.driver.execute_script(cards)[-said.count(" recorded, median ") :]
    words = [text for card in plain for text in card]
    assert any(PLANTED in text for text in words)
    assert [text for text in words if text not in said] == []


def test_every_cause_opens_a_slow_instance_of_its_own(tacho, page_of, locked, path):
    page = page_of(path)
    data = page.driver.execute_script("return JSON.parse(document.getElementById('data').text)")
    unfold_findings(page)
    causes = [(it["name"], cause) for it in data["findings"] for cause in it["causes"]]
    links = page.all(".cause .link")
    assert len(links) == len(causes) > 0
    for link, (name, cause) in zip(links, causes):
        link.send_keys(ENTER)
        spot = data["spotlights"][cause["spot"]]
        assert page.texts(".timeline-spot h3") == [spot["title"]]
        where = f"start_ns = {spot['from_ns']} and duration_ns = {spot['to_ns'] - spot['from_ns']}"
        assert {"name": name} in tacho.query(locked, f"select name from zones where {where}")


def test_the_chain_names_the_holder_and_back_closes_it(page_of, path):
    page = page_of(path, size=PHONE)
    link = planted_cause(page).find_element("css selector", ".link")
    before = page.address()
    link.send_keys(ENTER)
    waiter, holder, *_ = page.texts(".timeline-spot li")
    assert PLANTED in waiter and "held by rebuilder" in waiter
    assert holder.startswith("rebuilder (")
    assert page.driver.switch_to.active_element == page.one(".timeline-stage")
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]
    page.back()
    assert page.address() == before and page.texts(".timeline-spot li") == []


def test_the_marker_of_the_wait_names_the_holder(page_of, path):
    page = page_of(path)
    planted_cause(page).find_element("css selector", ".link").click()
    page.one(".timeline-spot li .link").click()
    facts = {}
    for _ in range(6):
        page.one(".timeline-stage").send_keys(DOWN)
        facts.update(zip(page.texts(".timeline-event dt"), page.texts(".timeline-event dd")))
    assert facts["Held by"].startswith("rebuilder (") and "holder_tid" not in facts


def test_a_cause_folds_as_a_step_of_the_address(page_of, path):
    page = page_of(path)
    page.one(".cause summary").click()
    assert not page.one(".cause details").get_property("open")
    page.back()
    assert page.one(".cause details").get_property("open")
