"""Every finding code, from the domains' own `codes` modules."""

import importlib

from shipworthy.core.findings import Code

MODULES = {
    "coreml": "shipworthy.coreml.codes",
    "tokenizer": "shipworthy.tokenizer.codes",
    "rl": "shipworthy.rl.codes",
    "corpus": "shipworthy.corpus.codes",
    "dataset": "shipworthy.dataset.codes",
    "release": "shipworthy.release.codes",
    "any": "shipworthy.core.findings",
}


def codes_by_domain() -> dict[str, list[Code]]:
    found = {}
    for domain, module in MODULES.items():
        values = vars(importlib.import_module(module)).values()
        found[domain] = sorted({v for v in values if isinstance(v, Code)}, key=lambda c: c.name)
    return found
