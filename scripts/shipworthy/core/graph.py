"""Complete a list of steps with those that supply their sources, and say which must run."""

import os
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from pathlib import Path

from shipworthy.core.digests import sha256_json
from shipworthy.core.layout import RESULTS
from shipworthy.core.sources import is_hub_name
from shipworthy.core.steps import Source, Step
from shipworthy.core.store import Store


def maker_of(path: str, makers: Iterable[Step]) -> Step | None:
    """The step whose folder holds this path."""
    place = Path(os.path.abspath(path))
    holders = (m for m in makers if place.is_relative_to(os.path.abspath(RESULTS / m.folder)))
    return next(holders, None)


def complete(steps: Iterable[Step], makers: Iterable[Step] = ()) -> dict[str, Step]:
    """The steps by folder, each after all that it needs, with downloads and used makers added."""
    makers = list(makers)
    done: dict[str, Step] = {}
    suppliers: dict[Source, Step | None] = {}
    waiting = list(steps)
    while waiting:
        step = waiting.pop(0)
        for source in step.sources:
            if source not in suppliers:
                supplier = suppliers[source] = maker_of(source.name, makers) or _download(source)
                waiting += [supplier] if supplier else []
        supplied = (supplier.folder for s in step.sources if (supplier := suppliers[s]))
        needs = dict.fromkeys([*step.needs, *(f for f in supplied if f != step.folder)])
        step = step.model_copy(update={"needs": tuple(needs)})
        if done.setdefault(step.folder, step) != step:
            raise ValueError(f"Two steps share the folder {step.folder}.")
    order = TopologicalSorter({folder: step.needs for folder, step in done.items()})
    return {folder: done[folder] for folder in order.static_order()}


def _download(source: Source) -> Step | None:
    if not (source.hub and is_hub_name(source.name)):
        return None
    label = source.name.partition("@")[0].replace("/", "--")
    return Step(
        folder=f"sources/{label}-{sha256_json(source.model_dump())[:8]}",
        module="shipworthy.core.fetch",
        env="fetch",
        domain="core",
        sources=(source,),
    )


def must_run(steps: Mapping[str, Step], store: Store) -> dict[str, str]:
    """The reason of each step that is stale, could not run last time, or follows such a step."""
    reasons: dict[str, str] = {}
    for folder, step in steps.items():
        record = store.record(folder)
        if earlier := next((need for need in step.needs if need in reasons), None):
            reasons[folder] = f"it follows {earlier}"
        elif record and (record.cause or (record.result.check and record.result.check.cause)):
            reasons[folder] = "it could not run last time"
        elif reason := store.staleness(step):
            reasons[folder] = reason
    return reasons
