"""The page, as a browser draws it. The `page` fixture also fails on any console message or request."""

import shutil

import pytest
from scenarios.checks import expect_hang
from scenarios.synthetic import report_of, synth

from export import dumps
from export.dumps import RECORDED, VERDICTS

HOSTILE = b"<img src=x onerror=alert(1)><!--<script>\"'&amp;@@data@@\xff\x1b"
AS_SHOWN = "<img src=x onerror=alert(1)><!--<script>\"'&amp;@@data@@??"
CROSS = "\N{MULTIPLICATION SIGN}"
FAULTS = ["discord", "deadlock", "unmarked", "outage", "no-show", "teardown", "transport", "none"]


def having(browser, state: str) -> list[int]:
    """In a job whose ranks all have a cell, a cell's place is its rank."""
    cells = browser.each("#grid i", f"cell => cell.classList.contains('{state}')")
    return [rank for rank, has in enumerate(cells) if has]


def boxes(browser) -> list[tuple[str, str]]:
    return list(zip(browser.texts(".box h3 button"), browser.texts(".box .what"), strict=False))


def expect_to_agree(browser, report: dict) -> None:
    assert (browser.text("#verdict"), browser.text("h1")) == (report["verdict"], report["summary"])
    assert f"{report['ranks_heard']} of {report['ranks_expected']} ranks" in browser.text("#facts")
    assert browser.count("#grid i") == report["ranks_expected"]
    assert having(browser, "culprit") == report["culprits"]
    assert sorted(having(browser, "waiting") + having(browser, "suspect")) == report["waiting"]
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("verdict", VERDICTS)
def test_it_agrees_with_the_report(build, page, verdict):
    report, browser = report_of(build, RECORDED / verdict), page(RECORDED / verdict)
    expect_to_agree(browser, report)
    text = build.hangtrace("analyze", RECORDED / verdict).stdout
    rows = [" ".join(line.split()) for line in text.splitlines()[1:] if not line.startswith("  next")]
    assert browser.texts("#report span") == rows
    assert browser.count("#chart .who") == report["ranks_heard"]
    assert (browser.count("#chart .stuck") > 0) == (verdict not in ("healthy", "mismatch"))
    assert browser.text("#panel h3").split()[1:3] == ["rank", str((report["culprits"] or [0])[0])]


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_that_take_in_the_whole_job_fit_a_screen(build, page, tmp_path, fault):
    synth(build, 512, tmp_path / "dumps", fault)
    browser = page(tmp_path / "dumps")
    expect_to_agree(browser, report_of(build, tmp_path / "dumps"))
    assert browser.count(".box") <= 13


def test_a_missing_rank_is_at_the_end_of_the_graph_with_its_stack_first(page):
    browser = page(RECORDED / "missing")
    assert boxes(browser) == [("ranks 0, 2", "in AllReduce #2"), ("rank 1", "has not made the call")]
    assert browser.count(".arrow") == 1
    assert "waited 4.2 s for rank 1" in browser.text(".box-waiting")
    first, second = browser.texts(".stack[open] summary")[:2]
    assert "rank 1 blocked in futex(), at kit.py:57 in load_batch" in first
    assert second.startswith("ranks 0, 2 inside cudaDeviceSynchronize")
    assert browser.texts(".stack mark")[0] == "kit.py:57 in load_batch"


def test_a_chain_shows_every_branch_on_the_way_to_the_culprit(story, page):
    job = story("recv:1 sync", "recv:3 sync", "recv:3 sync", "wait:never")
    expect_hang(job, "missing", [3])
    job.wait_until(lambda: job.analyze()["waiting"] == [0, 1, 2], "all three waits")
    browser = page(job.dumps)
    columns = browser.each(
        ".column", "c => [...c.querySelectorAll('h3 button')].map(b => b.textContent).sort()"
    )
    assert columns == [["rank 0"], ["rank 1", "rank 2"], ["rank 3"]]
    assert browser.count(".arrow") == 3


def test_a_deadlock_is_a_ring(page):
    browser = page(RECORDED / "deadlock")
    assert browser.texts(".box-culprit h3 button") == ["rank 0", "rank 2", "rank 1"]
    assert [text.split(" for ")[-1] for text in browser.texts(".box")] == ["rank 2", "rank 1", "rank 0"]
    assert browser.count(".arrow") == 3


def test_a_mismatch_marks_only_what_differs(page):
    browser = page(RECORDED / "mismatch")
    assert browser.texts("#dispute th button") == ["ranks 0, 2", "rank 1"]
    assert browser.texts("#dispute .differs") == ["≠ int32"]
    assert browser.count("#chart .disputed") >= 3


def test_a_rank_without_dumps_is_drawn_and_not_blamed(page, tmp_path):
    shutil.copytree(RECORDED / "missing", tmp_path / "dumps", ignore=shutil.ignore_patterns("vm-640-*"))
    browser = page(tmp_path / "dumps")
    assert browser.text("#verdict") == "unknown"
    assert (having(browser, "unheard"), browser.count(".culprit, .box-culprit")) == ([1], 0)
    assert browser.text(".box-unheard h3 button") == "rank 1"


def test_a_log_gives_a_page_that_says_what_it_lacks(page):
    browser = page(RECORDED.parent / "scenarios" / "missing.log")
    assert browser.text("#verdict") == "missing"
    assert "There is no history" in browser.text("#notes")
    assert "There are none" in browser.text("#stacks")


def test_a_rank_that_has_only_begun_to_wait_for_a_dead_one_is_waiting(page):
    browser = page(RECORDED / "dead")
    assert [having(browser, state) for state in ("waiting", "culprit")] == [[0, 1], [2]]


