import email
import email.policy
import html
import json
import logging
import os
import pkgutil
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from histories import SECRET, slack_on_loopback
from hypothesis import given, settings
from hypothesis import strategies as st

from python_gate.outputs import channels, outbox, paging
from python_gate.outputs.announce import announce, notify
from python_gate.outputs.channels import Message
from python_gate.outputs.slack import payload
from python_gate.result import Check, Result


@pytest.fixture
def slack(monkeypatch):
    with slack_on_loopback(monkeypatch) as server:
        yield server


def check(column="email", status="fail", owner="payments"):
    values = {"examples": ("'private-value' in row 3",), "sample": ({column: "private-value"},)}
    name = f"not_null.{column}"
    return Check(
        name, "not_null", status, [column], 12, 12, owner, name, expected=f"{column} to have a value", **values
    )


def result(*checks, table="shop.orders", command="load", owner="payments"):
    blocked = any(check.status == "fail" for check in checks)
    return Result(table, "blocked" if blocked else "passed", 5000, 0 if blocked else 5000, 0, [*checks], owner, command)


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_a_blocked_batch_pages_with_counts_and_no_values(slack, tmp_path):
    announce([result(check(), check("id", "pass"))], tmp_path)
    assert slack.texts() == [
        "BLOCKED shop.orders: 1 check failed\n"
        "5,000 rows arrived; nothing was loaded, and the table is as it was.\n"
        "- not_null(email): expected email to have a value; 12 rows\n"
        "Next: fix the data or the contract, then try it with `dq check shop.orders FILE`\n"
        "Owner: payments"
    ]
    assert "private-value" not in json.dumps(slack.posts) + (tmp_path / "alerts.json").read_text()


def test_a_page_for_too_many_rejects_names_what_rejected_them(slack, tmp_path):
    announce([result(Check("rate", "quarantine_rate", "fail"), check(status="quarantine"))], tmp_path)
    assert "- quarantine_rate: fail\n- not_null(email)" in slack.texts()[0]


def test_a_page_for_tests_that_could_not_run_says_nothing_of_rows(slack, tmp_path):
    announce([Result("revenue", "blocked", 0, 0, 0, [check(status="error")], "payments", "test")], tmp_path)
    assert slack.texts()[0].splitlines()[1] == "Its tests could not run. The table may not be built yet."


def test_warnings_and_quarantine_page_nobody(slack, tmp_path):
    announce([result(check(status="warn"), check("id", "quarantine"))], tmp_path)
    assert not slack.posts and not list(tmp_path.iterdir())


def test_one_message_a_run_and_owner_on_their_own_channel(slack, tmp_path, monkeypatch):
    monkeypatch.setenv("DQ_SLACK_WEBHOOK_GROWTH_TEAM", f"{slack.root}/growth")
    tables = [result(check(), check("id", owner="@growth-team"), table=name, command="test") for name in "ab"]
    announce(tables, tmp_path)
    texts = {post["path"]: post["text"] for post in slack.posts}
    assert len(slack.posts) == 2
    assert all("FAILING a" in text and "FAILING b" in text for text in texts.values())
    assert "(id)" in texts["/growth"] and "(email)" not in texts["/growth"] and "(id)" not in texts[f"/{SECRET}"]


def test_the_tables_owner_hears_of_a_block_by_anothers_check(slack, tmp_path):
    announce([result(check(owner="growth"))], tmp_path)
    assert sorted(text.splitlines()[-1] for text in slack.texts()) == ["Owner: growth", "Owner: payments"]


