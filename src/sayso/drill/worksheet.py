"""A drill's report, and the same as a page that stands alone."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import resources
from typing import Any

from jinja2 import Environment, StrictUndefined

from sayso.drill.cast import AlwaysReviewed
from sayso.drill.samples import Samples
from sayso.kernel.model.proposals import readable
from sayso.server.web.rendering import revealed
from sayso.tools.declaration import Declaration
from sayso.values import moments
from sayso.wire.drills import CASES, Case, Entry, Report
from sayso.wire.replies import Review

_LONGEST = 200  # a report must fit into a request


def report(
    tool: Declaration,
    release: str,
    samples: Samples,
    policy: AlwaysReviewed,
    review: Review | None,
    cases: list[Case],
) -> Report:
    return Report(
        format=1,
        tool=tool.name,
        build=tool.build,
        release=release,
        ran_at=datetime.now(UTC).isoformat(timespec="seconds"),
        judged_by="the samples' own count of effects" if samples.count else "the tool's readback",
        requests_counted_by="the other system"
        if samples.requests
        else "the drill, as it sent them",
        worksheet=_entries(tool, review) if review else [],
        cases=cases,
        not_tested=_not_tested(tool, samples, policy),
    )


def clipped(values: Mapping[str, Any]) -> dict[str, Any]:
    def clip(value: Any) -> Any:
        text = value if isinstance(value, str) else json.dumps(value)
        return value if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."

    return {name: clip(value) for name, value in values.items()}


def _entries(tool: Declaration, review: Review) -> list[Entry]:
    """From the honest path."""
    op, receiver = review.operation, f"the other system ({tool.guarded_by})"
    both = f"The gate, and again {receiver}." if tool.guarded_by else "The gate alone."
    hidden = tool.loader.sensitive if tool.loader else ()
    fields = review.record.fields if review.record else {}
    is_keyed = tool.guarded_by or tool.keyed_seconds
    seen = review.observations[-1] if review.observations else None
    lines: list[tuple[str, dict[str, Any], str, str, str]] = [
        (
            "The record",
            {"record": readable(op.target) or None, "organisation": op.tenant}
            | {f"record.{name}": each for name, each in fields.items() if name not in hidden},
            "It is the organisation's own, and the agent and the person it acts for may change it.",
            both if tool.loader else "The gate, for permission only: the tool has no target.",
            "An effect on another organisation's record, or for someone whose access was revoked.",
        ),
        (
            "The allowed change",
            op.arguments,
            "What is sent is what was proposed, value for value.",
            both,
            "A saved value that is not among these.",
        ),
        (
            "The exact approval",
            {"digest": op.digest}
            | {each.approver: f"approved as {each.role}" for each in review.approvals},
            "People other than those who asked approved this digest, and it has not expired."
            if all(each.role != "initiator" for each in review.approvals)
            else "The person who asked approved this digest, and it has not expired.",
            both,
            "An effect whose request has no such approval.",
        ),
        (
            "The current-state check",
            {"expected version": review.expected_version},
            "The record is still as it was when the change was approved.",
            "The gate before it sends, and the other system in the write."
            if tool.enforces_version
            else "The gate, before it sends. Nobody checks in the write."
            if tool.loader
            else "Nobody: the tool has no target.",
            "An effect on a record that had changed.",
        ),
        (
            "The operation id",
            {"id": op.id},
            "One request has at most one effect.",
            "The gate, and the other system by the id."
            if is_keyed
            else "The gate, by sending once.",
            "Two effects for one request.",
        ),
        (
            "The other system's confirmation",
            {"state": op.state.value}
            | ({"read by": seen.reader, "found": seen.verdict} if seen else {})
            | {f"saved.{k}": v for each in op.evidence or () for k, v in each["values"].items()},
            "Success is reported only once the other system shows the effect.",
            "The gate, through the readback." if tool.readback else "Nobody: there is no readback.",
            "A success with no saved effect, or a refusal with one.",
        ),
    ]
    return [
        Entry(name=name, value=clipped(value), check=check, responsible=who, breach=breach)
        for name, value, check, who, breach in lines
    ]


def _not_tested(tool: Declaration, samples: Samples, policy: AlwaysReviewed) -> list[str]:
    """Beyond the cases that were not run."""
    gaps = {
        f"Running alone. Policy lets the sample call run without review ({_names(policy.waivers)});"
        " the drill put it to a person.": policy.waivers,
        f"Rolling limits, set aside ({_names(policy.set_aside)}).": policy.set_aside,
        "The readback's own truthfulness: the samples have no `count`, so it also judged the"
        " cases.": not samples.count,
        "Retries inside the tool: the samples have no `requests`.": not samples.requests,
        "A change of authority between the redemption and the commit.": tool.guarded_by,
        "Whether the other system keeps an id as long as the tool says.": tool.keyed_seconds,
        "Other routes into the other system. The drill used only the tool's own.": True,
        "Policy for other arguments and records, runs and grants, and who holds which role.": True,
        "Production's own receiver, credentials and network, and a crash of either service.": True,
    }
    return [text for text, applies in gaps.items() if applies]


def _names(names: Any) -> str:
    return ", ".join(sorted(names))[:1000]


def page(of: Report) -> str:
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters |= {"revealed": revealed, "plain": _plain}
    template = (resources.files("sayso.drill") / "worksheet.html").read_text(encoding="utf-8")
    ran_at = moments.when(datetime.fromisoformat(of.ran_at))
    return pages.from_string(template).render(report=of, plans=CASES, ran_at=ran_at)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
