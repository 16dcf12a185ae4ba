"""Each figure on the page of limits is the code's: a constant, or the last value that is taken."""

import asyncio
import io
import sqlite3
from contextlib import closing
from decimal import Decimal
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request

import sayso
from sayso.audit.notes import Unproven
from sayso.cli.remote import evidence
from sayso.connectors.sql import drivers
from sayso.identity.sign_in import passwords
from sayso.kernel.model.principals import name_of
from sayso.policy import statements
from sayso.project.files import read_text
from sayso.server.web import routing
from sayso.tools.functions import to_json
from sayso.values import amounts, durations
from tests.files.page import PAGE

CONSTANTS = {
    "A request": "values.documents MAX_BYTES MAX_VALUES MAX_DEPTH",
    "A JSON number, either sign": "values.documents MAX_EXACT_NUMBER",
    "An amount": "values.amounts LARGEST PLACES",
    "A signed token": "identity.jwts LONGEST",
    "A file that a service includes": "project.includes MOST_BYTES",
    "An OpenAPI document": "project.openapi.parsing MOST_BYTES _DEEPEST _MOST_VALUES",
    "A Cedar rule": "policy.statements MAX_DEPTH MAX_OPERATORS",
    "One request's `wait`": "wire.requests MAX_WAIT_SECONDS",
    "Sends of one write to a keyed receiver": "kernel.timing _MOST_SENDS",
    "Effects from a readback": "tools.readbacks MOST_EFFECTS",
    "Steps in a plan": "kernel.planning.plans MOST_STEPS",
    "Reads of records under way for open pages, for each tool": "node.record_checks AT_ONCE",
    "Runs under one run": "runs.opening _DEEPEST _LARGEST_FAMILY",
    "Grants in a run": "runs.granting _MOST_GRANTS",
    "A run's later messages": (
        "runs.messages MOST_MESSAGES, wire.requests LONGEST_MESSAGE, runs.messages MOST_CHARACTERS"
    ),
    "A run's memory, of each kind": "runs.runs_sql MOST_MEMORIES MOST_CHARACTERS",
    "Values traced in one argument": "values.provenance _MOST_TRACED",
    "The blank in a label's form": "values.text.texts _LONGEST_BLANK",
    "Calls under way": "node.admission CALLS",
    "Calls queued for a place": "node.admission QUEUED",
    "Time in that queue": "node.admission QUEUE_SECONDS",
    "Approved and other due work under way": "node.admission DUE_WORK",
    "Requests with a `wait`": "node.admission MOST_WAITS_OF_A_TENANT MOST_WAITS",
    "A tenant's pending, held and ready operations": "node.room MOST_UNSENT",
    "An agent's pending, held and ready operations": (
        "node.room MOST_UNSENT_OF_AN_AGENT MOST_BYTES_OF_AN_AGENT"
    ),
    "An agent's own places for each tool": "node.admission OWN_PLACES OWN_QUEUED",
    "A password": "identity.sign_in.passwords LONGEST SHORTEST",
    "Failed sign-ins": "identity.sign_in.throttle _MOST_FOR_NAME _MOST_FOR_ADDRESS _WINDOW_SECONDS",
    "An invitation's life": "identity.tokens _INVITATION_SECONDS",
    "Operations reviewed together": "queries.review.operation_page MOST_TOGETHER",
    "Fields in a form": "server.web.routing _MOST_FIELDS",
    "An editable value": "server.inbox.editing _LONGEST",
    "A search": "queries.search.terms LONGEST",
    "What one page of a search looks through": (
        "queries.stopped _MOST_OPERATIONS, queries.walks MOST_UNITS BYTES_PER_UNIT LOAD_UNITS"
    ),
    "Operations counted in review health": "queries.oversight.review_health _MOST_OPERATIONS",
    "A cell of a CSV export": "server.oversight.spreadsheet _LONGEST",
    "A proposal in a mail or a webhook": "notify.mail _MOST_CHARACTERS",
    "A proposal in Slack": "notify.slack.blocks _MOST_CHARACTERS _MOST_LINES",
    "A statement's lists": (
        "statements.changes MOST_CHANGES, statements.sources MOST_FINDINGS,"
        " statements.writes MOST_DOUBTS"
    ),
    "Items in a sweep": "sweep.run MOST_ITEMS",
    "A ticket in the lab": "lab.ladder LONGEST_TICKET",
    "An HTTP reply, or all pages of a readback": "connectors.http.endpoint MOST_REPLY_BYTES",
    "An OAuth provider's reply": "connectors.network.oauth _MOST_BYTES FETCH_SECONDS",
    "A Stripe readback": "connectors.stripe.api _MOST_PAGES _MOST_BYTES",
    "A mail server's replies": "connectors.mail.servers _MOST_SMTP_BYTES _MOST_IMAP_BYTES",
    "Copies of one mail in the sent folder": "connectors.mail.servers _MOST_COPIES",
    "An MCP server's list": "connectors.mcp.link _MOST_TOOLS _MOST_PAGES",
    "An MCP server's result": "values.documents MAX_BYTES",
    "An MCP server's message, or its line over stdio": "connectors.mcp.lines MOST_REPLY_BYTES",
    "A line of an export": "cli.remote.evidence LONGEST_LINE",
    "A receipt": "cli.remote.evidence LARGEST_RECEIPT",
}


