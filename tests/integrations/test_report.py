"""The report in a browser, on a history that the gate and dbt wrote."""

import datetime as dt
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from firefox import firefox
from playwright.sync_api import expect, sync_playwright
from troubled_shop import MARKUP, Shop, ago

expect.set_options(timeout=2000)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


def written(shop, name):
    file = shop.folder / "reports" / name
    assert shop.dq("report", "--output", file) == 0
    return file.as_uri()


@pytest.fixture(scope="module")
def url(shop):
    return written(shop, "report.html")


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context(offline=True)


@pytest.fixture
def page(chromium, url):
    """A script error or any request fails the test."""
    page = chromium.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: re.match(r"file:.*/reports/", request.url) or faults.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    if request.param == "firefox":
        with firefox(tmp_path_factory.mktemp("profile")) as driven:
            yield driven
        return
    page = request.getfixturevalue("chromium").new_page()
    yield SimpleNamespace(
        goto=lambda url: (page.goto("about:blank"), page.goto(url)),
        evaluate=page.evaluate,
        press=page.keyboard.press,
        pdf=page.pdf,
    )


def row(page, table):
    return page.locator(f'details[data-table="{table}"]')


def opened(page, table):
    row(page, table).locator("summary").click()
    return row(page, table)


def state(page, table):
    return row(page, table).locator("summary .pill")


def tones(strip):
    return strip.locator("i").evaluate_all("marks => marks.map(mark => mark.className)")


def day(days_ago):
    return "{0.day} {0:%b %Y}".format(ago(days_ago)).replace("Sep", "Sept")  # as browsers write it in British


def test_what_needs_attention_comes_first_and_leads_to_its_table(page):
    expect(page.locator("h2")).to_have_text(["Needs attention", "Health over time", "Tables", "Gaps in the checks"])
    expect(page.locator("#target")).to_have_text("dev")
    expect(page.locator(".tiles b")).to_have_text(["5", "7", "23", re.compile(r"^\d\d(\.\d)?%$")])
    expect(page.locator(".problem:visible")).to_have_count(12)
    page.locator(".problem").get_by_role("link", name="s.orders").click()
    table = page.locator("details[open]")
    check = table.locator(".check", has_text="not_null(email)")
    expect(check).to_contain_text("Expects email to have a value.Why: Receipts need it.")
    assert tones(check)[-7:] == ["none", "good", "good", "good", "bad", "bad", "good"]
    drawing = table.locator(".volume .drawing")
    drawing.hover(position={"x": drawing.bounding_box()["width"] - 2, "y": 9})
    expect(table.locator("figcaption")).to_contain_text("6 rows, blocked; expected 2 to 12")
    assert drawing.locator(".band").bounding_box()["height"] > 0


def test_the_period_ends_today_and_silence_shows(page):
    expect(page.locator("#health .axis.x span")).to_have_text([day(29), day(0)])  # though one run is ten years ahead
    expect(state(page, "s.dead")).to_have_text("silent")
    expect(row(page, "s.dead")).to_contain_text("last batch 41 days ago")
    expect(row(page, "s.dead").locator(".score")).not_to_contain_text("%")
    assert tones(row(page, "s.dead"))[:-1] == ["none"] * 29  # dbt tested it today
    expect(opened(page, "s.dead").locator(".volume")).to_contain_text("No batch came in this period.")
    expect(state(page, "s.unused")).to_have_text("not run")
    expect(state(page, "plain_view")).to_have_text("built")
    assert tones(row(page, "plain_view"))[-1] == "good"


def test_a_later_report_of_the_same_history_calls_nothing_healthy(shop, page, monkeypatch):
    class Later(dt.datetime):
        @classmethod
        def now(cls, zone):
            return ago(-41)

    monkeypatch.setattr("python_gate.cli.report.dt", SimpleNamespace(datetime=Later, timezone=dt.timezone))
    page.clock.set_fixed_time(ago(-46.5))
    page.goto(written(shop, "later.html"))
    expect(page.locator(".tiles b").last).to_have_text("–")  # noqa: RUF001
    expect(state(page, "s.merged")).to_have_text("idle")
    expect(page.locator("summary .pill.good")).to_have_count(0)
    expect(page.locator("#written .warn")).to_have_text("5 days ago")


