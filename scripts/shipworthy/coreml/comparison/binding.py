"""Match a package's own inputs and outputs with the checkpoint's, and list the shapes to try."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from shipworthy.core.errors import CannotCheck
from shipworthy.core.findings import NotChecked
from shipworthy.coreml.cases import Array, Arrays
from shipworthy.coreml.executor import Feature
from shipworthy.coreml.settings import TaskName
from shipworthy.coreml.tasks.task import Layout, Shapes

LARGEST_AXIS = 1024
"""A range is tried up to this size, or up to its default if that is larger."""
LARGEST_BATCH = 4

# What a name stands for, by the first pattern that it matches in lower case.
_TEXT_INPUTS = {
    "decide_map": r"decide",
    "option_map": r"option",
    "attention_mask": r"mask",
    "token_type_ids": r"type|segment",
    "position_ids": r"^pos",
    "input_ids": r"ids?$|tokens?$|^input$|^x$",
}
_TEXT_OUTPUTS = {"logits": r"logit", "probabilities": r"prob", "embedding": r"embed"}


class Binding:
    """`inputs` and `outputs` hold the package's features under the checkpoint's names."""

    def __init__(
        self,
        features: tuple[Sequence[Feature], Sequence[Feature]],
        task: TaskName,
        inputs: Sequence[str],
        outputs: Sequence[str],
        names: Mapping[str, str] | None = None,
    ) -> None:
        self._text = task != "custom"
        self.not_checked: list[NotChecked] = []
        names = names or {}
        if self._text:
            outputs = ["embedding"] if task == "embedding" else ["logits", "probabilities"]
            known = [*inputs, "token_type_ids", "position_ids"]
            self.inputs = _by_meaning(features[0], known, names, _TEXT_INPUTS, "input_ids")
            self.outputs = _by_meaning(features[1], outputs, names, _TEXT_OUTPUTS, outputs[0])
            missing = set(inputs) - set(self.inputs) - {"attention_mask"}
        else:
            self.inputs = _by_name_or_place(features[0], inputs, names)
            self.outputs = _by_name_or_place(features[1], outputs, names)
            missing = set(inputs) - set(self.inputs)
        if missing or len(self.inputs) < len(features[0]):
            raise _mismatch("takes", features[0], inputs)
        if not self.outputs or (not self._text and len(self.outputs) < len(outputs)):
            raise _mismatch("gives", features[1], outputs)
        for feature in features[1]:
            if feature not in self.outputs.values():
                why = "the checkpoint has no output to compare it with"
                self.not_checked.append(NotChecked(what=f"the output {feature.name}", why=why))
        if self._text:
            self._require_rows()

    def _require_rows(self) -> None:
        for name, feature in self.inputs.items():
            if len(feature.shape) != (rank := 3 if name.endswith("_map") else 2):
                raise CannotCheck(
                    f"The package's input {feature.name} has shape {feature.describe_shapes()}, "
                    f"but {name} has {rank} axes, with the batch first and the length last."
                )

    def feed(self, inputs: Arrays) -> Arrays:
        """A case's inputs under the package's names."""
        arrays = dict(inputs)
        if self._text:
            ids = arrays["input_ids"]
            arrays["token_type_ids"] = np.zeros_like(ids)
            arrays["position_ids"] = np.indices(ids.shape, np.int32)[1]
        return {f.name: np.atleast_1d(arrays[name]) for name, f in self.inputs.items()}

    def read(self, outputs: Mapping[str, Array]) -> Arrays:
        """A package's outputs under the checkpoint's names."""
        return {name: np.asarray(outputs[f.name]) for name, f in self.outputs.items()}

    def layout(self, longest: int | None = None) -> Layout:
        """Every enumerated shape; of a range, the default, the least, a middle one and the most."""
        choices = {name: self._shapes(feature, longest) for name, feature in self.inputs.items()}
        shapes: list[Shapes] = []
        for place in range(max(map(len, choices.values()))):
            each = {name: own[min(place, len(own) - 1)] for name, own in choices.items()}
            if self._text:
                each = _following_ids(each)
            if each not in shapes:
                shapes.append(each)
        ranges = {
            name: tuple((low, high or np.iinfo(np.int32).max) for low, high in feature.ranges)
            for name, feature in self.inputs.items()
            if feature.ranges
        }
        unmasked = self._text and "attention_mask" not in self.inputs and "input_ids" in ranges
        exact = unmasked and len({each["input_ids"][1] for each in shapes}) > 1
        return Layout(shapes, masked=not exact, ranges=ranges)

    def _shapes(self, feature: Feature, longest: int | None) -> list[tuple[int, ...]]:
        if not feature.ranges:
            return [feature.shape, *feature.enumerated_shapes]
        least, most = [], []
        for axis, (low, high) in enumerate(feature.ranges):
            cap = LARGEST_AXIS
            if self._text:
                cap = LARGEST_BATCH if axis == 0 else min(cap, longest or cap)
            cap = max(cap, feature.shape[axis], low)
            if high is None or high > cap:
                what = f"sizes over {cap} on axis {axis} of {feature.name}"
                self.not_checked.append(NotChecked(what=what, why="a range is tried up to there"))
            least.append(max(low, 1))
            most.append(min(high or cap, cap))
        middle = [(low + high) // 2 for low, high in zip(least, most, strict=True)]
        return [feature.shape, tuple(least), tuple(middle), tuple(most)]


def _following_ids(shapes: Shapes) -> Shapes:
    batch, length = shapes["input_ids"]
    return {name: (batch, *shape[1:-1], length) for name, shape in shapes.items()}


def _named(
    features: Sequence[Feature], wanted: Sequence[str], names: Mapping[str, str]
) -> dict[str, Feature]:
    by_name = {feature.name: feature for feature in features}
    found = {name: by_name[names[name]] for name in wanted if names.get(name) in by_name}
    free = {name: feature for name, feature in by_name.items() if feature not in found.values()}
    return {name: free[name] for name in wanted if name in free} | found


def _by_meaning(
    features: Sequence[Feature],
    wanted: Sequence[str],
    names: Mapping[str, str],
    patterns: Mapping[str, str],
    main: str,
) -> dict[str, Feature]:
    found = _named(features, wanted, names)
    for feature in features:
        meanings = (name for name, p in patterns.items() if re.search(p, feature.name.lower()))
        if feature not in found.values() and (meaning := next(meanings, "")) in wanted:
            found.setdefault(meaning, feature)
    left = [feature for feature in features if feature not in found.values()]
    # An output that is left over beside one that is known may be anything.
    if main not in found and len(left) == 1 and "probabilities" not in found:
        found[main] = left[0]
    return found


def _by_name_or_place(
    features: Sequence[Feature], wanted: Sequence[str], names: Mapping[str, str]
) -> dict[str, Feature]:
    found = _named(features, wanted, names)
    left = [feature for feature in features if feature not in found.values()]
    unmatched = [name for name in wanted if name not in found]
    return found | dict(zip(unmatched, left, strict=True)) if len(left) == len(unmatched) else found


def _mismatch(verb: str, features: Sequence[Feature], wanted: Sequence[str]) -> CannotCheck:
    return CannotCheck(
        f"The package {verb} {', '.join(feature.name for feature in features)}, but the checkpoint "
        f"{verb} {', '.join(wanted)}: check the task, or match the names with `package_names`."
    )