def text(size):
    return "a" * size


def field(model, name, make=text):
    """Raises if this field of the model does not take a value of that size."""

    def check(size):
        try:
            resolve_name(f"sayso.{model}").model_validate({name: make(size)})
        except ValidationError as error:
            if any(each["loc"][:1] == (name,) for each in error.errors()):
                raise

    return check


def mail(kind, make=text):
    def check(size):
        TypeAdapter(resolve_name(f"sayso.connectors.mail:{kind}")).validate_python(make(size))

    return check


def address(size):
    return f"{text(size - 195)}@{'.'.join([text(63)] * 2)}.{text(62)}.com"


def tool_named(size):
    sayso.Toolset("a", owner="b").read(name=text(size))(lambda: None)


def rows(count):
    counted = (
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT ?) SELECT * FROM c"
    )
    with closing(sqlite3.connect(":memory:")) as connection:
        assert len(drivers._fetch(connection.execute(counted, (count,)))) == count


def names(count):
    return [f"n{number}" for number in range(count)]


PROBES = {
    "An id, label or idempotency key": [field("wire.requests:Call", "key")],
    "The name of a role, principal, tenant or limit": [lambda size: name_of(text(size))],
    "A comment, a halt's reason, or evidence": [field("wire.requests:Decision", "comment")],
    "A length of time": [lambda count: durations.seconds(f"{count}d")],
    "A page of a listing": [field("wire.requests:Paging", "limit", int)],
    "A page of an audit export": [field("wire.proofs:LinesRequest", "limit", int)],
    "Roles of a new principal": [field("wire.requests:NewPrincipal", "roles", names)],
    "Safe responses in an acceptance": [
        field("wire.requests:Acceptance", "responses", lambda n: dict.fromkeys(names(n), "Halt it"))
    ],
    "A run's request": [field("wire.requests:NewRun", "request")],
    "A run's scope": [field("wire.requests:NewRun", "scope", names)],
    "Uses of a grant": [field("wire.requests:NewGrant", "uses", int)],
    "A quorum": [field("policy.settings:ReviewSettings", "quorum", int)],
    "A tool's name": [tool_named],
    "The release's label": [field("project.settings:Settings", "release")],
    "Earlier calls in a policy test": [
        field("simulation.examples:Example", "after", lambda n: [{}] * n)
    ],
    "An HTTP readback's `max_pages`": [
        field("connectors.http.settings:Readback", "max_pages", int)
    ],
    "Rows from a SQL statement": [rows],
    "A Python tool's result": [lambda size: to_json("é" * (size - 2))],
    "A mail": [mail("_Recipient", address), mail("_Subject"), mail("_Body")],
}


