"""The developers' page and the kernel must be enough to say why any write was or was not sent."""

import re
from pathlib import Path

import sayso
from sayso.values.reasons import ADVICE

SOURCE = Path(sayso.__file__).parent
PAGE = (Path(__file__).parents[2] / "docs/development.md").read_text("utf-8")
SECTION = PAGE.partition("## Follow a write")[2].partition("## Find a package")[0]


def test_every_reason_code_has_a_row():
    first_cells = " ".join(re.findall(r"^\|([^|]*)", SECTION, re.MULTILINE))
    assert [code for code in ADVICE if f"`{code}`" not in first_cells] == []


def test_every_file_that_it_names_is_there():
    names = re.findall(r"`([\w/]+\.py)`", SECTION)
    assert names
    assert [name for name in names if not (SOURCE / name).is_file()] == []
