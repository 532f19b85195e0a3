"""What a test asks of a check, in any domain."""


def severities(check):
    return {each.code: each.severity for each in check.findings}


def codes(check):
    return set(severities(check))


def errors(check):
    """Of a check that ran to its end. One that could not run has none either."""
    assert check.cause is None
    return {code for code, severity in severities(check).items() if severity == "error"}


def warnings(check):
    return {code for code, severity in severities(check).items() if severity == "warning"}


def finding(check, code):
    (found,) = (each for each in check.findings if each.code == code)
    return found


def unchecked(check):
    return {gap.what for gap in check.not_checked}
