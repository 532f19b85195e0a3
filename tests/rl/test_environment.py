from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipworthy.rl.calculator import calculate
from shipworthy.rl.environment import Orders, environment_reward, last_number_is


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2+3*4", 14),
        ("(2 + 3) * 4", 20),
        ("8/2/2", 2),
        ("1-2-3", -4),
        ("-3*-2", 6),
        ("0.1+0.2", 0.3),
    ],
)
def test_the_calculator_is_exact(expression, value):
    assert repr(calculate(expression)) == repr(value)


@given(st.integers(-999, 999), st.integers(-999, 999), st.integers(1, 999))
def test_it_agrees_with_fractions(a, b, c):
    assert calculate(f"{a} - {b} / {c} * ({a} + {c})") == float(a - Fraction(b, c) * (a + c))


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "9**9**9",
        "1/0",
        "(1",
        "1)",
        "2 3",
        "1e999",
        "abs(1)",
        "٣",
        "(" * 200,
        "1" * 201,
        7,
        None,
    ],
)
def test_it_refuses_all_else(expression):
    with pytest.raises(ValueError, match=r"xpression|zero"):
        calculate(expression)


LOOKUP, PRODUCT = ("lookup", {"order_id": "7"}), ("calculator", {"expression": "3*4"})
WRONG_ORDER, UNKNOWN = ("lookup", {"order_id": "8"}), ("search", {})


@pytest.mark.parametrize(
    ("calls", "answer", "reward"),
    [
        ([LOOKUP, PRODUCT], "12", 1.0),
        ([LOOKUP, PRODUCT], "13", 0.4),
        ([LOOKUP], "12", 0.15),
        ([PRODUCT, LOOKUP], "12", 0.15),
        ([WRONG_ORDER, UNKNOWN, LOOKUP, PRODUCT], " 12.0\n", 0.9),
        ([LOOKUP, ("calculator", {"a": 3})], "12", 0.1),
        ([UNKNOWN], "12", 0.0),
    ],
)
def test_the_shaped_reward(calls, answer, reward):
    environment, messages = Orders(), []
    environment.reset(order_id="7", private_facts={"quantity": 3, "unit_price": 4})
    for name, arguments in calls:
        call = {"function": {"name": name, "arguments": arguments}}
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool"}]
    messages.append({"role": "assistant", "content": answer})
    assert environment_reward([messages], [environment]) == [pytest.approx(reward, abs=1e-12)]


@pytest.mark.parametrize(
    ("response", "answer", "right"),
    [
        ("2 and 3 make 5.", 5, True),
        ("$1,200.00", "1200", True),
        ("-5", 5, False),
        ("none", 0, False),
    ],
)
def test_retention_is_graded_by_the_last_number(response, answer, right):
    assert last_number_is(response, answer) is right