def test_a_rank_whose_operation_is_not_overdue_is_not_called_idle(page, tmp_path):
    browser = page(dumps.copy_changed(RECORDED / "missing", tmp_path / "dumps", {dumps.WAITED: lambda _: 2}))
    assert [having(browser, state) for state in ("waiting", "busy", "clear")] == [[], [0, 2], [1]]


def test_what_flight_recorder_lacks_is_not_made_up(page, tmp_path):
    browser = page(dumps.as_imported(tmp_path / "dumps"))
    assert "waiting for rank 1" in browser.text(".box-waiting")
    assert "node" not in browser.text("#graph") and "Nodes" not in browser.text("#facts")
    assert "Flight Recorder does not say when" in browser.text("#notes")


def test_states_differ_in_more_than_colour(page):
    assert page(RECORDED / "missing").texts("#grid i") == ["‖0", f"{CROSS}1", "‖2"]


def test_a_rank_is_chosen_by_mouse_keyboard_or_from_the_graph(page):
    browser = page(RECORDED / "missing")
    browser.click("#grid i", 2)
    assert "rank 2 waiting Node vm Process 644" in browser.text("#panel")
    assert "Waited 4.2 s for rank 1" in browser.text("#panel")
    browser.press("ArrowLeft")
    assert "rank 1 culprit Why has not made the call" in browser.text("#panel")
    browser.click(".box-waiting button")
    assert having(browser, "picked") == [0, 2]
    browser.click("#found button")
    assert having(browser, "picked") == []


def test_the_timeline_zooms_and_describes_what_is_pointed_at(page):
    browser = page(RECORDED / "missing")
    width = "node => node.getBoundingClientRect().width"
    browser.click("#chart .stuck")
    assert "rank 0: AllReduce #2: reached, not finished, 4.08 s" in browser.text("#tip")
    before = browser.each("#chart .stuck rect", width)[0]
    browser.click("#zoom [aria-label='Zoom out']")
    assert browser.each("#chart .stuck rect", width)[0] == pytest.approx(before / 2, abs=2)


def test_it_fits_a_phone(page):
    browser = page(RECORDED / "deadlock", width=400)
    assert browser.evaluate("document.documentElement.scrollWidth") == 400


@pytest.mark.parametrize("closing", [b"", b"</script></pre></title>"])
def test_names_stay_text(page, tmp_path, closing):
    browser = page(dumps.with_names(closing + HOSTILE, tmp_path / "dumps"))
    assert (browser.count("img"), browser.count("script")) == (0, 2)
    assert browser.text(".node > span") == closing.decode() + AS_SHOWN
    for part in ["#report", "#graph", "#panel", "#stacks"]:
        assert closing.decode() + AS_SHOWN in browser.text(part)


def test_a_jobs_name_stays_text(build, page, tmp_path):
    synth(build, 2, tmp_path / "dumps", options=["--name", HOSTILE])
    assert page(tmp_path / "dumps").texts("#facts dd")[0] == AS_SHOWN


def test_its_policy_stops_what_slips_into_the_page(browser, export, tmp_path):
    file = export("html", RECORDED / "missing")
    (tmp_path / "other.js").write_text("window.ran = true")
    added = "<script>window.ran = true</script><script src=other.js></script></body>"
    file.write_text(file.read_text().replace("</body>", added))
    browser.open(file)
    assert (browser.evaluate("window.ran"), browser.count("#grid i")) == (None, 3)
    assert sum("Content Security Policy" in problem for problem in browser.problems) == 2


def test_the_verdict_needs_no_script_and_the_file_no_path(export):
    text = export("html", RECORDED / "missing").read_text()
    assert "<h1>rank 1 has not called AllReduce #2; 2 ranks have waited 4.2 s</h1>" in text
    assert "blocked in futex(), at kit.py:57 in load_batch\n" in text
    assert str(RECORDED) not in text


def test_any_of_16384_ranks_can_be_found(build, page, tmp_path):
    folder = tmp_path / "dumps"
    try:
        [culprit] = synth(build, 16384, folder).culprits
        browser = page(folder)
    finally:
        shutil.rmtree(folder)
    [file] = tmp_path.glob("*.html")
    assert file.stat().st_size < 3_000_000
    assert (browser.count("#grid i"), having(browser, "ringed")) == (16384, [culprit])
    assert browser.count(".box") <= 13
    assert browser.text(".box-culprit h3 button") == f"rank {culprit}"
    assert browser.texts("#chart .who")[0] == f"{CROSS} rank {culprit}"
    assert "16 of 16384 ranks" in browser.text("#notes")

    browser.click("#grid i", 9001)
    assert "rank 9001 " in browser.text("#panel h3")
    node = browser.texts("#panel dd")[0]
    browser.type("#search", node)
    assert having(browser, "picked") == list(range(9000, 9008))
    browser.type("#search", "16383")
    assert having(browser, "chosen") == [16383]
    assert "inside cudaStreamSynchronize" in browser.text("#panel")
    browser.type("#search", "16384")
    assert "0 ranks" in browser.text("#found")


def test_broken_links_are_drawn_with_their_ends(build, launch, page):
    job = launch("links_of_an_all_to_all", 4, env={"SIM_NETWORK": "1", "JOB_CUTS": "0>2 3>2"}).start()
    job.wait_for_reports()
    job.kill()
    browser = page(job.dumps)
    expect_to_agree(browser, report_of(build, job.dumps))
    assert browser.texts(".hop .box-waiting button") == ["rank 0", "rank 3"]
    assert browser.texts(".hop .box-culprit button") == ["rank 2"] * 2
    assert browser.texts(".hop .cut") == ["channel 0: 1 step sent and not received"] * 2
    assert browser.count(".box-nobody") == 0
