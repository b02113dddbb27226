"""The page, in headless Chromium against the real daemon."""

import json
import re
import time
from urllib.parse import quote

import pytest
from selenium.webdriver import ActionChains, Keys

from demo import CYCLE_SECONDS, Job, Simulation, Spell, chromium, emulate
from harness import Node, wait_until

pytestmark = pytest.mark.slow

TAG = "<img src=x onerror=window.injected=1>.service"


class Page:
    """Reads through scripts, so that no reference to an element can go stale."""

    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def open(self, daemon, query="?since=1m"):
        """Keeps a page that is already there, because loading takes most of a test's time."""
        self.origin = f"http://{daemon.address}/"
        if self.browser.current_url != self.origin + query:
            self.browser.get(self.origin + query)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.run(script, selector)

    def text(self, selector):
        return "\n".join(self.each(selector, "e.checkVisibility() ? e.innerText : ''"))

    def shows(self, selector, words):
        wait_until(f"{words!r} in {selector}", lambda: words in self.text(selector))

    def press(self, selector, *keys):
        self.each(selector, "e.focus({preventScroll: true})")
        ActionChains(self.browser).send_keys(*keys).perform()

    def requests(self):
        """The addresses asked for since the last call, blocked ones included."""
        log = self.browser.get_log("performance")
        events = (json.loads(entry["message"])["message"] for entry in log)
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]

    def next_update(self):
        before = self.text("#status")
        wait_until("an update", lambda: self.text("#status") != before)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    emulate(browser)
    yield Page(browser)
    errors = [entry for entry in browser.get_log("browser") if entry["source"] != "network"]
    assert errors == [], "a script failed, or the CSP had to block something"


@pytest.fixture(scope="module")
def stalling(steadyd, standin_dir):
    """A daemon whose GPUs 0 to 5 wait for compaction, in a unit named like a tag."""
    jobs = [
        Job(f"system.slice/{TAG}", range(6), [Spell("compaction", 0, CYCLE_SECONDS, 0.5)]),
        Job("system.slice/slurmstepd.scope/job_7", range(6, 8)),
    ]
    with Node(steadyd, standin_dir) as node, Simulation(node, jobs):
        daemon = node.start()
        daemon.wait_until("advice", lambda: json.loads(daemon.get("/api/v1/why"))["fix_first"])
        yield daemon


@pytest.fixture
def live(page, stalling):
    page.open(stalling)
    page.shows("#headline", "sat idle")
    return page


def test_it_leads_with_the_answer_and_its_fix(live):
    assert re.match(r"Last .+: 8 GPUs sat idle \d+% of the time while ", live.text("#headline"))
    assert "compaction" in live.text("#answer .shares")
    assert "NUMPY_MADVISE_HUGEPAGE=0" in live.text("#answer aside")
    assert "thp.defrag is madvise" in live.text("#findings")
    assert re.search(r"thp.defrag\s+madvise\s*differs", live.text("#settings"))
    assert "ebpf" in live.text("#unseen")


def test_a_name_like_a_tag_stays_text_and_no_request_leaves_the_origin(live):
    live.requests()
    live.browser.refresh()
    for section in ("#headline", "#incidents", "#gpus", "#workloads"):
        live.shows(section, TAG)
    live.press(f"#workloads a[href*='{quote('<img')}']", Keys.ENTER)
    live.shows("#filter", TAG)
    assert live.each("img, [onerror]", "e.outerHTML") == []
    assert live.run("return window.injected") is None
    asked = [url for url in live.requests() if not url.startswith("data:")]
    assert {f"{live.origin}main.js", f"{live.origin}api/v1/report"} <= set(asked)
    assert [url for url in asked if not url.startswith(live.origin)] == []


def test_the_timeline_draws_both_panels_on_one_clock_and_moves(live):
    shapes = "#chart .mean, #chart .stall[data-cause=compaction]"

    def drawn_to_the_same_edge():
        boxes = live.each(shapes, "e.getBoundingClientRect().toJSON()")
        return len(boxes) == 2 and abs(boxes[0]["right"] - boxes[1]["right"]) < 1 and boxes

    busy, stalled = wait_until("both panels", drawn_to_the_same_edge)
    assert busy["top"] < busy["bottom"] < stalled["top"] < stalled["bottom"]
    assert live.each(shapes, "getComputedStyle(e).fill") == ["rgb(47, 158, 68)", "rgb(232, 89, 12)"]
    assert len(live.each("#chart .lane", "1")) == 8
    before = live.each(shapes, "e.getAttribute('d')")
    wait_until("new shapes", lambda: live.each(shapes, "e.getAttribute('d')") != before)


