"""What a function in `extra=` may return."""

import pytest
from projects import make_project, table

from python_gate import ContractError, Gate

ROWS = [{"id": 1, "n": -1}, {"id": 2, "n": 5}, {"id": 3, "n": 5}]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    items = table("items", {"card": {"config": {"meta": {"dq": {"sensitive": True, "optional": True}}}}})
    return Gate(make_project(tmp_path_factory.mktemp("functions"), [items], package=False))


@pytest.mark.parametrize(
    "function",
    [
        lambda frame: frame.set_index("id")["n"] < 0,
        lambda frame: frame.set_axis([1, 2, 3])["n"] < 0,
        lambda frame: frame[frame["n"] > 0]["id"] > 2,
        lambda frame: None,
    ],
)
def test_an_answer_that_does_not_fit_the_rows_blames_none_and_says_why(gate, function):
    [check] = [check for check in gate.check("s.items", ROWS, extra=[function]).checks if check.status != "pass"]
    assert (check.status, check.failing_rows) == ("error", 0)
    assert "with the frame's own index" in check.message


def test_one_function_needs_no_list(gate):
    result = gate.check("s.items", ROWS, extra=lambda frame: frame["n"] < 0)
    assert [check.failing_rows for check in result.checks if check.status == "fail"] == [1]


def test_what_is_no_function_is_refused(gate):
    with pytest.raises(ContractError, match="list of functions"):
        gate.check("s.items", ROWS, extra=[True])
