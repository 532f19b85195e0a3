"""Run one subject's steps in this process: the workflow's own code, records and summary."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from shipworthy.cli.options import refuse, refuse_config
from shipworthy.cli.show import conclude
from shipworthy.core.direct import run_steps
from shipworthy.core.errors import CannotCheck
from shipworthy.core.graph import complete
from shipworthy.core.layout import OWN_MEMO, remove_verdict
from shipworthy.core.settings import PathRules
from shipworthy.core.store import Store
from shipworthy.coreml import plan as coreml
from shipworthy.corpus import plan as corpus
from shipworthy.dataset import plan as dataset
from shipworthy.release.plan import ReleasePlan
from shipworthy.release.summary import write_summary
from shipworthy.rl import plan as rl
from shipworthy.tokenizer import plan as tokenizer
from shipworthy.workflow.config import ConfigError, parse_config

PLANS: dict[str, Any] = {
    "models": coreml.plan,
    "tokenizers": tokenizer.plan,
    "rl_runs": rl.plan,
    "corpora": corpus.plan,
    "datasets": dataset.plan,
}


def check_one(
    section: str, name: str, values: dict[str, Any], out: Path, *, as_json: bool, verbose: bool
) -> NoReturn:
    try:
        out.mkdir(parents=True, exist_ok=True)
        remove_verdict(out)
        config = parse_config({section: {name: values}}, PathRules())
        steps = PLANS[section](name, getattr(config, section)[name])
        plan = ReleasePlan(release=name, steps=complete(steps))
    except (ConfigError, CannotCheck) as error:
        refuse_config(error)
    except OSError as error:
        refuse(f"{error.filename} cannot be used: {error.strerror}.")
    log = out / "run.log"
    if not (verbose or as_json):
        print(f"Checking {name}. The steps write to {log}.", file=sys.stderr)
    with nullcontext() if verbose else _output_to(log), redirect_stdout(sys.stderr):
        run_steps(steps, out)
    conclude(write_summary(plan, Store(out, out / OWN_MEMO)), as_json, out)


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """At the level of descriptors, as converters and tokenizers also write from native code."""
    kept = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("wb") as file:
        for descriptor in kept:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, copy in kept.items():
            os.dup2(copy, descriptor)
            os.close(copy)