def test_the_readout_follows_the_keyboard_and_the_pointer(live):
    live.press("#plot", Keys.END, Keys.ARROW_LEFT)
    both = re.compile(r"busy\s+\d+%.*compaction\s+\d+%", re.DOTALL)
    wait_until("figures from both panels", lambda: both.search(live.text("#readout")))
    (late,) = live.each("#cursor", "e.offsetLeft")
    live.press("#plot", Keys.ESCAPE)
    assert live.text("#readout") == ""
    ActionChains(live.browser).move_to_element(live.browser.find_element("id", "plot")).perform()
    live.shows("#readout", ":")
    assert live.each("#cursor", "e.offsetLeft")[0] < late


def test_a_workload_and_a_window_can_be_chosen_and_left(live):
    live.press("#workloads a[href$='workload=7']", Keys.ENTER)
    live.shows("#headline", "2 GPUs were busy")
    assert live.each("#gpus tbody tr", "e.dataset.key") == ["6", "7"]
    assert live.each("#chart [data-cause=compaction]", "1") == []
    live.press("#windows a[href*='since=1h']", Keys.ENTER)
    live.shows("#windows [aria-current]", "1 h")
    assert f"{live.origin}api/v1/timeline?since=1h&workload=7" in live.requests()
    live.run("history.go(-2)")
    live.shows("#headline", "8 GPUs")


def test_an_update_keeps_the_focus_and_an_opened_row(live):
    row = "#findings [data-key='setting_drift vm.swappiness']"
    live.press(f"{row} summary", Keys.ENTER)
    live.next_update()
    assert live.each(row, "[e.open, e.contains(document.activeElement)]") == [[True, True]]


def test_both_themes_apply_and_a_phone_needs_no_sideways_scrolling(live):
    def brightness(part):
        (colour,) = live.each("body", f"getComputedStyle(e).{part}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    assert brightness("color") < 60 and brightness("backgroundColor") > 200
    emulate(live.browser, width=360, theme="dark")
    assert brightness("color") > 200 and brightness("backgroundColor") < 60
    assert live.run("return document.documentElement.scrollWidth") == 360


def test_a_hidden_page_asks_nothing(live):
    live.browser.minimize_window()
    try:
        wait_until("the page to be hidden", lambda: live.run("return document.hidden"))
        live.run("window.asked = 0; const f = fetch; fetch = (...all) => (asked++, f(...all))")
        # Longer than the page's period.
        time.sleep(2.5)
        assert live.run("return asked") == 0
    finally:
        live.browser.maximize_window()
    wait_until("polling to resume", lambda: live.run("return asked"))


def test_an_unknown_workload_is_named_as_text_with_a_way_back(page, stalling):
    page.open(stalling, f"?workload={quote('<i>gone</i>')}")
    page.shows("#problem", "no workload <i>gone</i> is known")
    page.press("#problem a", Keys.ENTER)
    page.shows("#headline", "8 GPUs")
    assert page.text("#problem") == ""


def test_metrics_are_linked_without_javascript(page, stalling):
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        page.open(stalling, "")
        assert "needs JavaScript" in page.text("noscript p")
        assert page.text("#windows") == ""
        page.browser.find_element("link text", "Metrics").click()
        page.shows("body", "steadyd_build_info")
    finally:
        page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_it_says_when_the_daemon_has_just_started_sees_no_gpu_and_is_gone(page, node):
    node.load_snapshot("6.12-idle")
    node.load_scenario("no-driver")
    # Its first window stays open for the whole test.
    config = node.write("slow.toml", '[sampling]\ninterval = "60s"\n')
    daemon = node.start(f"--config={config}")
    page.open(daemon)
    page.shows("#headline", "just started")
    page.shows("#gpus", "No GPU is visible")
    daemon.stop()
    page.shows("#problem", "Cannot reach steadyd. The figures below are from")
    assert page.text("#status") == "Not live"


def test_a_node_without_gpus_still_gets_an_answer_and_a_timeline(page, node):
    node.load_snapshot("6.12-idle")
    node.load_scenario("no-driver")
    page.open(node.start())
    page.shows("#headline", "no GPU time was observed")
    assert "No GPU is visible" in page.text("#answer")
    assert page.each("#chart .title", "e.textContent") == ["Time stalled, by cause"]
