"""The whole config, and its refusal in words that name the key and the nearest valid spelling."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from shipworthy.core.layout import WORKFLOW
from shipworthy.core.settings import Name, PathRules, Settings, suggestion
from shipworthy.coreml.settings import ModelSettings
from shipworthy.corpus.settings import CorpusSettings
from shipworthy.dataset.settings import DatasetSettings
from shipworthy.rl.settings import RunSettings
from shipworthy.tokenizer.settings import TokenizerSettings

SECTIONS = ("models", "tokenizers", "rl_runs", "corpora", "datasets")


class ConfigError(Exception):
    """The config is refused. The message has a line for each fault."""

    @property
    def refusal(self) -> str:
        return "The config is refused:" + "".join(f"\n  {line}" for line in str(self).splitlines())


class Config(Settings):
    """What to check before a release. Each section maps a name to a subject."""

    release: str = "unnamed"
    """Free text that names the release."""
    models: dict[Name, ModelSettings] = {}
    """Checkpoints to convert to Core ML and compare."""
    tokenizers: dict[Name, TokenizerSettings] = {}
    """Exported tokenizers to verify against those used in training."""
    rl_runs: dict[Name, RunSettings] = {}
    """RL runs to audit."""
    corpora: dict[Name, CorpusSettings] = {}
    """Text to score and filter."""
    datasets: dict[Name, DatasetSettings] = {}
    """Speech datasets to validate."""

    @field_validator("release", mode="before")
    @classmethod
    def _any_scalar(cls, value: Any) -> Any:
        # YAML reads `2026-01-31` as a date.
        return value if isinstance(value, dict | list) else str(value or "unnamed")

    @field_validator(*SECTIONS, mode="before")
    @classmethod
    def _empty_section(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _subjects(self) -> Self:
        if not any(getattr(self, section) for section in SECTIONS):
            raise ValueError(f"There is no subject: add one under {', '.join(SECTIONS)}.")
        for section in SECTIONS:
            names = getattr(self, section)
            if len({name.lower() for name in names}) < len(names):
                raise ValueError(f"Names in {section} must differ in more than letter case.")
        return self

    @model_validator(mode="after")
    def _links(self) -> Self:
        for name, model in self.models.items():
            for key, targets, known in (
                ("tokenizer", [model.tokenizer], list(self.tokenizers)),
                ("trained_by", [model.trained_by], list(self.rl_runs)),
                ("trained_on", model.trained_on, [*self.corpora, *self.datasets]),
            ):
                for target in targets:
                    if target is not None and target not in known:
                        raise ValueError(
                            f"models.{name}.{key} names '{target}', which is not in this config."
                            + suggestion(target, known)
                        )
        return self


def parse_config(values: Any, paths: PathRules | None = None) -> Config:
    """Validate a config. With `paths`, the files that it names must exist."""
    try:
        return Config.model_validate(values, context=paths)
    except ValidationError as error:
        raise ConfigError("\n".join(map(_describe, error.errors()))) from None


def _describe(error: ErrorDetails) -> str:
    place = ".".join(str(part) for part in error["loc"] if part != "[key]")
    found = error["input"]
    if error["type"] == "value_error":
        text = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "missing":
        text = "This key is required."
    elif error["type"] == "string_pattern_mismatch" and "[key]" in error["loc"]:
        text = "A name starts with a letter or digit, and holds only those, '.', '_' and '-'."
    elif error["type"] in ("model_type", "dict_type"):
        text = f"Expected 'key: value' lines, found {found!r}."
    else:
        choices = re.findall(r"'([^']*)'", str(error.get("ctx", {}).get("expected", "")))
        text = f"{error['msg']}; found {found!r}.{suggestion(str(found), choices)}"
    return f"{place}: {text}" if place else text


class _UniqueKeyLoader(yaml.SafeLoader):
    """YAML keeps the last of two equal keys, which would drop a subject in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.YAMLError(
                        f"'{key.value}' is repeated on line {key.start_mark.line + 1}."
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> Mapping[str, Any]:
    """The values in a YAML or JSON file, not yet validated."""
    try:
        values: Mapping[str, Any] = yaml.load(path.read_bytes(), _UniqueKeyLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {' '.join(str(error).split())}") from None
    return values


def example_config() -> Mapping[str, Any]:
    """The bundled config. In a folder with no `examples/` of its own, it names the bundled one."""

    def anchor(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: anchor(item) for key, item in value.items()}
        if isinstance(value, str) and value.startswith("examples/") and not Path(value).exists():
            return str(WORKFLOW / value)
        return value

    values: Mapping[str, Any] = anchor(read_config(WORKFLOW / "config" / "config.yaml"))
    return values
