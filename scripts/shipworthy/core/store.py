"""The records in a results folder, and the one function that says whether a step is stale."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from shipworthy.core.digests import Digests, sha256_json
from shipworthy.core.files import files_under
from shipworthy.core.layout import PACKAGE, RECORD, RESULTS, STATE, WORKFLOW
from shipworthy.core.steps import Record, Step

# Snakemake writes these into a step's folder.
BOOKKEEPING = frozenset({RECORD, "step.log", "step.tsv"})


class Store:
    """A view of `results/` at one moment: each record and each input is looked at once."""

    def __init__(self, results: Path = RESULTS, memo: Path | None = STATE / "digests") -> None:
        self.results = results
        self.digests = Digests(memo)
        self._records: dict[str, Record | None] = {}
        self._fingerprints: dict[str, str] = {}
        self._seen: dict[Path, str | None] = {}

    def record(self, folder: str) -> Record | None:
        """A step's record, or None where it is missing or damaged."""
        if folder not in self._records:
            try:
                text = (self.results / folder / RECORD).read_bytes()
                self._records[folder] = Record.model_validate_json(text)
            except (OSError, ValidationError):
                self._records[folder] = None
        return self._records[folder]

    def key(self, step: Step) -> str:
        """One digest of a step's plan, its code and its env file."""
        code = [PACKAGE / "core", PACKAGE / step.domain, WORKFLOW / "envs" / f"{step.env}.yaml"]
        if step.module.endswith(".py"):
            code.append(WORKFLOW / step.module)
        return sha256_json([step.model_dump(), [self._digest(path) for path in code]])

    def fingerprint(self, folder: str) -> str | None:
        """One digest of all that a later step can read from this one."""
        if folder not in self._fingerprints and (record := self.record(folder)):
            seen = {"cause", "result", "commits", "deliverables", "intermediates"}
            self._fingerprints[folder] = sha256_json(record.model_dump(include=seen))
        return self._fingerprints.get(folder)

    def matches(self, step: Step, patterns: Iterable[str]) -> list[Path]:
        folder = self.results / step.folder
        found = {path for pattern in patterns for path in folder.glob(pattern)}
        return sorted(path for path in found if path.name not in BOOKKEEPING)

    def outputs(self, step: Step, patterns: Iterable[str]) -> dict[str, str]:
        """The digest of each file that the patterns cover now, by path within the step's folder."""
        folder = self.results / step.folder
        files = (file for path in self.matches(step, patterns) for file in files_under(path))
        return {file.relative_to(folder).as_posix(): self.digests.file(file) for file in files}

    def staleness(self, step: Step) -> str | None:
        """Why a step's record does not describe the files as they are now, or None if it does."""
        record = self.record(step.folder)
        if record is None:
            return "it has no record"
        if record.key != self.key(step):
            return "its settings, code or env changed"
        for need in step.needs:
            if record.needs.get(need) != self.fingerprint(need):
                return f"the step {need} changed"
        try:
            for name, digest in record.inputs.items():
                if self._digest(Path(name)) != digest:
                    return f"{name} changed"
            now = self.outputs(step, step.deliverables), self.outputs(step, step.intermediates)
        except OSError as error:
            return f"{error.filename} cannot be read"
        return None if now == (record.deliverables, record.intermediates) else "an output changed"

    def _digest(self, path: Path) -> str | None:
        if path not in self._seen:
            self._seen[path] = self.digests.of(path)
        return self._seen[path]
