"""Complete a list of steps with those that supply their sources, and say which must run."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter

from shipworthy.core.digests import sha256_json
from shipworthy.core.layout import RESULTS
from shipworthy.core.sources import is_hub_name
from shipworthy.core.steps import Source, Step
from shipworthy.core.store import Store


def maker_of(path: str, makers: Iterable[Step]) -> Step | None:
    """The step whose folder holds this path."""
    place, results = os.path.abspath(path) + "/", os.path.abspath(RESULTS)
    return next((m for m in makers if place.startswith(f"{results}/{m.folder}/")), None)


def complete(
    steps: Iterable[Step],
    makers: Iterable[Step] = (),
    is_made: Callable[[str], bool] = lambda path: False,
) -> dict[str, Step]:
    """The steps by folder, each after all that it needs, with downloads and used makers added.

    `is_made` tells the paths that the user's own rules make, which are never Hub names.
    """
    makers = list(makers)
    done: dict[str, Step] = {}
    suppliers: dict[Source, Step | None] = {}
    waiting = deque(steps)
    while waiting:
        step = waiting.popleft()
        for source in step.sources:
            if source not in suppliers:
                supplier = maker_of(source.name, makers)
                if not (supplier or is_made(source.name)):
                    supplier = _download(source)
                suppliers[source] = supplier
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
