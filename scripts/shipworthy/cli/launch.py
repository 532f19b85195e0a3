"""Start Snakemake on the bundled workflow."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from snakemake import cli
from snakemake.common.configfile import load_configfile

from shipworthy.cli.options import CONFIG, refuse
from shipworthy.core.errors import cause_of
from shipworthy.core.layout import RESULTS, WORKFLOW, remove_verdict
from shipworthy.workflow.config import ConfigError, read_config


def launch(flags: Sequence[str]) -> None:
    """Does not return: Snakemake exits with the verdict."""
    flags = list(_with_bundled_profiles(flags))
    given = cli.get_argument_parser().parse_args(flags)
    folder = Path(given.directory or "")
    configs = [Path(file) for file in given.configfile or [folder / CONFIG]]
    try:
        for config in configs:
            _confirm_readable(config)
    except ConfigError as error:
        # Snakemake would stop before the workflow could remove the old verdict.
        if not given.dryrun:
            remove_verdict(folder / RESULTS)
        refuse(error.refusal)
    cli.main([*_defaults(given, folder), *flags])


def _confirm_readable(config: Path) -> None:
    if config.name == CONFIG and not config.exists():
        raise ConfigError(f"There is no {config}. `shipworthy init` writes one.")
    values = read_config(config)
    if not (values and isinstance(values, dict)):
        raise ConfigError(f"{config} has no subject: add one, such as under `models:`.")
    try:
        load_configfile(config)
    except Exception as error:
        raise ConfigError(f"{config} must be YAML in UTF-8. {cause_of(error)}") from None


def _defaults(given: Namespace, folder: Path) -> Iterator[str]:
    if not given.targets:
        yield str(RESULTS / "summary.json")
    yield f"--snakefile={WORKFLOW / 'Snakefile'}"
    if not given.configfile:
        yield f"--configfile={(folder / CONFIG).absolute()}"
    if not (given.cores or given.jobs or given.profile):
        yield "--cores=all"
    # A `profiles/default` of the user's own project would replace the workflow's in silence.
    if not given.workflow_profile:
        yield f"--workflow-profile={WORKFLOW / 'profiles' / 'default'}"


def _with_bundled_profiles(flags: Sequence[str]) -> Iterator[str]:
    """A profile that Snakemake finds by itself comes before a bundled one of the same name."""
    for previous, flag in zip(["", *flags], flags, strict=False):
        name = flag.removeprefix("--profile=")
        bundled = WORKFLOW / "profiles" / name
        is_profile = previous == "--profile" or name != flag
        if is_profile and name and bundled.is_dir() and cli.get_profile_dir(name) is None:
            flag = flag.removesuffix(name) + str(bundled)
        yield flag
