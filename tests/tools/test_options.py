"""One declaration of the options serves Python's decorators and the tables of sayso.toml."""

import pytest
from pydantic import BaseModel, ConfigDict, ValidationError

import sayso
from sayso.connectors import sql
from sayso.tools.options import ChangeOptions, as_settings, picked


def note(text: str): ...


def insert(tx: sql.Transaction, text: str): ...


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda it: it.write(windw="1h")(note), "note: there is no option windw.*window"),
        (lambda it: it.read(blind=True)(note), "no option blind. Its options are: target, name"),
        (lambda it: it.write(note).readback(confirm=[])(note), "no option confirm.*confirms"),
        (lambda it: it.write(note).adds(lagg="1m")(note), "no option lagg.*lag"),
        (
            lambda it: sql.Database("a.db").write(it, adds="SELECT text", blind=True)(insert),
            "insert: there is no option blind",
        ),
    ],
)
def test_an_unknown_option_is_refused_by_its_name(declare, message):
    with pytest.raises(sayso.ConfigError, match=message):
        declare(sayso.Toolset("desk", owner="service"))


@as_settings(ChangeOptions)
class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    request: str = ""


def test_a_table_takes_the_options_with_their_defaults():
    table = Table(request="POST /notes", effect=["text"], window="24h", allow={})
    assert table.model_dump(exclude_defaults=True) == {"request": "POST /notes", "effect": ["text"]}
    assert picked(ChangeOptions, table).keys() == ChangeOptions.__annotations__.keys()


@pytest.mark.parametrize("wrong", [{"window": "soon"}, {"effect": "text"}, {"outside": "yes"}])
def test_a_table_refuses_a_wrong_value_at_its_setting(wrong):
    with pytest.raises(ValidationError) as caught:
        Table(**wrong)
    assert [each["loc"] for each in caught.value.errors()] == [tuple(wrong)]
