"""Each change of rules and of people in a period.

Only what is known to be a routine part of a call is left out. Any other entry is listed, so an
event that this module has never heard of cannot go missing from a statement.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from zoneinfo import ZoneInfo

from sayso.changes.path import THE_GATE
from sayso.kernel.lifecycle import State
from sayso.statements.log import Entry
from sayso.statements.statements_sql import Sent
from sayso.statements.writes import voters
from sayso.values import moments
from sayso.values.documents import Document
from sayso.values.text.sentences import label
from sayso.wire.statements import Change, How

MOST_CHANGES = 5_000  # that are listed

ROUTINE = frozenset(
    {state.value for state in State}
    | {"proposed", "approved", "approved_with_plan", "withdrawn", "relayed", "observed", "resent"}
    | {"redeemed", "redemption_refused", "resend_stopped", "undone", "doubted", "found_sent"}
    | {"erased", "planned", "plan_decided", "granted", "grant_refused", "grant_revoked"}
    | {"run_opened", "run_rejoined", "run_closed", "run_message_added"}
    | {"signed_in", "signed_out", "sign_in_throttled", "swept", "explained", "closed"}
)

# The names in braces are keys of the entry's detail.
_SAYS = {
    "principal_added": "{principal} was added",
    "role_granted": "{principal} was given the role {role}",
    "role_revoked": "{principal} lost the role {role}",
    "disabled": "{principal} was disabled",
    "enabled": "{principal} was enabled again",
    "confirmed": "The account {principal} was confirmed to be in the right hands",
    "invitation_allowed": "An invitation for {principal} was allowed",
    "invitation_used": "{principal} used an invitation, and joined",
    "identity_added": "{principal} was tied to an account at the sign-in provider",
    "group_roles_changed": "The roles that {principal} has through groups changed",
    "token_issued": "A token was made for {principal}",
    "token_rotated": "A token of {principal} was replaced",
    "token_revoked": "A token of {principal} was revoked",
    "password_set": "A password was set",
    "passkey_added": "A passkey was added for {principal}",
    "passkey_removed": "A passkey of {principal} was removed",
    "deputy_named": "{deputy} was named as deputy for {reviewer}",
    "deputy_revoked": "{deputy} stopped being deputy for {reviewer}",
    "policy_loaded": "Changed rules or code were loaded",
    "rules_adopted": "The first rules were adopted",
    "rules_accepted": "Changed rules were accepted",
    "build_accepted": "A version of the tool {tool} was turned on",
    "build_refused": "A version of the tool {tool} was refused",
    "halted": "Work was halted",
    "resumed": "A halt was lifted",
    "restored": "The gate's database was put back to an older copy",
    "moved": "The gate's records were moved to another database",
    "reconciled": "The review after a restore was ended",
    "audit_key_rotated": "The key that signs the log was replaced",
}
# These give nobody anything, so it is as it should be that one person makes them.
_HARMLESS = frozenset(
    {"role_revoked", "disabled", "token_revoked", "passkey_removed", "deputy_revoked"}
    | {"halted", "build_refused", "password_set", "invitation_used"}
)
_NEW_TOKENS = ("token_issued", "token_rotated")  # harmless too, if a person makes their own
_BY_THE_PROVIDER = ("identity_added", "group_roles_changed")
# Ids and digests mean nothing on paper. The entry's number leads to them in an export.
_UNSHOWN = frozenset(
    {"change", "approvers", "confirmed_by", "alone", "token", "halt", "appointment", "replaces"}
)
_MOST_LINES, _LONGEST_LINE = 200, 300  # of one change


class Changes:
    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self.listed: list[Change] = []
        self.counts: Counter[How] = Counter()  # of those that give someone something
        self.count = 0
        self._latest: Change | None = None  # a later entry may have more to say about it
        self._is_own_token = False  # of the latest change
        self._operation: tuple[Sent, Document] | None = None

    def add_operation(self, op: Sent, entry: Entry, authority: Document) -> None:
        """The claim of a change that waited as an operation. Its next entry says what it did."""
        approvers = list(voters(authority, None))
        asker = None if op.initiator == THE_GATE else op.initiator  # it noticed changed files
        self._begin(
            Change(
                index=entry.number,
                at=moments.utc(entry.at),
                event=op.tool,
                what=label(op.tool.partition(".")[2]),
                how="confirmed" if approvers else "alone" if asker else "host",
                asked_by=asker,
                confirmed_by=approvers,
                details=[],
            )
        )
        self._operation = op, authority

    def add(self, entry: Entry) -> None:
        if entry.event == "token_revoked" and entry.operation_id:
            return  # a note on a call that the token had made; the revocation has its own entry
        detail, latest = entry.detail, self._latest
        change = _change(entry, {name: _local(name, it, self._zone) for name, it in detail.items()})
        about = (entry.operation_id, detail.get("change"))
        if latest and self._operation and self._operation[0].id in about:
            said = {name: getattr(change, name) for name in ("index", "event", "what", "details")}
            self._latest, self._operation = latest.model_copy(update=said), None
            return
        is_first_sign_in = entry.event == "identity_added" and latest and latest.at == change.at
        if latest and is_first_sign_in and latest.event == "principal_added":
            self._latest = latest.model_copy(update={"how": "provider"})
        self._begin(change)
        is_for_themselves = entry.actor is not None and entry.actor == detail.get("principal")
        self._is_own_token = entry.event in _NEW_TOKENS and is_for_themselves

    def _begin(self, change: Change | None) -> None:
        if done := self._latest:
            self.count += 1
            self.counts[done.how] += done.event not in _HARMLESS and not self._is_own_token
            if len(self.listed) < MOST_CHANGES:
                self.listed.append(done)
        self._latest, self._operation, self._is_own_token = change, None, False

    def end(self) -> None:
        self._begin(None)


def _local(name: str, value: object, zone: ZoneInfo) -> object:
    """A time in an entry's detail is printed in the statement's zone, like every other."""
    with suppress(ValueError):
        if name.endswith("_at"):
            return moments.when(moments.utc(moments.seconds(value)), zone)
    return value


def _change(entry: Entry, detail: Document) -> Change:
    names = detail.get("approvers") or detail.get("confirmed_by")
    approvers = voters({"approvers": list(map(str, names))}, None) if type(names) is list else ()
    says = _SAYS.get(entry.event, "")
    try:
        what = says.format_map(detail)
    except KeyError:  # another release recorded it otherwise
        says = what = ""
    return Change(
        index=entry.number,
        at=moments.utc(entry.at),
        event=entry.event,
        what=what or label(entry.event),
        how="confirmed" if approvers else _how(entry),
        asked_by=entry.actor,
        confirmed_by=list(approvers),
        details=_details({name: it for name, it in detail.items() if f"{{{name}}}" not in says}),
    )


def _how(entry: Entry) -> How:
    if entry.actor:
        return "alone"
    if entry.event in _BY_THE_PROVIDER:
        return "provider"
    return "host" if entry.event in _SAYS else "unknown"


def _details(detail: Document) -> list[str]:
    lines = [line for name, value in detail.items() for line in _lines(name, value)]
    kept = [line[:_LONGEST_LINE] + "..." * (len(line) > _LONGEST_LINE) for line in lines]
    if len(kept) > _MOST_LINES:
        kept[_MOST_LINES:] = [f"and {len(kept) - _MOST_LINES:,} more lines, which are in the log"]
    return kept


def _lines(name: str, value: object) -> Iterator[str]:
    if name in _UNSHOWN or value in (None, "", [], {}) or str(value).startswith("sha256:"):
        return
    if (name, value) == ("purpose", "access"):  # the usual kind of token
        return
    if name == "difference" and isinstance(value, dict):
        for part, lines in value.items():
            yield f"In {part}:"
            yield from ("..." if line == "@" else str(line) for line in lines)
    elif isinstance(value, list):
        yield f"{label(name)}: {', '.join(map(str, value))}"
    else:
        yield f"{label(name)}: {value if isinstance(value, str) else json.dumps(value)}"
