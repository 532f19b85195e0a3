"""The rules, the env files, the lock file and pyproject.toml agree."""

import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from snakemake.api import SnakemakeApi
from snakemake.settings.types import OutputSettings, ResourceSettings

from tests.workflow.project import ROOT

ENVS = sorted((ROOT / "envs").glob("*.yaml"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pins(lines):
    return {canonicalize_name(n): version for n, version in (line.split("==") for line in lines)}


def env_pins(path):
    return pins(yaml.safe_load(path.read_text())["dependencies"][-1]["pip"])


LOCK = pins((ROOT / "envs/requirements.lock").read_text().split())


def test_the_lock_file_satisfies_pyproject():
    extras = PROJECT["optional-dependencies"]
    for requirement in map(Requirement, PROJECT["dependencies"] + extras["dev"] + extras["trl"]):
        assert LOCK[canonicalize_name(requirement.name)] in requirement.specifier, requirement
    (plugin,) = map(Requirement, extras["slurm"])
    assert pins((ROOT / "envs/slurm.lock").read_text().split())[plugin.name] in plugin.specifier


@pytest.mark.parametrize("env", ENVS, ids=lambda path: path.stem)
def test_an_env_pins_declared_dependencies_at_the_locked_versions(env):
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    assert yaml.safe_load(env.read_text())["channels"] == ["conda-forge"]
    assert set(env_pins(env)) <= declared
    assert env_pins(env) == {name: LOCK[name] for name in env_pins(env)}


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    with SnakemakeApi(OutputSettings(dryrun=True)) as api:
        folder = tmp_path_factory.mktemp("rules")
        yield api.workflow(
            ResourceSettings(cores=8), snakefile=ROOT / "Snakefile", workdir=folder
        )._workflow


def test_every_rule_has_an_env_a_log_threads_memory_and_runtime(workflow):
    rules = [rule for rule in workflow.rules if rule.name != "all"]
    assert len(rules) > 10
    for rule in rules:
        assert rule.conda_env and rule.log, rule.name
        assert {"_cores", "mem_mb", "runtime"} <= set(rule.resources), rule.name


def test_each_step_of_the_example_has_one_rule_with_the_planned_module_and_env(workflow):
    for folder, step in workflow.globals["steps"].plan.steps.items():
        (rule,) = (r for r in workflow.rules if r.is_producer(f"results/{folder}/step.json"))
        if not callable(rule.conda_env):
            assert Path(str(rule.conda_env)).stem == step.env, folder
        if rule.name != "make_example":
            assert f"-m {step.module} " in rule.shellcmd, folder
