"""Tables as people save them give the steps of the clean one, or an error that says where."""

import datetime
from typing import Literal

import pydantic
import pytest

import sayso
from sayso.cli.steps import cells, source
from sayso.cli.steps.sheet import Sheet
from sayso.values.errors import InvalidInput

books = sayso.Toolset("books", owner="finance", currency="USD")


class Line(pydantic.BaseModel):
    text: str
    amount: sayso.Amount


@books.write(blind=True)
def pay(
    payee_id: str,
    amount: sayso.Amount,
    memo: str = "",
    due: datetime.date | None = None,
    urgent: bool = False,
    copies: int = 1,
    method: Literal["wire", "cheque"] = "wire",
): ...


@books.write(blind=True)
def bill(payee_id: str, lines: list[Line], tags: list[str] | None = None): ...


@books.write(blind=True)
def stock(product: str, kilos: float, rate: float = 1): ...


TOOLS = {name: each.arguments.schema for name, each in books._declarations.items()}
CLEAN = "payee_id,amount,memo\n007,1200.50,Rent\n012,45.00,\n"
MEANT = [
    {"payee_id": "007", "amount": "1200.5", "memo": "Rent"},
    {"payee_id": "012", "amount": "45"},
]


@pytest.fixture
def read(tmp_path):
    def steps(saved, tool="pay", *, name="run.csv", ignore=(), decimal=None, dates=None):
        file = tmp_path / name
        file.write_bytes(saved.encode() if isinstance(saved, str) else saved)
        sheet = Sheet(TOOLS, tool, ignore, cells.Notation(decimal, dates))
        return source.read(file, TOOLS, tool, sheet).steps

    return steps


def arguments(steps):
    return [each["arguments"] for each in steps]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\npayee_id;amount;memo\n007;1.200,50;Rent\n012;45;\n",
        " Payee ID , AMOUNT,Memo,,\n\n 007 , 1200.50 , Rent ,,\n,,,,\n012,45,,,\n\n\n",
        'Week 12,,\n\nmemo,payee_id,amount\nRent,="007","$1,200.50"\n,\'012,45.00 USD\n',
        "payee_id;Amount (USD);memo\n007;1\u202f200,50;Rent\n012;45,00;\nTotal;1 245,50;\n",
        CLEAN + ",1245.50,\n",
        "payee_id,amount,memo\n007,1200.50,Rent\nSubtotal,1200.50,\npayee_id,amount,memo\n012,45,\n",
        "Tool,payee_id,amount,memo\nPay,007,1200.50,Rent\npay,012,45\nTotal,,1245.50,\n",
        '[{"payee_id": "007", "amount": 1200.50, "memo": "Rent"},'
        ' {"payee_id": "012", "amount": 45.0}]',
    ],
)
def test_every_way_to_save_it_gives_the_same_steps(read, saved):
    assert arguments(read(saved)) == MEANT


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ('payee_id,amount\nA,"1,200"\n', 'row 2, column amount: "1,200" could be 1.2 or 1200'),
        ("payee_id,amount\nA,45.50\nB,1.200\n", "row 3, column amount: .* could be 1.2 or 1200"),
        ("payee_id;amount\nA;45.50\nB;12,30\n", 'row 3, column amount: .* row 2 has "45.50"'),
        ("payee_id,amount\nA,1,200.00\n", "row 2, column C: has a value and no heading"),
        ("payee_id,amount,memo\nA,5\nB,1,200.00\n", "row 3, column amount: may be 1,200.00"),
        ("payee_id,amount\nA,1.2E+03\n", "row 2, column amount: .* digits are lost"),
        ("payee_id,amount\n1.2E+11,5\n", "row 2, column payee_id: .* digits are lost"),
        ("payee_id,amount\n00412,5\n977,5\n", "row 3, column payee_id: .* leading zeros"),
        ("payee_id,amount\nA,(5.00)\n", "row 2, column amount: .* not an amount"),
        ("payee_id,amount\nA,5k\n", "row 2, column amount: .* not an amount"),
        ("payee_id,amount\nA,-5\n", "row 2, column amount: must be greater than zero"),
        ("payee_id,amount\n#N/A,5\n", "row 2, column payee_id: .* spreadsheet's error"),
        ("payee_id,amount,currency\nA,€5,USD\n", "row 2: has amounts in both"),
        (CLEAN + "Total,1300.50,\n", "row 4, column amount: .* come to 1245.50"),
        ("payee_id,amount,due\nA,5,01/02/2031\n", "column due: .*2031-02-01 or 2031-01-02"),
        ("payee_id,amount,due\nA,5,47880\n", "row 2, column due: .* not a date"),
        ("payee_id,amount,copies\nA,5,1.5\n", "row 2, column copies: .* whole number"),
        ("payee_id,ammount\nA,5\n", "row 2, column ammount: .* Did you mean 'amount'"),
        ("payee_id,amount,Amount\nA,5,6\n", "row 1: has the heading Amount twice"),
        ("A,5\npayee_id,amount\nB,6\n", "row 1: is above the headings"),
        ('payee_id,amount,memo\nA,5,"two\nlines"\nB,6,"open\nC,7,\n', "row 3: has a quotation"),
        ("tool,payee_id,amount\nbill,A,5\n", "row 2: is for bill, but --tool is pay"),
        ("A,5\nB,6\n", "has no row of headings, such as payee_id, amount"),
        ("payee_id,amount\n", "has no steps"),
        ("payee_id,amount\nCafé,5\n".encode("cp1252"), "2: is not UTF-8.*CSV UTF-8"),
    ],
)
def test_what_could_mean_two_things_is_named_and_never_guessed(read, saved, said):
    with pytest.raises(InvalidInput, match=said):
        read(saved)


