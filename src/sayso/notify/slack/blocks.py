"""A letter as Block Kit.

Anyone's words go only into the `text` elements of a rich-text block. Mentions, links and emoji are
elements of other types there, so no text can turn into one.
"""

from sayso.kernel.lifecycle import State
from sayso.notify.letters import Bulletin, Letter
from sayso.presentation.spans import Line
from sayso.values.documents import Document

PROPOSAL, REASON = "proposal", "reason"

# What Slack allows in one section. A proposal that needs more is better read on its page.
_MOST_CHARACTERS = 3_000
_MOST_LINES = 40


def of_letter(letter: Letter, takes_decisions: bool) -> list[Document]:
    lines, review = letter.lines(_MOST_CHARACTERS), letter.sheet.review
    is_whole = lines is not None and len(lines) <= _MOST_LINES
    body = (
        [_line(line) for line in lines or ()] if is_whole else [_section(_text(letter.placeholder))]
    )
    link = {"type": "link", "url": letter.link, "text": "Open it in Sayso"}
    sections = [_section(_text(letter.title, "bold")), *body, _section(link)]
    blocks: list[Document] = [{"type": "rich_text", "block_id": PROPOSAL, "elements": sections}]
    op = review.operation
    may_decide = review.can_decide if letter.to.is_person else op.state is State.PENDING
    if takes_decisions and is_whole and letter.is_open and may_decide:
        blocks += _controls(f"{op.id} {op.digest} {letter.grounds}", review.must_sign)
        blocks += [note("To approve, open it in Sayso and use your passkey.")] * review.must_sign
    return blocks


def of_bulletin(bulletin: Bulletin) -> list[Document]:
    link = {"type": "link", "url": bulletin.link, "text": "Open it in Sayso"}
    parts = (_text(bulletin.title, "bold"), _text(bulletin.body[:_MOST_CHARACTERS]), link)
    return [{"type": "rich_text", "elements": [_section(each) for each in parts]}]


def note(text: str) -> Document:
    return {"type": "rich_text", "elements": [_section(_text(text, "bold"))]}


def _line(line: Line) -> Document:
    spans = [_text(s.text, "code" if s.is_value else None) for s in line.spans if s.text]
    warning = [_text(f"\n{line.warning}", "italic")] if line.warning else []
    return _section(_text(f"{line.label}: ", "bold"), *spans, *warning)


def _section(*elements: Document) -> Document:
    return {"type": "rich_text_section", "elements": list(elements)}


def _text(text: str, style: str | None = None) -> Document:
    return {"type": "text", "text": text, **({"style": {style: True}} if style else {})}


def _plain(text: str) -> Document:
    return {"type": "plain_text", "text": text}


def _controls(value: str, must_sign: bool) -> list[Document]:
    def button(verdict: str, style: str, consequence: str) -> Document:
        name = _plain(verdict.capitalize())
        confirm = {"title": _plain(f"{verdict.capitalize()} this?"), "text": _plain(consequence)}
        return {
            "type": "button",
            "action_id": verdict,
            "text": name,
            "style": style,
            "value": value,
            "confirm": {**confirm, "confirm": name, "deny": _plain("Go back")},
        }

    yes = button("approve", "primary", "Once it has its approvals, the change is made.")
    no = button("reject", "danger", "The change will not be made.")
    return [
        {
            "type": "input",
            "block_id": REASON,
            "optional": True,
            "label": _plain("If you reject it, tell the agent why"),
            "element": {"type": "plain_text_input", "action_id": REASON, "max_length": 1_000},
        },
        {"type": "actions", "elements": [no] if must_sign else [yes, no]},
    ]
