"""The gate's checks, as `--json` gives them, in the form that every racer answers in."""


def from_checks(checks):
    def faults(*tests):
        return sum(check["status"] != "pass" for check in checks if check["test"] in tests)

    named = {check["name"].removeprefix("orders__"): check["failing_rows"] for check in checks}
    whole = {"types": faults("type", "schema", "format"), "volume": faults("volume"), "freshness": faults("freshness")}
    return named | whole
