"""A statement as a page that stands alone, for someone who has read no docs."""

from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sayso.audit.notes import Checkpoint, Note
from sayso.policy import clock
from sayso.presentation import display, statements, sweeps, vocabulary
from sayso.statements import remarks
from sayso.values import moments
from sayso.values.text.sentences import label
from sayso.wire.statements import Figures


def _visible(value: object) -> object:
    """Whoever wrote it, no text can hide or reorder what is printed around it."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return display.visible(str(value)) if is_text else value


_TEMPLATES = Environment(
    loader=PackageLoader("sayso.statements"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"label": label, "money": remarks.money, "vocabulary": vocabulary}
_TEMPLATES.globals |= {"words": statements, "headlines": sweeps.HEADLINES}


def style(reference: str) -> Markup:
    """It has the reference, because only a style sheet can put that at the foot of each page."""
    return Markup(_TEMPLATES.get_template("statement.css").render(reference=reference))


def main_part(figures: Figures, reference: str) -> Markup:
    note = Note.parse(figures.checkpoint)
    text = _TEMPLATES.get_template("statement.html").render(
        it=figures,
        reference=reference,
        head=Checkpoint.parse(note.text),
        key=note.signatures[0][0],
        when=partial(moments.when, zone=clock.zone(figures.timezone)),
    )
    return Markup(text)


def page(figures: Figures, reference: str) -> str:
    parts = {"style": style(reference), "main": main_part(figures, reference)}
    return _TEMPLATES.get_template("page.html").render(it=figures, **parts) + "\n"
