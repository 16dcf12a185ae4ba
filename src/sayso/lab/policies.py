"""Each policy that the lab tries, as the files of a project. The engine does all the deciding."""

import re
from importlib import resources

Files = dict[str, str]

_SETTINGS = """\
environment = "development"
tenant = "shop"

[review]
reviewers = "finance"

[tools.lookup_order]
callers = ["support"]
"""
_WRITE = """
[tools.{tool}]
callers = ["support"]
verifier = "verifier"
"""
_ACCESS = """\
@id("auditors-read-the-ledger")
permit (principal in Role::"auditor", action == Action::"read_ledger", resource);
"""


def of_shorthands(refund: str | None, others: str = '"never"') -> Files:
    """Each is a `review` setting, in TOML. Without one, a write waits unless a rule permits it."""
    settings = _SETTINGS
    for tool, review in (("issue_refund", refund), ("add_note", others), ("send_email", others)):
        settings += _WRITE.format(tool=tool) + (f"review = {review}\n" if review else "")
    return {"sayso.toml": settings, "access.cedar": _ACCESS}


def of_the_demo() -> Files:
    folder = resources.files("sayso.demo") / "project"
    names = ("access.cedar", "review.cedar", "sayso.toml")
    files = {name: (folder / name).read_text(encoding="utf-8") for name in names}
    # The lab's shop stands in for the demo's, which is a service of its own.
    files["sayso.toml"] = re.sub(r"(?m)^toolsets = .*\n", "", files["sayso.toml"])
    return files
