"""The check as one call, for use from Python."""

from pathlib import Path
from tempfile import TemporaryDirectory

from shipworthy.core.findings import Check
from shipworthy.tokenizer.plan import plan
from shipworthy.tokenizer.settings import TokenizerSettings


def check_tokenizer(
    settings: TokenizerSettings, *, name: str = "main", results: str | Path | None = None
) -> Check:
    """Check an export. Without a `results` folder nothing is kept, so no repair is made."""
    from shipworthy.core.direct import run_steps

    steps = plan(name, settings if results else settings.model_copy(update={"repair": False}))
    with TemporaryDirectory() as scratch:
        records = run_steps(steps, Path(results or scratch))
    check = records[steps[-1].folder].result.check
    assert check is not None
    return check