@pytest.mark.parametrize(
    ("table", "check"), [("s.repeated", "repeat"), ("s.ruled", "no_sevens"), ("s.orders", "not_null(email)")]
)
def test_what_blocks_a_table_is_its_first_check_and_fails(page, table, check):
    assert tones(row(page, table))[-1] == "bad"  # though today's only run, dbt's, passed
    first = opened(page, table).locator(".check").first
    expect(first.locator("h4")).to_have_text(check)
    expect(first.locator(".pill")).to_have_text("fail")


def test_a_table_says_what_guards_it(page):
    table = opened(page, "s.orders")
    expect(table.locator(".checks")).to_contain_text("4 tests, 1 inherited: 4 blocking.")
    expect(table.locator(".check", has_text="accepted_range")).to_contain_text("Inherited from stg_orders, models/")
    expect(table.locator(".places")).to_have_text("last batch: fail · stored table: pass")
    expect(opened(page, "s.returns").locator(".effect")).to_have_text("Quarantines")
    expect(opened(page, "stg_orders")).to_contain_text("It lends its tests to s.orders.")


def test_each_batch_has_its_own_evidence(page):
    batches = opened(page, "s.orders").locator(".batch")
    expect(batches.locator(".pill")).to_have_text(["blocked"] * 2 + ["passed"] * 3 + ["blocked"])
    expect(batches.nth(0).locator("td:first-child")).to_have_text(["8001"])
    expect(batches.nth(1)).to_contain_text("3 arrived · broken.csv")
    expect(batches.nth(1).locator("td:first-child")).to_have_text(["7001", "7002"])
    expect(batches.locator("code").first).to_have_text("dq undo s.orders day-3 --reason WHY --target dev")


def test_the_quarantine_says_what_it_leaves_out(page):
    quarantine = opened(page, "s.flags").locator(".quarantine")
    expect(quarantine).to_contain_text("And 2 more reasons, with 2 rows.")
    expect(quarantine).to_contain_text("dq quarantine replay s.flags rows.csv --target dev")


def test_the_owner_of_one_check_sees_that_its_table_is_blocked(page):
    page.select_option("#owner", "growth")
    page.reload()
    expect(page.locator("summary b")).to_have_text(["s.orders", "s.undone", "s.warned"])
    expect(page.locator(".problem .pill").first).to_have_text("blocked")
    expect(state(page, "s.orders")).to_have_text("blocked")
    expect(opened(page, "s.orders").locator(".check h4")).to_have_text(["null_rate(coupon)"])
    page.select_option("#owner", "No owner")
    expect(page.locator("summary b")).to_have_text(["s.unused"])
    expect(page.locator(".gap h3")).to_have_text(["No key test", "No freshness test", "No owner"])


def test_each_owner_has_a_trend(page):
    payments = page.locator(".owner", has_text="payments")
    expect(payments.locator(".readout")).to_have_text(re.compile(r"Up from [\d.]+% in the period before"))
    payments.locator(".drawing").press("Home")
    expect(payments.locator(".readout")).to_have_text(f"{day(29)}: no run")


def test_search_finds_a_table_by_its_name_check_or_file(page):
    for words, tables in [("S.DEAD", ["s.dead"]), ("no_sevens", ["s.ruled"]), ("broken.csv orders", ["s.orders"])]:
        page.fill("#search", words)
        expect(page.locator("summary b")).to_have_text(tables)
        expect(page.locator(".problem a")).to_have_text(tables)
    page.fill("#search", "nowhere")
    expect(page.locator("main")).to_have_text("No table matches “nowhere”.")


