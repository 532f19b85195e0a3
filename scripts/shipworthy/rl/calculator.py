"""Exact arithmetic on text that a model wrote. Nothing is executed, and the work is bounded.

The messages end up in recorded observations, so they must never change.
"""

import re
from fractions import Fraction

# With no powers, this bounds the size of every number and the depth of the parse.
MAX_LENGTH = 200

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SYMBOL = re.compile(rf"{_NUMBER.pattern}|\S")


def calculate(expression: object) -> int | float:
    """The value of numbers joined by `+ - * /` and brackets."""
    if not isinstance(expression, str) or len(expression) > MAX_LENGTH:
        raise ValueError(f"The expression must be text of at most {MAX_LENGTH} characters.")
    symbols = _SYMBOL.findall(expression)[::-1]
    try:
        value = _sum(symbols)
    except IndexError:
        raise ValueError("Invalid expression.") from None
    except ZeroDivisionError:
        raise ValueError("Division by zero.") from None
    if symbols:
        raise ValueError("Invalid expression.")
    return int(value) if value.denominator == 1 else float(value)


def _sum(symbols: list[str]) -> Fraction:
    value = _product(symbols)
    while symbols and symbols[-1] in ("+", "-"):
        value = value + _product(symbols) if symbols.pop() == "+" else value - _product(symbols)
    return value


def _product(symbols: list[str]) -> Fraction:
    value = _factor(symbols)
    while symbols and symbols[-1] in ("*", "/"):
        value = value * _factor(symbols) if symbols.pop() == "*" else value / _factor(symbols)
    return value


def _factor(symbols: list[str]) -> Fraction:
    symbol = symbols.pop()
    if _NUMBER.fullmatch(symbol):
        return Fraction(symbol)
    if symbol in ("+", "-"):
        return _factor(symbols) * (-1 if symbol == "-" else 1)
    if symbol == "(":
        value = _sum(symbols)
        if symbols.pop() == ")":
            return value
    raise ValueError("Invalid expression.")
