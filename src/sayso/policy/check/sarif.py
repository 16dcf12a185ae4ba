"""Findings as SARIF 2.1.0, which code hosts show beside the lines at fault."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import PurePath
from urllib.parse import quote

from sayso.policy.check.weaknesses import KINDS, Weakness
from sayso.values.documents import Document


def report(findings: Sequence[Weakness], folder: PurePath) -> Document:
    """`folder` is the project's, relative to the root of its repository."""
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in KINDS.items()]
    driver = {"name": "sayso check", "version": version("sayso"), "rules": rules}
    results = [_result(weakness, folder) for weakness in findings]
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def _result(weakness: Weakness, folder: PurePath) -> Document:
    file, _, line = weakness.place.partition(":")
    location = {
        "artifactLocation": {"uri": quote((folder / file).as_posix())},
        "region": {"startLine": int(line) if line.isdigit() else 1},
    }
    parts = (weakness.message, " -> ".join(weakness.path), f"Fix: {weakness.fix}")
    result: Document = {
        "ruleId": weakness.kind,
        "level": weakness.severity,
        "message": {"text": "\n".join(filter(None, parts))},
        "locations": [{"physicalLocation": location}],
    }
    if weakness.excepted_because:
        result["suppressions"] = [{"kind": "inSource", "justification": weakness.excepted_because}]
    return result