def test_a_table_and_a_period_have_an_address(page, url):
    page.select_option("#period", "90")
    opened(page, "s.weekly")
    assert page.url == f"{url}#period=90&table=s.weekly"
    page.reload()
    expect(page.locator("#period")).to_have_value("90")
    expect(page.locator("details[open] summary")).to_be_in_viewport()
    page.goto(f"{url}#owner=gone")
    expect(page.locator("#unknown")).to_have_text("This report has no owner “gone”.")


def test_pruned_days_have_no_score(shop, page):
    with shop.borrowed():
        assert shop.dq("history", "prune", "--older-than", "1d") == 0
        page.goto(written(shop, "pruned.html"))
    expect(page.locator(".tiles")).to_contain_text("Health score, 2 days")
    expect(page.locator("#health")).to_contain_text(f"The days before {day(1)} were pruned")
    page.locator("#health figure .drawing").press("Home")
    expect(page.locator("#health figcaption")).to_have_text(f"{day(29)}: pruned")


def test_data_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("#owner", MARKUP)
    table = opened(page, "s.marked_up")
    expect(table.locator(".batch h4").first).to_have_text(MARKUP)
    expect(table.locator(".batch td").nth(1)).to_have_text(MARKUP)
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_empty_history_says_so(shop, page):
    with shop.borrowed():
        shop.warehouse.unlink()
        page.goto(written(shop, "empty.html") + "#owner=crm")
    expect(page.locator("#attention")).to_contain_text("No run is recorded yet")
    expect(page.locator("summary .pill")).to_have_text(["not run"] * 2)


FOCUS_IS_ON_SCREEN = """(({top, bottom}) => document.activeElement !== document.body && top >= 0 && top < innerHeight)(
    document.activeElement.getBoundingClientRect())"""


def tab_to(browser, selector):
    for _ in range(40):
        browser.press("Tab")
        assert browser.evaluate(FOCUS_IS_ON_SCREEN)
        if has_focus(browser, selector):
            return
    pytest.fail(f"The Tab key does not reach {selector}")


def has_focus(browser, selector):
    return browser.evaluate(f"document.activeElement.matches('{selector}')") and browser.evaluate(FOCUS_IS_ON_SCREEN)


def text_of(browser, selector):
    return browser.evaluate(f"document.querySelector('{selector}').textContent")


def test_the_keyboard_reaches_a_table_and_reads_its_charts(browser, url):
    browser.goto(url)
    tab_to(browser, '.problem a[href$="s.orders"]')
    browser.press("Enter")
    assert has_focus(browser, '[data-table="s.orders"][open] summary')
    tab_to(browser, ".days .strip")
    browser.press("ArrowLeft")
    assert text_of(browser, ".days .readout") == f"{day(1)}: fail"
    tab_to(browser, ".volume .drawing")
    browser.press("Home")
    browser.press("ArrowRight")
    assert text_of(browser, ".volume figcaption").endswith(": 8 rows; expected 2 to 12")


def test_the_focus_outlives_what_was_pressed(browser, url):
    browser.goto(url)
    tab_to(browser, ".more")
    browser.press("Enter")
    assert has_focus(browser, ".problem:nth-child(13)")
    tab_to(browser, ".owner a")
    browser.press("Enter")
    assert has_focus(browser, "#owner")


def test_paper_has_every_problem_and_the_day_strips(browser, url):
    def converted(*command):
        return subprocess.run(command, input=pdf, capture_output=True, check=True).stdout

    browser.goto(f"{url}#table=s.orders")
    pdf = browser.pdf()
    text = converted("pdftotext", "-", "-").decode()
    assert text.count("Next:") == 16 and "Show all" not in text and "Target dev" in text
    assert f"Everyone · {day(29)} to {day(0)}" in text and text.count("Nothing was loaded.") == 3
    passed_day = bytes.fromhex("8fd0ae")
    assert converted("pdftoppm", "-r", "50", "-").count(passed_day) > 100
