"""The built-in environment. TRL trains in it and the audit replays it, so it must never change.

TRL offers every public method but `reset` to the model as a tool: the others start with `_`.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from shipworthy.rl.calculator import calculate

Messages = Sequence[Mapping[str, Any]]

BUILT_IN = "shipworthy.rl.environment.Orders"


class Orders:
    """Look an order up, multiply its quantity by its unit price, and answer with the total."""

    def reset(
        self, private_facts: Mapping[str, Any], order_id: str | None = None, **task: Any
    ) -> None:
        self._order_id = order_id
        self._facts = {key: private_facts[key] for key in ("quantity", "unit_price")}
        self._total = Decimal(str(self._facts["quantity"])) * Decimal(
            str(self._facts["unit_price"])
        )

    def lookup(self, order_id: str) -> dict[str, Any]:
        """Look up an order's quantity and unit price.

        Args:
            order_id: The order's id.
        """
        if self._order_id is not None and str(order_id) != str(self._order_id):
            raise ValueError("Unknown order.")
        return dict(self._facts)

    def calculator(self, expression: str) -> int | float:
        """Work out an arithmetic expression.

        Args:
            expression: Numbers joined by + - * / and brackets.
        """
        return calculate(expression)

    def _score(self, messages: Messages) -> dict[str, Any]:
        """Success is the whole workflow: a lookup, then the calculation, then the right answer."""
        calls = [call["function"] for m in messages for call in m.get("tool_calls") or ()]
        answered = sum(message["role"] == "tool" for message in messages)
        looked_up = calculated = False
        trace = []
        for call in calls[:answered]:
            tool: Any = {"lookup": self.lookup, "calculator": self.calculator}.get(call["name"])
            try:
                result = tool(**call["arguments"]) if tool else None
            except (TypeError, ValueError):
                result = None
            trace.append({"ok": result is not None})
            looked_up |= isinstance(result, dict)
            calculated |= looked_up and self._answer_is_right(str(result))
        success = calculated and self._answer_is_right(final_answer(messages) or "")
        return {
            "lookup_success": looked_up,
            "calculation_success": calculated,
            "success": success,
            "reward": float(success),
            "trace": trace,
        }

    def _training_reward(self, score: Mapping[str, Any]) -> float:
        shaped: float = (
            0.15 * score["lookup_success"]
            + 0.25 * score["calculation_success"]
            + 0.60 * score["success"]
            - 0.05 * sum(not row["ok"] for row in score["trace"])
        )
        return min(1.0, max(0.0, shaped))

    def _answer_is_right(self, answer: str) -> bool:
        return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", answer)) and Decimal(answer) == self._total


def environment_reward(
    completions: Sequence[Messages], environments: Sequence[Any], **others: Any
) -> list[float]:
    """A TRL reward function, for any environment that has `_score` and `_training_reward`."""
    pairs = zip(environments, completions, strict=True)
    return [env._training_reward(env._score(messages)) for env, messages in pairs]


def final_answer(messages: Messages) -> str | None:
    """The text of the last message, if the assistant wrote it and called no tool in it."""
    last = messages[-1] if messages else {}
    if last.get("role") != "assistant" or last.get("tool_calls"):
        return None
    return str(last.get("content") or "").strip()


def last_number_is(response: str, answer: object) -> bool:
    """How a retention item is graded: by the last number in the response."""
    found, expected = (
        re.findall(r"(?:(?<![0-9])-)?[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?", text)
        for text in (response, str(answer))
    )
    if not (found and expected):
        return False
    return Decimal(found[-1].replace(",", "")) == Decimal(expected[-1].replace(",", ""))
