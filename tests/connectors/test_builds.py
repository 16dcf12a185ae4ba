"""An upgrade leaves accepted builds accepted. The JSON file is the first release's output."""

import json
from pathlib import Path

from tests.connectors.released_builds import builds


def test_an_unchanged_declaration_keeps_its_released_build():
    assert builds() == json.loads(Path(__file__).with_name("released_builds.json").read_text())
