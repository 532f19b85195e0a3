"""The steps that join subjects, and the plan that the summary is built from."""

from collections.abc import Mapping, Sequence

from shipworthy.core.findings import NotChecked
from shipworthy.core.settings import Links
from shipworthy.core.steps import Step
from shipworthy.core.values import Model, Text


class ReleasePlan(Model):
    """Every step of a release by folder, each after all that it needs."""

    release: Text
    steps: dict[str, Step]
    not_checked: tuple[NotChecked, ...] = ()


def plan(models: Mapping[str, Links], steps: Sequence[Step]) -> list[Step]:
    return []


def undeclared(models: Mapping[str, Links], steps: Sequence[Step]) -> tuple[NotChecked, ...]:
    return ()
