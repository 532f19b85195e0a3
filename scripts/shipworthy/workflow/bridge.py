"""All that the rules know of the package: each job's inputs, command line and resources."""

import math
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from shipworthy.core.files import files_under, write_atomically
from shipworthy.core.graph import maker_of, must_run
from shipworthy.core.layout import PACKAGE, RECORD, RESULTS, STATE, WORKFLOW, remove_verdict
from shipworthy.core.settings import PathRules
from shipworthy.core.store import Store
from shipworthy.workflow.config import SECTIONS, Config, ConfigError, parse_config, read_config
from shipworthy.workflow.plan import EXAMPLES, plan_release

# Rewritten at the start of each run, so that it is newer than every record.
CLOCK = STATE / "clock"


class Bridge:
    """Made once, when the Snakefile is read. A refused config ends the run here."""

    def __init__(self, workflow: Any, values: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._store = Store()
        try:
            self.plan = plan_release(self._config(values))
        except ConfigError as error:
            if not workflow.output_settings.dryrun:
                remove_verdict()
            lines = "".join(f"\n  {line}" for line in str(error).splitlines())
            print(f"The config is refused:{lines}", file=sys.stderr)
            sys.exit(2)
        if workflow.is_main_process:
            write_atomically(CLOCK, f"{time.time_ns()}\n")

    def _config(self, values: Mapping[str, Any]) -> Config:
        for file in self._workflow.overwrite_configfiles:
            read_config(Path(file))
        if not self._workflow.overwrite_configfiles and not set(values) & set(SECTIONS):
            values = {**read_config(WORKFLOW / "config" / "config.yaml"), **values}
        return parse_config(values, PathRules(lambda path: bool(maker_of(path, EXAMPLES))))

    @cached_property
    def _stale(self) -> dict[str, str]:
        return must_run(self.plan.steps, self._store) if self._workflow.is_main_process else {}

    def inputs(self, wildcards: Any) -> list[Any]:
        """The records that a step needs, and the clock, which counts only if the step is stale."""
        step = self.plan.steps[wildcards.step]
        clock = str(CLOCK) if step.folder in self._stale else ancient(str(CLOCK))
        return [*(str(RESULTS / need / RECORD) for need in step.needs), clock]

    def all_records(self, wildcards: Any) -> list[str]:
        return [*(str(RESULTS / folder / RECORD) for folder in self.plan.steps), str(CLOCK)]

    def step(self, wildcards: Any) -> str:
        return self.plan.steps[wildcards.step].model_dump_json()

    def setting(self, name: str) -> Callable[[Any], Any]:
        return lambda wildcards: self.plan.steps[wildcards.step].settings[name]

    def whole_plan(self, wildcards: Any) -> str:
        return self.plan.model_dump_json()

    def env(self, wildcards: Any) -> str:
        return str(WORKFLOW / "envs" / f"{self.plan.steps[wildcards.step].env}.yaml")

    def script(self, wildcards: Any) -> str:
        return str(WORKFLOW / self.plan.steps[wildcards.step].module)

    def python(self, wildcards: Any) -> str:
        """The start of each command: this interpreter, or with `--sdm conda` the env's own."""
        methods = self._workflow.deployment_settings.deployment_method
        conda = any(method.name == "CONDA" for method in methods)
        interpreter = "python -s" if conda else shlex.quote(sys.executable)
        return f"PYTHONPATH={shlex.quote(str(PACKAGE.parent))} {interpreter} -P"

    def memory(self, base_mb: int, per_input_mb: float = 0) -> Callable[[Any, int], int]:
        """A request that follows the size of the step's inputs, and grows on a retry."""
        return self._request(base_mb, per_input_mb)

    def minutes(self, base: int, per_input_gb: float = 0) -> Callable[[Any, int], int]:
        return self._request(base, per_input_gb / 1024)

    def _request(self, base: int, per_input_mb: float) -> Callable[[Any, int], int]:
        def request(wildcards: Any, attempt: int) -> int:
            size = self._input_mb(wildcards.step) if per_input_mb else 0
            return math.ceil(base + per_input_mb * size) * attempt

        return request

    def _input_mb(self, folder: str) -> float:
        step = self.plan.steps[folder]
        return sum(_size_mb(Path(source.name)) for source in step.sources)

    def start(self) -> None:
        remove_verdict()

    def finish(self) -> None:
        """Print the verdict, and exit with an error unless it is a pass."""
        from shipworthy.release.verdict import announce

        if (RESULTS / "summary.json").exists() and not announce(RESULTS):
            sys.exit(1)

    def finish_after_crash(self) -> None:
        """Write the summary that Snakemake gave up on. Unfinished steps are errors in it."""
        command = [sys.executable, "-m", "shipworthy.release.summary"]
        subprocess.run(command, input=self.plan.model_dump_json(), text=True, check=False)
        self.finish()


@cache
def _size_mb(path: Path) -> float:
    return sum(file.stat().st_size for file in files_under(path)) / 2**20
