import json
import shutil

import pytest
from histories import History, a_table, a_test
from playwright.sync_api import expect, sync_playwright

from python_gate.contract import Column

MARKUP = "</script><img src=x onerror=alert(1)><!-- $style \"'`&amp;"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path, monkeypatch, capsys):
    """Write a history's report and open it. A script error or any request fails the test."""
    page, faults, file = browser.new_page(offline=True), [], tmp_path / "new" / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(file.as_uri()) or faults.append(request.url))

    def open_report(history):
        assert history.dq(monkeypatch, capsys, "report", "--output", file)[0] == 0
        page.goto(file.as_uri())
        return page, file.read_text("utf-8")

    yield open_report
    page.close()
    assert not faults


@pytest.fixture
def shop(tmp_path):
    email = a_test("not_null.email", description="Receipts need it.")
    coupon = a_test("null_rate.coupon", owner="growth")
    columns = (Column("id"), Column("card", sensitive=True))
    orders = a_table("shop.orders", email, coupon, "unique.card", "freshness.at", columns=columns)
    history = History(
        tmp_path, orders, a_table("shop.stock", owner=None), a_table("revenue", "unique.day", owner="finance")
    )
    band = {"volume_low": 900, "volume_high": 1200}
    history.run("shop.orders", "load", "blocked", {"not_null.email": "fail"}, hours_ago=50 * 24, arrived=7)
    for days in (3, 2, 1):
        checks = {"not_null.email": "pass", "null_rate.coupon": "pass", "freshness.at": "skipped"}
        history.run("shop.orders", "load", "passed", checks, hours_ago=24 * days, arrived=1000, **band)
    checks = {
        "not_null.email": {"status": "fail", "sample": json.dumps([{"id": "o-17", "email": None, "CARD": "4111"}])},
        "unique.card": {"status": "fail", "sample": json.dumps([{"unique_field": "4111"}])},
    }
    history.run("shop.orders", "load", "blocked", checks, arrived=400, **band)
    history.run("revenue", "build", "passed", {"unique.day": "pass"})
    history.reject("shop.orders", 12)
    return history


def test_what_needs_attention_comes_first_and_leads_to_its_table(shop, opened):
    page, _ = opened(shop)
    expect(page.locator("h2")).to_have_text(["Needs attention", "Health over time", "Tables", "Gaps in the checks"])
    expect(page.locator(".tiles b")).to_have_text(["1", "0", "12", "77.7%"])
    expect(page.locator(".problem .pill")).to_have_text(["blocked", "quarantine"])
    expect(page.locator(".problem code")).to_have_text(["dq check shop.orders FILE", "dq quarantine list shop.orders"])
    expect(page.locator(".owner")).to_have_text(["finance100%", "growth100%", "payments60%"])
    page.locator(".problem button").first.click()
    table = page.locator("details[open]")
    check = table.locator(".check", has_text="not_null(email)")
    expect(check).to_contain_text("Expects not_null.email to hold.Why: Receipts need it.")
    expect(check.locator("td")).to_have_text(["o-17", "null"])
    assert [mark.get_attribute("class") for mark in check.locator("i").all()][-5:] == ["none", *["good"] * 3, "bad"]
    expect(table).to_contain_text("dq quarantine replay shop.orders rows.csv")
    drawing = table.locator("svg")
    drawing.hover(position={"x": drawing.bounding_box()["width"] - 2, "y": 9})
    expect(table.locator("figcaption")).to_contain_text("400 rows, blocked; expected 900 to 1,200")
    assert drawing.locator(".band").bounding_box()["height"] > 0


def test_a_columns_type_failure_ends_with_the_next_good_batch(tmp_path, opened):
    history = History(tmp_path, a_table("shop.orders"))
    history.run("shop.orders", "load", "quarantined", {"type.amount": "quarantine"}, hours_ago=24)
    history.run("shop.orders", "load", "passed", {"type": "pass"})
    page, _ = opened(history)
    page.locator("summary").click()
    expect(page.locator(".check .pill")).to_have_text(["pass"])
    expect(page.locator(".check")).to_contain_text("type(amount): 3 rows")


def test_gaps_are_listed(shop, opened):
    page, _ = opened(shop)
    expect(page.locator(".gap h3")).to_have_text(["No key test", "No freshness test", "No owner"])
    expect(page.locator(".gap h3 + p")).to_have_text(["shop.stock"] * 3)


def test_owner_and_period_filter_everything(shop, opened):
    page, _ = opened(shop)
    page.select_option("#period", "90")
    expect(page.locator(".tiles b").last).to_have_text("70%")
    page.select_option("#owner", "finance")
    page.reload()
    expect(page.locator("summary b")).to_have_text(["revenue"])
    expect(page.locator(".tiles b")).to_have_text(["0", "0", "0", "100%"])
    page.select_option("#owner", "growth")
    page.locator("summary").click()
    expect(page.locator(".check h4")).to_have_text(["null_rate(coupon)"])
    page.select_option("#owner", "No owner")
    expect(page.locator("summary b")).to_have_text(["shop.stock"])


@pytest.mark.parametrize("fault", [None, "sources.yml:4 is wrong"])
def test_no_sensitive_or_quarantined_value_is_in_the_file(shop, opened, fault):
    if fault:
        shop.project.tables["shop.orders"] = a_table("shop.orders", fault=fault)
    _, source = opened(shop)
    assert '"4111"' not in source and "raw-value" not in source and ("o-17" in source) == (not fault)


def test_data_stays_text_and_fits_a_phone(tmp_path, opened):
    name, long = f"s.{MARKUP}", "w" * 300
    test = a_test(f"not_null.{MARKUP}", description=MARKUP + long)
    history = History(tmp_path, a_table(name, test, owner=MARKUP, description=MARKUP))
    sample = json.dumps([{MARKUP: MARKUP, "long": long}])
    history.run(name, "load", "blocked", {test.id: {"status": "fail", "found": MARKUP, "sample": sample}})
    history.reject(name, 1, MARKUP)
    page, _ = opened(history)
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("#owner", MARKUP)
    page.locator("summary").click()
    expect(page.locator(".check td").first).to_have_text(MARKUP)
    expect(page.locator("summary b")).to_have_text(name)
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_empty_history_says_so(tmp_path, opened):
    page, _ = opened(History(tmp_path, a_table("shop.orders")))
    expect(page.locator("#attention")).to_contain_text("No run is recorded yet")
    expect(page.locator("summary .pill")).to_have_text("not run")


def test_the_file_grows_with_days_not_runs(tmp_path, opened):
    history = History(tmp_path, *(a_table(f"s.t{n}", "unique.id") for n in range(14)))
    history.con.execute("""
        insert into runs by name
        select h as run_id, 's.t' || t as table_name, 'gate' as layer, 'load' as command, h as arrived,
            if(h = 0, 'blocked', 'passed') as status, now() - to_hours(h) as run_at, run_at as recorded_at
        from range(400 * 24) hours(h), range(14) tables(t);
        insert into check_results by name
        select run_id, table_name, layer, run_at, 'unique.id' as check_id, 'unique' as test, 'pass' as status from runs
    """)
    page, source = opened(history)
    assert len(source) < 250_000
    page.select_option("#period", "365")
    expect(page.locator(".tiles").first).to_contain_text("365 days")
    page.get_by_text("Show all 14").click()
    expect(page.locator(".problem")).to_have_count(14)


def test_a_file_that_cannot_be_written(shop, monkeypatch, capsys, tmp_path):
    code, text = shop.dq(monkeypatch, capsys, "report", "--output", tmp_path)
    assert code == 2 and text.endswith("Choose a file with --output.\n")
