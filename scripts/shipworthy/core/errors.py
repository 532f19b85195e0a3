"""Why a check could not run, as one sentence."""

MAX_CAUSE_LENGTH = 600


class CannotCheck(Exception):
    """The subject cannot be checked. The message is one sentence that names the cause."""


def cause_of(error: BaseException) -> str:
    """One line that says what went wrong, whichever library raised it."""
    if isinstance(error, CannotCheck):
        text = str(error)
    else:
        first_line = next(iter(str(error).strip().splitlines()), "no detail given")
        text = f"{type(error).__name__}: {first_line}"
    text = " ".join(text.split())
    if len(text) > MAX_CAUSE_LENGTH:
        text = text[:MAX_CAUSE_LENGTH] + "…"
    return text if text.endswith((".", "?", "…")) else text + "."
