"""From a config to every step of a release."""

from collections.abc import Callable

from shipworthy.core.graph import complete
from shipworthy.core.steps import Step
from shipworthy.coreml import plan as coreml
from shipworthy.corpus import plan as corpus
from shipworthy.dataset import plan as dataset
from shipworthy.release import plan as release
from shipworthy.rl import plan as rl
from shipworthy.tokenizer import plan as tokenizer
from shipworthy.workflow.config import Config

EXAMPLES = (
    *coreml.EXAMPLES,
    *tokenizer.EXAMPLES,
    *rl.EXAMPLES,
    *corpus.EXAMPLES,
    *dataset.EXAMPLES,
)


def plan_release(
    config: Config, is_made: Callable[[str], bool] = lambda path: False
) -> release.ReleasePlan:
    """Subjects are taken in the order of their names, so that the config's order does not count."""
    steps: list[Step] = []
    for name, model in sorted(config.models.items()):
        steps += coreml.plan(name, model)
    for name, pair in sorted(config.tokenizers.items()):
        steps += tokenizer.plan(name, pair)
    for name, run in sorted(config.rl_runs.items()):
        steps += rl.plan(name, run)
    for name, text in sorted(config.corpora.items()):
        steps += corpus.plan(name, text)
    for name, speech in sorted(config.datasets.items()):
        steps += dataset.plan(name, speech)
    links = dict(sorted(config.models.items()))
    return release.ReleasePlan(
        release=config.release,
        steps=complete([*steps, *release.plan(links, steps)], EXAMPLES, is_made),
        not_checked=release.undeclared(links, steps),
    )
