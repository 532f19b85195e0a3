"""A user's folder, in which the real Snakemake is run."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.files import write_texts

ROOT = Path(__file__).parents[2]
SNAKEMAKE = Path(sys.executable).with_name("snakemake")
WORKFLOW_PARTS = ("rules", "scripts", "envs", "config", "profiles", "examples")

SENTENCES = [
    "The ferry leaves the harbour at seven every morning.",
    "A quiet engineer checked each weld on the bridge twice.",
    "Rain fell all night, and the river rose above the path.",
    "She planted beans along the fence before the frost came.",
]


@dataclass
class Run:
    status: int
    output: str
    ran: set[str]
    summary: dict | None

    @property
    def checks(self):
        return {check["id"]: check for check in self.summary["checks"]}

    @property
    def verdicts(self):
        return {id: check["status"] for id, check in self.checks.items()}


class Project:
    def __init__(self, folder, snakefile=ROOT / "Snakefile", config=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.snakefile = snakefile
        self.config = config
        self.env = dict(os.environ)
        self.launcher = []
        self.snakemake = None

    def __truediv__(self, path):
        return self.folder / path

    def write_rows(self, path, texts=SENTENCES):
        write_texts(self / path, texts)

    def own_workflow(self):
        """Use a copy of the workflow, whose code a test may edit."""
        copy = self.folder.parent / "workflow"
        for part in WORKFLOW_PARTS:
            shutil.copytree(ROOT / part, copy / part)
        self.snakefile = shutil.copy(ROOT / "Snakefile", copy)
        return copy

    def start(self, *flags, target="results/summary.json"):
        snakemake = self.snakemake or [SNAKEMAKE, target, "-s", self.snakefile]
        command = [*self.launcher, *snakemake, "--cores", "2", *flags]
        if self.config is not None:
            (self / "my.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))
            command += ["--configfile", "my.yaml"]
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *flags, **options):
        before = self.records()
        return self.finish(self.start(*flags, **options), before)

    def finish(self, process, before=frozenset(), seconds=2400):
        try:
            output = process.communicate(timeout=seconds)[0]
        finally:
            kill(process)
        print(output)
        ran = {folder for folder, _ in self.records() - before}
        return Run(process.returncode, output, ran, self.summary())

    def summary(self):
        path = self / "results/summary.json"
        return json.loads(path.read_text()) if path.exists() else None

    def record(self, folder):
        return json.loads((self / "results" / folder / "step.json").read_text())

    def records(self):
        results = self / "results"
        return {
            (str(path.parent.relative_to(results)), path.stat().st_mtime_ns)
            for path in results.rglob("step.json")
        }


def kill(process):
    """End a run that `start` began, with all its jobs."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def corpus(path, **settings):
    return {"path": path, "text_field": "text", "model": None, "min_coherence": 0.3, **settings}


def edit_in_secret(path, old, new):
    """Change a file's bytes, and keep its size and mtime."""
    before, content = path.stat(), path.read_bytes()
    assert len(old) == len(new) and old in content
    path.write_bytes(content.replace(old, new, 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