def test_an_owner_with_no_channel_is_logged(slack, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DQ_SLACK_WEBHOOK_GROWTH", os.environ["DQ_SLACK_WEBHOOK"])
    monkeypatch.delenv("DQ_SLACK_WEBHOOK")
    announce([result(check())], tmp_path)
    assert not slack.posts and "no channel takes a message for payments" in caplog.text


def test_repeats_are_held_back_but_a_new_failure_and_recovery_are_not(slack, tmp_path, monkeypatch):
    def sent(*checks):
        slack.posts.clear()
        announce([result(*checks)], tmp_path)
        return [text.split()[0] for text in slack.texts()]

    assert sent(check()) == ["BLOCKED"]
    assert sent(check()) == []
    assert sent(check(), check("id")) == ["BLOCKED"]
    assert sent(check("id")) == []
    later(monkeypatch, 6 * 3600)
    assert sent(check("id")) == ["BLOCKED"]
    assert sent(check(status="pass")) == ["RECOVERED"]
    assert sent(check(status="pass")) == []
    assert sent(check("id")) == ["BLOCKED"]


@pytest.mark.parametrize(("hours", "pages"), [("0", 2), ("soon", 1), ("-1", 1), ("nan", 1)])
def test_the_repeat_window_can_be_set(slack, tmp_path, monkeypatch, caplog, hours, pages):
    monkeypatch.setenv("DQ_REPEAT_HOURS", hours)
    announce([result(check())], tmp_path)
    announce([result(check())], tmp_path)
    assert len(slack.posts) == pages
    assert ("DQ_REPEAT_HOURS must be a number" in caplog.text) == (pages == 1)


def test_only_the_same_kind_of_run_recovers(slack, tmp_path):
    announce([result(check())], tmp_path)
    announce([result(check(status="pass"), command=command) for command in ("test", "replay")], tmp_path)
    announce([result(check(), command="test")], tmp_path)
    announce([result(check("id", "pass"), check(status="skipped"), command="test")], tmp_path)
    assert len(slack.posts) == 2
    announce([result(check(status="pass"), command="test")], tmp_path)
    assert slack.texts()[2].startswith("RECOVERED shop.orders\nNo longer failing: not_null(email)")


def test_a_dead_webhook_is_logged_without_its_url_and_retried(slack, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with monkeypatch.context() as patch:
        patch.setenv("DQ_SLACK_WEBHOOK", f"http://127.0.0.1:{unused_port()}/{SECRET}")
        announce([result(check())], tmp_path)
    assert "an alert to DQ_SLACK_WEBHOOK was not delivered (ConnectionError); the next run tries again" in caplog.text
    assert "s3cr3t" not in (tmp_path / "alerts.json").read_text()
    later(monkeypatch, 3600)
    for _ in range(2):
        announce([result(table="shop.other")], tmp_path)
    [text] = slack.texts()
    assert text.startswith("BLOCKED shop.orders") and "This message is late" in text
    assert "s3cr3t" not in caplog.text


@pytest.mark.parametrize(("body", "logged"), [("no_service", "(HTTP 404 no_service)"), (f"No /{SECRET}", "(HTTP 404)")])
def test_a_refusal_is_logged_by_its_code(slack, tmp_path, caplog, body, logged):
    slack.answers.append((404, {}, body))
    announce([result(check())], tmp_path)
    assert logged in caplog.text and len(slack.times) == 1


def test_a_hanging_webhook_is_given_up_and_the_other_channel_is_served(slack, tmp_path, monkeypatch, caplog):
    slack.hang = threading.Event()
    stuck = os.environ["DQ_SLACK_WEBHOOK"]
    with slack_on_loopback(monkeypatch) as other:
        monkeypatch.setenv("DQ_SLACK_WEBHOOK_GROWTH", stuck)
        monkeypatch.setattr(outbox, "PATIENCE", 2)
        announce([result(check(owner="growth"))], tmp_path)
    slack.hang.set()
    assert "DQ_SLACK_WEBHOOK_GROWTH was not delivered (no answer in 2 seconds)" in caplog.text
    assert len(other.posts) == 1


@pytest.mark.parametrize("answer", [(429, {"Retry-After": "1"}, "rate_limited"), (503, {}, "")])
def test_a_short_outage_is_waited_for(slack, tmp_path, caplog, answer):
    caplog.set_level(logging.DEBUG)
    slack.answers.append(answer)
    announce([result(check())], tmp_path)
    assert len(slack.posts) == 1 and slack.times[1] - slack.times[0] >= 1
    assert "s3cr3t" not in caplog.text


def test_a_long_retry_after_binds_later_runs(slack, tmp_path, monkeypatch):
    slack.answers.append((429, {"Retry-After": "30"}, "rate_limited"))
    announce([result(check())], tmp_path)
    announce([result()], tmp_path)
    assert len(slack.times) == 1
    later(monkeypatch, 31)
    announce([], tmp_path)
    assert [text.split()[0] for text in slack.texts()] == ["BLOCKED", "RECOVERED"]


def test_messages_to_one_channel_are_paced(slack, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "PACE", 0.3)
    announce([result(check(owner="growth"))], tmp_path)
    assert slack.times[1] - slack.times[0] >= 0.3


def test_a_run_that_died_while_sending_loses_nothing(slack, tmp_path, monkeypatch):
    def die(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outbox.Outbox, "_deliver", die)
        announce([result(check())], tmp_path)
    later(monkeypatch, outbox.LEASE + 1)
    announce([], tmp_path)
    assert len(slack.posts) == 1


@pytest.mark.parametrize("state", ["none", "unwritable", "damaged"])
def test_an_alert_needs_no_state(slack, tmp_path, state):
    (tmp_path / "alerts.json").write_text('{"failing": ')
    folder = {"none": None, "unwritable": tmp_path / "alerts.json" / "state", "damaged": tmp_path}[state]
    announce([result(check())], folder)
    assert len(slack.posts) == 1


def test_a_fault_in_alerting_never_reaches_the_caller(slack, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(paging, "post", lambda *args: int(SECRET))
    announce([result(check())], tmp_path)
    assert "could not send alerts (ValueError)" in caplog.text and SECRET not in caplog.text


SCRIPT = """
import pathlib, sys
from python_gate.outputs.announce import announce
from python_gate.result import Check, Result
for table in sys.argv[2:]:
    announce([Result(table, "blocked", 1, 0, 0, [Check("n", "not_null", "fail")])], pathlib.Path(sys.argv[1]))
print(*sorted({"requests", "apprise", "filelock", "statsd", "prometheus_client"} & set(sys.modules)))
"""


def test_concurrent_runs_page_each_failure_once(slack, tmp_path):
    runs = [subprocess.Popen([sys.executable, "-c", SCRIPT, tmp_path, "shared", f"own{n}"]) for n in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert sorted(text.split()[1] for text in slack.texts()) == ["own0:", "own1:", "own2:", "own3:", "shared:"]


def test_with_no_channel_nothing_is_imported_or_written(slack, tmp_path, monkeypatch):
    monkeypatch.setenv("DQ_SLACK_WEBHOOK", "")
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path, "t"], text=True) == "\n"
    assert not list(tmp_path.iterdir())


def test_notify_logs_and_posts(slack, monkeypatch, caplog):
    notify("orders < 5 & <!channel>")
    assert slack.texts() == ["orders &lt; 5 &amp; &lt;!channel&gt;"]
    monkeypatch.delenv("DQ_SLACK_WEBHOOK")
    notify("again")
    assert [(record.name, record.message) for record in caplog.records][-1] == ("dq", "again") and len(slack.posts) == 1


PIECES = st.sampled_from(["<!here>", "&", "```", "`", "😀" * 900, "x" * 2990, "<" * 800, "\n", "\n\n", "é", "\ud800"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(*[st.lists(PIECES, max_size=25).map("".join)] * 2)
def test_any_message_fits_slack_and_stays_text(title, body):
    sent = payload(Message("page", title, body))
    assert len(sent["blocks"]) <= 50
    for block in sent["blocks"]:
        text = block["text"]["text"]
        assert 0 < len(text) <= {"header": 150, "section": 3000}[block["type"]]
        assert html.escape(html.unescape(text), quote=False) == text
        assert block["type"] == "header" or text.count("```") in (0, 2)
    assert "<" not in sent["text"]


def test_a_long_page_keeps_its_next_step(slack, tmp_path):
    announce([result(*(check(f"c{n}" * 300) for n in range(200)))], tmp_path)
    last = slack.posts[0]["blocks"][-1]["text"]["text"]
    assert "and 190 more" in last and "dq check shop.orders" in last


def test_email_through_apprise(slack, tmp_path, monkeypatch, caplog):
    mails = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
            return "250 OK"

    server = Controller(Inbox(), hostname="127.0.0.1", port=unused_port())
    url = f"mailto://127.0.0.1:{server.port}?from=dq@example.com&to=payments@example.com"
    monkeypatch.setenv("DQ_NOTIFY_PAYMENTS", f"{url} nonsense://s3cr3t")
    monkeypatch.setattr(outbox, "PATIENCE", 60)  # Apprise's first import is slow on a busy machine
    caplog.set_level(logging.DEBUG)
    announce([result(check("<b>"))], tmp_path)
    assert "DQ_NOTIFY_PAYMENTS was not delivered (the service refused it or could not be reached)" in caplog.text
    assert "DQ_NOTIFY_PAYMENTS#2 was not delivered (it is not a URL that Apprise knows)" in caplog.text
    server.start()
    try:
        announce([], tmp_path)
    finally:
        server.stop()
    [(recipients, mail)] = mails
    assert recipients == ["payments@example.com"] and mail["Subject"] == "BLOCKED shop.orders: 1 check failed"
    assert mail.get_content_type() == "text/plain" and "not_null(<b>)" in mail.get_content()
    assert not slack.posts and "s3cr3t" not in caplog.text


@pytest.mark.parametrize("status", [400, 403, 500])
@pytest.mark.parametrize("through", ["slack", "apprise"])
def test_a_refused_message_blocks_no_other_and_an_invalid_one_is_given_up(
    slack, tmp_path, monkeypatch, caplog, through, status
):
    monkeypatch.setattr("python_gate.outputs.slack._RETRY.total", 0)
    monkeypatch.setattr(outbox, "PATIENCE", 60)
    if through == "apprise":
        monkeypatch.delenv("DQ_SLACK_WEBHOOK")
        monkeypatch.setenv("DQ_NOTIFY", slack.root.replace("http", "json"))
    slack.answers.append((status, {}, "invalid_payload"))
    announce([result(check(), table="first"), result(check(owner="growth"), table="second", owner="growth")], tmp_path)
    announce([], tmp_path)
    tables = [(post.get("title") or post["text"]).split()[1] for post in slack.posts]
    assert tables == (["second:"] if status == 400 else ["second:", "first:"])
    assert ("given up" in caplog.text) == (status == 400)


def test_a_channel_that_is_down_is_tried_once_a_run(slack, tmp_path):
    slack.answers.append((429, {"Retry-After": "30"}, "rate_limited"))
    announce([result(check(owner="growth"))], tmp_path)
    assert len(slack.times) == 1


@pytest.fixture
def mail(monkeypatch):
    """`refusals` has the server's answer by address, and `got` each mail's recipient and table."""
    mail = SimpleNamespace(refusals={}, got=[], port=unused_port())

    class Inbox:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address not in mail.refusals:
                envelope.rcpt_tos.append(address)
            return mail.refusals.get(address, "250 OK")

        async def handle_DATA(self, server, session, envelope):
            table = email.message_from_bytes(envelope.content)["Subject"].split()[1]
            mail.got += [f"{address.partition('@')[0]} {table}" for address in envelope.rcpt_tos]
            return "250 OK"

    monkeypatch.setattr(outbox, "PATIENCE", 60)
    monkeypatch.setattr(outbox, "PACE", 0)
    server = Controller(Inbox(), hostname="127.0.0.1", port=mail.port)
    server.start()
    yield mail
    server.stop()


@pytest.mark.parametrize("others", [",dead@example.com", "&cc=dead@example.com", "&bcc=dead@example.com"])
@pytest.mark.parametrize(("refusal", "late"), [("550 No such user", []), ("451 Later", ["dead a:", "dead b:"])])
def test_each_recipient_gets_each_page_once(mail, tmp_path, monkeypatch, others, refusal, late):
    monkeypatch.setenv("DQ_NOTIFY", f"mailto://127.0.0.1:{mail.port}?from=dq@example.com&to=live@example.com{others}")
    mail.refusals["dead@example.com"] = refusal
    for table in "ab":
        announce([result(check(), table=table)], tmp_path)
    assert "example.com" not in (tmp_path / "alerts.json").read_text()
    mail.refusals.clear()
    announce([], tmp_path)
    assert mail.got == ["live a:", "live b:", *late]


def test_removing_a_url_pages_the_others_no_second_time(mail, tmp_path, monkeypatch):
    url = f"mailto://127.0.0.1:{mail.port}?from=dq@example.com&to=live@example.com,full@example.com,gone@example.com"
    monkeypatch.setenv("DQ_NOTIFY", f"json://127.0.0.1:{unused_port()} {url}")
    mail.refusals |= {"full@example.com": "452 Full", "gone@example.com": "550 Unknown"}
    announce([result(check(), table="a")], tmp_path)
    mail.refusals.clear()
    monkeypatch.setenv("DQ_NOTIFY", url)
    announce([], tmp_path)
    assert mail.got == ["live a:", "full a:"]


def test_a_new_page_goes_before_those_that_one_recipient_lacks(mail, tmp_path, monkeypatch):
    url = f"mailto://127.0.0.1:{mail.port}?from=dq@example.com&to=live@example.com,slow@example.com"
    monkeypatch.setenv("DQ_NOTIFY", url)
    mail.refusals["slow@example.com"] = "451 Later"
    announce([result(check(), table="a")], tmp_path)
    mail.refusals.clear()
    announce([result(check(), table="b")], tmp_path)
    assert mail.got[-1] == "slow a:"


@pytest.mark.parametrize(
    "url",
    [
        "pagerduty://key@token",
        "PagerDuty://key@token",
        "opsgenie://key",
        "jira://key",
        "victorops://route@key",
        "https://alert.victorops.com/integrations/generic/20131114/alert/key/route",
        "signl4://secret",
        "spike://" + "a" * 32,
    ],
)
def test_a_pager_gets_pages_only(slack, monkeypatch, url):
    """Nothing is sent: this only asks where a message would go."""
    monkeypatch.setenv("DQ_NOTIFY_PAYMENTS", url)
    assert channels.of_owner("payments", "page") == ["DQ_NOTIFY_PAYMENTS"]
    assert channels.of_owner("payments", "recovery") == channels.of_owner("payments", "digest") == ["DQ_SLACK_WEBHOOK"]


def test_every_pager_is_a_module_of_apprise():
    import apprise.plugins

    from python_gate.outputs.services import PAGERS

    assert PAGERS.issubset(module.name for module in pkgutil.iter_modules(apprise.plugins.__path__))
