"""The page, in headless Chromium against the real daemon."""

import json
import re
import signal
import time
from urllib.parse import quote

import pytest
from selenium.webdriver import ActionChains, Keys

from demo import HOST_NAME, PLACES, STEP_SECONDS, Job, Simulation, chromium, emulate
from harness import Node, wait_until
from page_driver import JOBS, always, log_xid, simulated, visit

pytestmark = pytest.mark.slow

TAG = "<img src=x onerror=window.injected=1>.service"
# A browser would take its start for a tag.
LINE = "<module> (train.py:88)"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with visit(browser) as page:
        yield page


@pytest.fixture(scope="module")
def stalling(steadyd, standin_dir):
    """A daemon whose GPUs 0 to 5 wait for compaction, in a unit named like a tag."""
    jobs = [
        Job(f"system.slice/{TAG}", range(6), always("compaction")),
        Job(f"{JOBS}/job_7", range(6, 8)),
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


def test_fix_first_names_the_job_that_waits_once_and_not_its_neighbour(live):
    assert re.fullmatch(f"Fix first: .*{re.escape(TAG)}", live.text("#advice h2"))
    assert live.text("#advice").count(TAG) == 1
    assert "job 7" not in live.text("#advice")


def test_ranks_that_stall_together_have_no_culprit_and_no_waiting(live):
    assert live.each("#culprit, #chart [data-cause=waiting]", "1") == []
    assert "spinning" not in live.text(".shares")


def test_a_name_like_a_tag_stays_text_and_no_request_leaves_the_origin(live):
    live.requests()
    live.browser.refresh()
    for section in ("#headline", "#advice", "#incidents", "#gpus", "#workloads"):
        live.shows(section, TAG)
    live.press(f"#workloads a[href*='{quote('<img')}']", Keys.ENTER)
    live.shows("#filter", TAG)
    assert live.each("img, [onerror]", "e.outerHTML") == []
    assert live.run("return window.injected") is None
    asked = [url for url in live.requests() if not url.startswith("data:")]
    assert {f"{live.origin}main.js", f"{live.origin}api/v1/report"} <= set(asked)
    assert [url for url in asked if not url.startswith(live.origin)] == []


def test_the_timeline_draws_its_panels_on_one_clock_and_moves(live):
    shapes = "#chart .mean, #chart :is(.idle, .stall)[data-cause=compaction]"

    def drawn_to_the_same_edge():
        boxes = live.each(shapes, "e.getBoundingClientRect().toJSON()")
        edges = [box["right"] for box in boxes]
        return len(boxes) == 3 and max(edges) - min(edges) < 1 and boxes

    boxes = wait_until("three panels", drawn_to_the_same_edge)
    heights = [box[side] for box in boxes for side in ("top", "bottom")]
    assert heights == sorted(set(heights))
    green, orange = "rgb(47, 158, 68)", "rgb(232, 89, 12)"
    assert live.each(shapes, "getComputedStyle(e).fill") == [green, orange, orange]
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
    assert f"{live.origin}api/v1/why?since=1h&workload=7" in live.requests()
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
        # An answer that was on its way still gets its timeline.
        count = "asked += !all[0].includes('timeline')"
        live.run(f"window.asked = 0; const f = fetch; fetch = (...all) => ({count}, f(...all))")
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
    page.shows(
        "#headline", "No job can use a GPU: the driver is not loaded. steadyd has just started"
    )
    assert "modprobe nvidia" in page.text("#alarms")
    page.shows("#gpus", "No GPU is visible")
    daemon.stop()
    page.shows("#problem", "Cannot reach steadyd. The figures below are from")
    assert page.text("#status") == "Not live"


def test_a_node_without_gpus_still_gets_an_answer_and_a_timeline(page, node):
    node.load_snapshot("6.12-idle")
    page.open(node.start())
    page.shows("#headline", "no GPU time was observed")
    assert "No GPU is visible" in page.text("#answer")
    assert page.each("#alarms", "1") == []
    assert page.each("#chart .title", "e.textContent") == ["Time stalled, by cause"]


def test_the_reason_for_no_gpu_is_given_once(page, node):
    node.load_snapshot("6.12-idle")
    daemon = node.start()
    page.open(daemon)
    page.shows("#answer", "No GPU is visible")
    reason = json.loads(daemon.get("/api/v1/why"))["gpus_unseen"]
    assert "libnvidia-ml" in reason
    assert page.run("return document.body.textContent").count(reason) == 1


def test_the_page_and_its_tab_name_the_node(live):
    assert live.text("header #node") == HOST_NAME
    assert live.browser.title == f"{HOST_NAME} · steadyd"


def test_gpus_under_a_hold_are_held_and_not_silent(page, node):
    with simulated(node, [Job(f"{JOBS}/job_7", range(8))]) as (_, daemon):
        page.open(daemon)
        page.shows("#gpus", "Slurm job 7")
        assert node.run("hold", "30m").returncode == 0
        page.shows("#gpus .heading", "released for maintenance until")
        wait_until("each GPU", lambda: page.each("#gpus .badge", "e.textContent") == ["held"] * 8)


def test_long_names_show_their_ends_and_settings_break_between_words_on_a_phone(page, node):
    stem = "pretraining-of-the-large-language-model-with-a-long-context-on-shard"
    jobs = [Job(f"system.slice/{stem}-{gpu}.service", range(gpu, gpu + 1)) for gpu in range(2)]
    with simulated(node, jobs) as (_, daemon):
        emulate(page.browser, width=360)
        page.open(daemon)
        page.shows("#workloads", "shard-1.service")
        whole = "e.scrollWidth <= e.clientWidth && e.getBoundingClientRect().right <= 360"
        assert page.each("#workloads td a", whole) == [True, True]
        page.press("#settings summary", Keys.ENTER)
        lines = page.each(
            "#settings td:first-child .name",
            "[...e.childNodes].filter((word) => word.data).map((word) => {"
            "const range = new Range(); range.selectNode(word);"
            "return new Set([...range.getClientRects()].map((box) => box.top)).size })",
        )
        assert len(lines) > 5 and {each for words in lines for each in words} == {1}
        assert page.run("return document.documentElement.scrollWidth") == 360


def test_a_frozen_daemon_is_not_live_and_its_figures_are_not_put_under_another_filter(
    live, stalling
):
    stalling.process.send_signal(signal.SIGSTOP)
    try:
        # Its requests time out only later, and then the banner says "Cannot reach".
        live.run(
            "new MutationObserver(() => window.said ||= problem.textContent)"
            ".observe(problem, {childList: true})"
        )
        live.shows("#status", "Not live")
        assert live.run("return said").startswith("steadyd is not answering. The figures below")
        assert live.each("main", "getComputedStyle(e).filter") == ["grayscale(1)"]
        live.press("#workloads a[href$='workload=7']", Keys.ENTER)
        live.shows("#filter", "Only 7")
        assert live.text("#headline") == "" and live.text("#status") == "Not live"
    finally:
        stalling.process.send_signal(signal.SIGCONT)
    live.shows("#headline", "2 GPUs were busy")
    live.shows("#status", "Live")


def test_a_silent_driver_leads_and_nothing_is_green_until_it_answers(page, node):
    with simulated(node, [Job(f"{JOBS}/job_7", range(8))]) as (simulation, daemon):
        page.open(daemon)
        page.shows("#headline", "were busy")
        assert page.is_green_anywhere() and page.each("#alarms", "1") == []

        simulation.driver = ["gpu.3.fault.* = hang"]
        page.shows("#headline .critical", "driver is not answering")
        assert page.text("#headline").startswith("The NVIDIA driver is not answering")
        assert re.match(r"Fix first.*not answering.*nvidia-smi", page.text("#alarms"), re.DOTALL)
        assert "not answering" not in page.text("#findings")
        assert not page.is_green_anywhere()

        simulation.driver = []
        wait_until("the alarm to go", lambda: not page.text("#alarms"))
        assert page.is_green_anywhere()


def test_a_lost_gpu_comes_before_a_stall_and_only_for_its_own_job(page, node):
    jobs = [
        Job(f"{JOBS}/job_7", range(6), always("compaction")),
        Job(f"{JOBS}/job_8", range(6, 8)),
    ]
    with simulated(node, jobs) as (simulation, daemon):
        page.open(daemon)
        page.shows("#answer h2", "Fix first: Slurm job 7")

        simulation.driver = ["gpu.7.lost = true"]
        page.shows("#alarms", "GPU 7")
        assert page.text("#headline").startswith("GPU 7")
        assert page.text("#answer h2") == "Fix first\nAfter that: Slurm job 7"
        assert "reboot" in page.text("#alarms .steps").lower()
        assert not page.is_green_anywhere()

        page.open(daemon, "?since=1m&workload=8")
        page.shows("#alarms", "GPU 7")
        page.shows("#gpus [data-key='7']", "down")
        assert page.each("#gpus tbody tr", "e.dataset.key") == ["6", "7"]

        page.open(daemon, "?since=1m&workload=7")
        page.shows("#filter", "Slurm job 7")
        assert page.text("#answer h2") == "Fix first: Slurm job 7"
        assert "GPU 7" not in page.text("main")


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_node_with_no_job_had_no_incident_unless_a_gpu_is_lost(page, node, is_lost):
    node.load_snapshot("6.12-idle")
    idle = "gpu.*.processes =", "gpu.*.utilization = 0", "gpu.*.memory_used = 0"
    node.load_scenario("lost-gpu" if is_lost else "busy-8gpu", *idle)
    page.open(node.start())
    page.shows("#headline", "no workload used")
    assert ("no incident" in page.text("#headline")) != is_lost
    assert ("GPU 3" in page.text("#alarms details[open]")) == is_lost


def test_an_xid_is_listed_and_charted_only_for_the_job_on_its_gpu(page, node):
    jobs = [Job(f"{JOBS}/job_7", range(6)), Job(f"{JOBS}/job_8", range(6, 8))]
    with simulated(node, jobs) as (_, daemon):
        log_xid(node, 31, gpu=3)
        page.open(daemon, "?since=1m&workload=7")
        page.shows("#incidents .events", "Xid 31")
        wait_until("its mark", lambda: page.each("#chart .event", "1"))

        page.open(daemon, "?since=1m&workload=8")
        page.shows("#headline", "2 GPUs were busy")
        assert "Xid 31" not in page.text("main")
        assert page.each("#chart .event", "1") == []


def test_a_stopped_jobs_dip_has_its_cause_on_the_timeline(page, node):
    stopped = Job(f"{JOBS}/job_7", range(6))
    with simulated(node, [stopped, Job(f"{JOBS}/job_8", range(6, 8))]) as (_, daemon):
        stopped.spells = always("stopped")
        page.open(daemon)
        page.shows("#legend", "stopped")
        page.press("#plot", Keys.END, Keys.ARROW_LEFT)
        most = re.compile(r"stopped\s+7\d%")
        wait_until("six GPUs of eight", lambda: most.search(page.text("#readout .idle")))
        assert "No stall measured" not in page.text("#readout")
        assert page.each("#chart [data-cause=stopped]", "e.getAttribute('class')") == ["idle"]

        page.open(daemon, "?since=1m&workload=8")
        page.shows("#legend", "busy")
        assert page.each("main [data-cause=stopped]", "1") == []


def test_a_late_rank_is_named_with_what_its_peers_spun_for_it(page, node):
    late = Job(f"system.slice/{TAG}", range(2, 6), always("network_storage", rank=1))
    with simulated(node, [Job(f"{JOBS}/job_8", range(2)), late]) as (_, daemon):
        page.open(daemon)
        page.shows("#culprit", "(pid 4103, GPU 3)")
        assert re.match(f"Rank 1 of .*{re.escape(TAG)}", page.text("#culprit"))
        assert re.search(r"/datasets.*\d+% is peers spinning", page.text(".shares"))
        # Its own GPU idles for a twelfth of all GPU time, and each of three peers spins as long.
        wait_until("the whole cost", lambda: page.shares()["network_storage"] > 20)
        assert sum(page.shares().values()) == pytest.approx(100, abs=3)
        layers = page.each("#chart .idle", "e.dataset.cause")
        assert {"network_storage", "waiting"} <= set(layers)
        page.press("#plot", Keys.END, Keys.ARROW_LEFT)
        page.shows("#readout .idle [data-cause=waiting]", "waiting")
        assert page.each("img, [onerror]", "e.outerHTML") == []


@pytest.fixture(scope="module")
def reporting(steadyd, standin_dir):
    """A job for each cause that only a reporter sees, and one whose steps cannot be seen."""
    jobs = [
        Job(f"{JOBS}/job_{gpu}", range(gpu, gpu + 1), always(cause, share), reporters=1)
        for gpu, cause in enumerate(PLACES)
        for share in [0.7 if cause == "host_code" else 0.3]
    ]
    jobs.append(Job(f"{JOBS}/job_5", range(5, 6), reporters=1, has_steps=False))
    with Node(steadyd, standin_dir) as node, simulated(node, jobs) as (_, daemon):
        yield daemon


def test_causes_inside_a_job_have_colours_and_lines_that_stay_text(page, reporting):
    page.open(reporting)
    wait_until("every cause", lambda: page.shares().keys() >= PLACES.keys())
    assert re.search(rf"host_code\s+\d+%\s+{re.escape(LINE)} \d+%", page.text(".shares"))
    assert "save (train.py:120)" in page.text(".shares")
    page.shows("#advice .steps", LINE)
    page.shows("#incidents", LINE)
    assert page.each("module", "1") == []
    fills = dict(page.each("#chart .idle", "[e.dataset.cause, getComputedStyle(e).fill]"))
    assert len({fills[cause] for cause in PLACES}) == len(PLACES)


def test_each_run_has_its_pace_or_the_reason_for_none_also_on_a_phone(page, reporting):
    def rates():
        pace = r"Steps of Slurm job (\d): 400 ms a step, (\d\.\d\d) steps a second"
        return {job: float(rate) for job, rate in re.findall(pace, page.text("#runs"))}

    page.open(reporting)
    page.shows("#runs summary", "2 more runs")
    page.press("#runs summary", Keys.ENTER)
    expected = dict.fromkeys("01234", pytest.approx(1 / STEP_SECONDS, rel=0.2))
    wait_until("every pace", lambda: rates() == expected)
    assert re.search(r"Slurm job 5: .*call steadyd\.step\(\)", page.text("#runs"))
    emulate(page.browser, width=360)
    assert page.run("return document.documentElement.scrollWidth") == 360

    page.press("#runs a[href$='workload=3']", Keys.ENTER)
    wait_until("one run", lambda: list(rates()) == ["3"])


def test_a_hang_under_idle_gpus_leads_and_is_told_once(page, node):
    node.env["STEADYD_FINDINGS__HANG_AFTER"] = "3s"
    hanging = Job(f"{JOBS}/job_7", range(2), reporters=2)
    jobs = [hanging, Job(f"{JOBS}/job_8", range(2, 8), always("compaction"))]
    with simulated(node, jobs) as (_, daemon):
        page.open(daemon)
        page.shows("#runs", "400 ms a step")
        assert page.each("#alarms", "1") == []

        hanging.hung_rank = 1
        rank = f"rank 1 (pid {hanging.pids[1]}, GPU 1)"
        page.shows("#headline", "is hung")
        assert page.text("#headline").startswith(f"Slurm job 7 is hung, and waits for {rank}")
        page.shows("#alarms", f"has not joined the collective: it is in its own code, at {LINE}")
        assert page.text("#answer h2") == "Fix first"
        assert page.text("main").count("has not joined") == 1
        assert "hung" not in page.text("#findings")
        assert page.each("#culprit, module", "1") == []
        assert not page.is_green_anywhere()

        page.open(daemon, "?since=1m&workload=8")
        page.shows("#answer h2", "Fix first: Slurm job 8")
        assert "hung" not in page.text("main")


def test_a_slow_rank_with_no_gpu_is_named_once_and_so_is_its_hang(page, node):
    node.env["STEADYD_FINDINGS__HANG_AFTER"] = "3s"
    job = Job(f"{JOBS}/job_7", range(0), always("host_code", rank=1), reporters=3)
    with Simulation(node, [job]):
        page.open(node.start())
        page.shows("#advice", "The other ranks of Slurm job 7 wait for rank 1")
        named = f"Rank 1 of Slurm job 7 (pid {job.pids[1]}) held the others up."
        assert page.text("#culprit").strip() == named
        assert page.text("main").count("as long as") == 1
        assert "slow_rank" not in page.text("#findings")
        assert "400 ms a step" in page.text("#runs")

        job.hung_rank = 2
        page.shows("#alarms", f"Rank 2 (pid {job.pids[2]}) has not joined")
        assert page.each("#culprit, #advice", "1") == []
        assert "null" not in page.text("main")
