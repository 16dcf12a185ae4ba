"""The details of an audit entry: in words where they have any, and the rest as they are stored."""

import json
import re
from typing import NamedTuple

from sayso.presentation import history
from sayso.values import moments
from sayso.values.documents import Document
from sayso.values.reasons import ADVICE
from sayso.values.text.sentences import label

_EVENTS = """
approved approved_with_plan audit_key_rotated build_accepted build_refused closed confirmed
disabled invitation_used
doubted enabled erased explained failed found_sent grant_refused grant_revoked granted
group_roles_changed halted held identity_added invitation_allowed mismatch moved observed
passkey_added passkey_removed password_set pending plan_decided planned policy_loaded
principal_added proposed ready reconciled redeemed redemption_refused refused relayed
release_submitted resend_stopped resent
resolved restored resumed role_granted role_revoked rules_accepted rules_adopted run_closed
run_message_added run_opened run_rejoined running sign_in_throttled signed_in signed_out succeeded
swept token_issued token_revoked token_rotated undone unknown unverified withdrawn
"""
EVENTS = sorted([*map(history.name_of, _EVENTS.split()), *history.DECISIONS.values()])

_LONGEST = 300
_LABELS = {
    "initiator": "for",
    "on_behalf_of": "as the deputy of",
    "principal": "about",
    "tenant": "organisation",
    "tool": "action",
    "scope": "actions",
    "tools": "actions",
    "approvers": "approved by",
    "parent": "part of",
    "rests_on": "approved with",
    "maker": "given by",
    **dict.fromkeys(("plan", "run", "grant", "halt", "code"), ""),
}
_TECHNICAL = (
    *("token", "credential", "signature", "key", "passkey", "appointment", "successor"),
    *("rules", "reader", "release", "code"),
)
_A_TIME = re.compile(r"since|until|starts|before|\w+_at")
_WRITTEN_BY_PEOPLE = ("comment", "label")
ID = re.compile(r"\b(?:op|plan|run|grant|halt)_[0-9a-f]{16,40}\b")
_ID_OR_DIGEST = re.compile(r"[0-9a-f]{16}")


class Detail(NamedTuple):
    label: str
    text: str
    is_id: bool = False


class Shown(NamedTuple):
    plain: list[Detail]
    technical: list[Detail]


def shown(detail: Document, actor: str | None) -> Shown:
    found = Shown([], [])
    for name, it in detail.items():
        if it in (None, [], {}, "") or (name, it) == ("initiator", actor):
            continue
        parts = [_as_text(each) for each in (it if isinstance(it, list) else [it])]
        text, title = _cut(", ".join(parts)), _LABELS.get(name, label(name).lower())
        if name in _WRITTEN_BY_PEOPLE:
            found.plain.append(Detail(title, text))
        elif ID.fullmatch(text):
            found.plain.append(Detail(title, text, is_id=True))
        elif isinstance(it, bool):
            found.plain.append(Detail(title, "yes" if it else "no"))
        elif isinstance(it, int | float) and _A_TIME.fullmatch(name):
            found.plain.append(Detail(title, moments.when(moments.utc(it))))
        elif name in ("tool", "tools", "scope"):
            found.plain.append(Detail(title, _cut(", ".join(map(label, parts)))))
        elif name in _TECHNICAL or isinstance(it, dict) or _ID_OR_DIGEST.search(text):
            found.technical.append(Detail(name, text))
            if name == "code" and text in ADVICE:
                found.plain.append(Detail(title, ADVICE[text].meaning))
        else:
            found.plain.append(Detail(title, text))
    return found


def _as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
