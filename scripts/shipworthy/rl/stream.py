"""One pass over a run's rollouts, with the checks that every format shares."""

from typing import Any

from shipworthy.core.findings import Finding
from shipworthy.rl.checks.advantages import check_advantages
from shipworthy.rl.checks.groups import Groups, check_groups, enrol, usual_size
from shipworthy.rl.checks.messages import check_messages
from shipworthy.rl.checks.rules import Rules
from shipworthy.rl.checks.tokens import check_tokens
from shipworthy.rl.curves import Curves, length_drift
from shipworthy.rl.notes import Notes, unchecked
from shipworthy.rl.rollout import Rollout


class Stream:
    """Keeps a few hundred bytes of each rollout, and none of its tokens or text."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.groups: Groups = {}
        self._curves = Curves()
        self._without_tokens = 0
        self._scaling: str | None = None

    def add(self, rollout: Rollout) -> list[Finding]:
        enrol(self.groups, rollout)
        self._curves.add(rollout)
        self._without_tokens += not rollout.tokens
        return [*check_messages(rollout, self.rules), *check_tokens(rollout, self.rules)]

    def finish(self) -> Notes:
        yield from check_groups(self.groups, self.rules)
        size = usual_size(self.groups, self.rules)
        self._scaling, notes = check_advantages(list(self.groups.values()), size, self.rules)
        yield from notes
        if self._without_tokens:
            why = f"{self._without_tokens} rollouts do not record their tokens."
            yield unchecked("loss masks and sampled spans", why)

    def measures(self) -> dict[str, Any]:
        """The fields of `Measurement` that come from the rollouts."""
        points, whole = self._curves.points(self.groups.values())
        metrics = {
            "steps": sum(point.step is not None for point in points),
            **whole.model_dump(exclude={"step"}),
            **self._curves.tokens,
            "length_drift": length_drift(points),
            "advantage_scaling": self._scaling,
        }
        return {
            "metrics": {name: value for name, value in metrics.items() if value is not None},
            "curve": points,
            "length_unit": self._curves.length_unit,
        }