def test_every_row_is_checked():
    assert sorted(PAGE) == sorted([*CONSTANTS, *PROBES, "A project file"])


def test_the_figures_are_the_constants():
    def values(where):
        for module, *constants in map(str.split, where.split(",")):
            for value in (resolve_name(f"sayso.{module}:{name}") for name in constants):
                yield from value if isinstance(value, tuple) else [value]

    in_code = {what: list(values(where)) for what, where in CONSTANTS.items()}
    assert in_code == {what: PAGE[what] for what in CONSTANTS}


@pytest.mark.parametrize("what", PROBES)
def test_the_figure_is_taken_and_one_more_is_not(what):
    for probe, most in zip(PROBES[what], PAGE[what], strict=True):
        probe(int(most))
        with pytest.raises((ValueError, sayso.ConfigError, drivers.StatementError)):
            probe(int(most) + 1)


def test_a_file(tmp_path):
    most, path = int(*PAGE["A project file"]), tmp_path / "access.cedar"
    path.write_text(text(most))
    assert len(read_text(path)) == most
    path.write_text(text(most + 1))
    with pytest.raises(sayso.ConfigError, match=r"access\.cedar: is larger"):
        read_text(path)


def test_an_amount():
    largest, _ = PAGE["An amount"]
    assert amounts.parse(str(largest)) == largest
    for past in (str(largest + Decimal("0.0001")), "0.00001"):
        with pytest.raises(ValueError, match=r"at most|decimal places"):
            amounts.parse(past)


def test_a_cedar_rule():
    levels, operators = map(int, PAGE["A Cedar rule"])
    for token, most in (("(", levels), ("!", operators)):
        assert list(statements.split(token * most + ";", "a.cedar"))
        with pytest.raises(sayso.ConfigError, match="Split this one"):
            list(statements.split(token * (most + 1) + ";", "a.cedar"))


def test_an_mcp_servers_list():
    from mcp_types import ListToolsResult

    from sayso.connectors.mcp import lenient, link

    def listed(tools, pages):
        async def list_tools(cursor):
            page = int(cursor or 1)

            async def answer(message):
                more = str(page + 1) if page < pages else None
                return {"tools": [{"name": n} for n in names(tools)], "nextCursor": more}

            asked = SimpleNamespace(method="tools/list")
            return ListToolsResult.model_validate(await lenient.middleware(asked, answer))

        return asyncio.run(link._all_tools(SimpleNamespace(list_tools=list_tools)))[0]

    tools, pages = map(int, PAGE["An MCP server's list"])
    assert (len(listed(tools, 1)), len(listed(1, pages))) == (tools, 1)
    for past in ((tools + 1, 1), (1, pages + 1)):
        with pytest.raises(sayso.NotSent):
            listed(*past)


def test_a_password():
    def check(size):
        passwords._check(("bcdefg" * size)[:size], SimpleNamespace(name="ada"))

    longest, shortest = map(int, PAGE["A password"])
    for last, past in ((longest, longest + 1), (shortest, shortest - 1)):
        check(last)
        with pytest.raises(sayso.InvalidInput, match="characters"):
            check(past)


def test_a_form():
    def read(count):
        async def receive():
            return {"type": "http.request", "body": "&".join(["a=1"] * count).encode()}

        request = Request({"type": "http", "headers": []}, receive)
        return asyncio.run(routing._form(request)).getlist("a")

    most = int(*PAGE["Fields in a form"])
    assert len(read(most)) == most
    with pytest.raises(sayso.InvalidInput):
        read(most + 1)


def test_a_receipt():
    def read(size):
        return evidence.receipt_in(b"{\n", io.BytesIO(b'"a": 1}'.ljust(size - 2)))

    most = int(*PAGE["A receipt"])
    assert read(most) == {"a": 1}
    with pytest.raises(Unproven):
        read(most + 1)