def test_a_doubt_is_settled_by_the_rest_of_the_file_or_by_an_option(read):
    def amounts(saved, **options):
        return [each["amount"] for each in arguments(read(saved, **options))]

    assert amounts("payee_id;amount\nA;1,200\nB;45.50\n") == ["1200", "45.5"]
    assert amounts("payee_id;amount\nA;1.200\nB;45,50\n") == ["1200", "45.5"]
    assert amounts("payee_id;amount\nA;1,200\n", decimal="comma") == ["1.2"]
    dated = "payee_id,amount,due\nA,5,01/02/2031\n"
    assert read(dated + "B,5,31/01/2031\n")[0]["arguments"]["due"] == "2031-02-01"
    assert read(dated, dates="mdy")[0]["arguments"]["due"] == "2031-01-02"


def test_cells_are_typed_as_the_tool_declares(read):
    saved = "payee_id,amount,memo,due,urgent,copies,method,Name\n"
    saved += '7,5,"a\r\nb",3 Feb 2031,TRUE,2.0,Cheque,x'
    (given,) = arguments(read(saved, ignore=["name"]))
    assert given == {
        "payee_id": "7",
        "amount": "5",
        "memo": "a\nb",
        "due": "2031-02-03",
        "urgent": True,
        "copies": 2,
        "method": "cheque",
    }


def test_without_an_amount_a_total_must_add_up_in_some_column(read):
    rows = "product,kilos,rate\nSalt,2.5,4\nRice,1.5,6\n"
    assert len(read(rows + "Total,4,5\n", "stock")) == 2
    with pytest.raises(InvalidInput, match=r"row 4, column kilos: .* come to 4\.0"):
        read(rows + "Colgate Total,7,3\n", "stock")


def test_an_argument_beside_a_step_s_arguments_is_named(read):
    with pytest.raises(InvalidInput, match="step 1 must look like"):
        read('[{"tool": "pay", "payee_id": "7", "amount": 12.50}]', None)


def test_a_payment_that_happens_to_equal_those_above_it_is_kept(read):
    assert len(read("payee_id,amount\nA,50\nB,50\nC,100\n")) == 3


@pytest.mark.parametrize(
    "saved",
    [
        "payee_id,lines.text,lines.amount\nA,Desk,100\n,Lamp,20\nB,Ink,5\n",
        "payee_id,lines.text,lines.amount\nA,Desk,100\n,Lamp,20\nB,Ink,5\n,,125\n",
        "step,payee_id,Lines.Text,Lines.Amount\n1,A,Desk,100\n1,A,Lamp,20\n2,B,Ink,5\n",
        'payee_id;lines\nA;[{"text": "Desk", "amount": 100.0}, {"text": "Lamp", "amount": "20"}]\n'
        'B;[{"text": "Ink", "amount": 5.00}]\n',
    ],
)
def test_line_items_take_a_row_each(read, saved):
    desk, lamp = {"text": "Desk", "amount": "100"}, {"text": "Lamp", "amount": "20"}
    assert arguments(read(saved, "bill")) == [
        {"payee_id": "A", "lines": [desk, lamp]},
        {"payee_id": "B", "lines": [{"text": "Ink", "amount": "5"}]},
    ]


def test_rows_that_could_be_one_bill_or_two_are_not_guessed(read):
    with pytest.raises(InvalidInput, match="row 3: could be a step of its own"):
        read("payee_id,lines.text,lines.amount\nA,Desk,100\nA,Lamp,20\n", "bill")


def test_one_table_may_hold_several_tools(read):
    saved = (
        "tool,payee_id,amount,lines.text,lines.amount,tags\npay,A,5\nbill,B,,Ink,5,x\n,,,Pen,2,y\n"
    )
    paid, billed = read(saved, None)
    assert paid == {"tool": "pay", "arguments": {"payee_id": "A", "amount": "5"}}
    assert (len(billed["arguments"]["lines"]), billed["arguments"]["tags"]) == (2, ["x", "y"])
    with pytest.raises(InvalidInput, match="row 3: names no tool"):
        read("tool,payee_id,amount\npay,A,5\n,B,6\n", None)
