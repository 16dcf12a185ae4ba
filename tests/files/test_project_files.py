"""A project's files as editors and shells save them, and as people mistype them."""

import sys

import pytest

import sayso
from sayso.drill import samples
from sayso.project import loading, policy_tests
from tests.files.forms import FORMS

FILES = {
    "sayso.toml": """\
# R\u00e9gl\u00e9 par Zo\u00eb
release = "\u00e9t\u00e9 2031"
toolsets = ["caf\u00e9 tools.py"]

[review]
reviewers = "finance"

[tools.refund]
    callers = ["support"]
    review = { above = "100.00" }
""",
    "access.cedar": """\
// \u201cSoci\u00e9t\u00e9\u201d is blocked
@reason("Bloqu\u00e9\u00a0: \u00abnon\u00bb")
forbid (principal, action == Action::"refund", resource)
when {
    context.args.payee == "Soci\u00e9t\u00e9  Z" // two spaces
};
""",
    "review.cedar": """\
@reviewers("finance") @quorum("2")
forbid (principal, action == Action::"refund", resource)
when {
    context.args.amount.greaterThan(decimal("750.00"))
};
""",
    "caf\u00e9 tools.py": '''\
import sayso

tools = sayso.Toolset("shop", owner="payments", currency="EUR")


@tools.write(blind=True)
def refund(payee: str, amount: sayso.Amount) -> None:
    """Rembourse un client.

    D\u00e9j\u00e0 vu.
    """
    if payee:
        print("pay\u00e9", amount)
''',
    "drills.py": """\
from sayso.drill import Samples

refund = Samples(
    "refund", {"payee": "Zo\u00eb", "amount": "1.00"}
)
""",
    "policy-tests.toml": """\
[[case]]
name = "Bloqu\u00e9"
tool = "refund"
roles = ["support"]
arguments = { payee = "Soci\u00e9t\u00e9  Z", amount = 40.00 }
expect = "refused"

[[case]]
name = "Large"
tool = "refund"
roles = ["support"]
arguments = { payee = "Zo\u00eb", amount = "750.01" }
expect = "waits"
reviewers = { finance = 2 }
""",
}
SETTINGS, ACCESS, _, TOOLS, DRILLS, CASES = FILES


@pytest.fixture(autouse=True)
def _path_is_put_back(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def saved(folder, form=str.encode):
    folder.mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_bytes(form(text))
    return folder


def reading(folder):
    loaded = loading.load(folder)
    outcomes = policy_tests.run(loaded, folder / CASES)
    return {
        "policy": loaded.policy.digest,
        "build": loaded.tools["refund"].build,
        "release": loaded.settings.release,
        "cases": [(each.name, each.place, each.verdict.answer, each.misses) for each in outcomes],
        "sample": samples.declared(folder, "refund").arguments,
    }


def edited(folder, name, old, new):
    assert old in FILES[name]
    (saved(folder) / name).write_bytes(FILES[name].replace(old, new, 1).encode())
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_same_digests_and_answers(tmp_path, form):
    plain = reading(saved(tmp_path / "plain"))
    assert plain["cases"] == [
        ("Bloqu\u00e9", f"{CASES}:1", "refused", []),
        ("Large", f"{CASES}:8", "waits", []),
    ]
    assert reading(saved(tmp_path / "Zo\u00eb's 100% #1 (copy)", FORMS[form])) == plain


def test_a_rules_layout_does_not_move_the_digest_and_its_text_does(tmp_path):
    def digest(old, new):
        return loading.load(edited(tmp_path, ACCESS, old, new)).policy.digest

    assert digest("when", "when") == digest("payee == ", "payee\u00a0== // why\n\t")
    assert digest("when", "when") != digest("  Z", " Z")


def test_an_indent_that_changes_the_code_is_a_new_build(tmp_path):
    def build(indent):
        folder = edited(tmp_path, TOOLS, ", amount)\n", f", amount)\n{indent}return\n")
        return loading.load(folder).tools["refund"].build

    assert build(" " * 4) != build(" " * 8)


ABOVE, CALLERS = '"100.00"', 'callers = ["support"]'
SLIPS = [
    (SETTINGS, "release", "relaese", 2, "Did you mean 'release'?"),
    (SETTINGS, "callers", "caller", 9, "Did you mean 'callers'?"),
    (SETTINGS, "callers", "CALLERS", 9, "Did you mean 'callers'?"),
    (SETTINGS, "[tools.", "[tool.", 8, "Did you mean 'tools'?"),
    (SETTINGS, CALLERS, '[notify.mail]\nhots = "a"', 10, "Did you mean 'host'?"),
    (SETTINGS, CALLERS, "[[limits]]\nwindwo = 1", 10, "Did you mean 'window'?"),
    (SETTINGS, CALLERS, 'database = "a.db"', 9, "above the first [table]"),
    (SETTINGS, "release =", "port =", 2, "It belongs under [server]."),
    (SETTINGS, ABOVE, '"40,00"', 10, 'so perhaps "40.00".'),
    (SETTINGS, ABOVE, '"1,000"', 10, 'so perhaps "1000" or "1.000".'),
    (SETTINGS, ABOVE, "40,00", 10, "a point and no commas"),
    (SETTINGS, ABOVE, "\u201c100.00\u201d", 10, "curly quote"),
    (SETTINGS, "callers =", "callers\u00a0=", 9, "no-break space (U+00A0)"),
    (SETTINGS, '"support"', '"support\u200b"', 9, "zero width space (U+200B)"),
    (SETTINGS, "[review]", "\ufeff[review]", 5, "(U+FEFF) here. Delete it."),
    (SETTINGS, '"finance"', "finance", 6, "Put text in quotes."),
    (SETTINGS, '"finance"', "True", 6, "in lower case"),
    (SETTINGS, "reviewers =", "reviewers:", 6, "not a colon"),
    (SETTINGS, "reviewers =", "r\u00e9viewers =", 6, "accents in quotes"),
    (SETTINGS, '["support"]', '"support"', 9, "in brackets"),
    (SETTINGS, CALLERS, 'quorum = "2"', 9, "without quotes"),
    (SETTINGS, "# R", "// R", 1, "starts with #"),
    (SETTINGS, '["caf', '["C:\\shop\\caf', 3, "Write a path with /"),
    (ACCESS, '"Soci\u00e9t\u00e9  Z"', "\u201cZ\u201d", 5, "curly quote"),
    (ACCESS, "when", "when\u200b", 4, "zero width space"),
    (TOOLS, '"shop"', "\u201cshop\u201d", 3, "curly quote"),
    (TOOLS, "    if", "\u00a0   if", 12, "type a plain space"),
    (DRILLS, '"1.00"', "\u20181.00\u2019", 4, "curly quote"),
    (CASES, "40.00", "40,00", 5, "a point and no commas"),
    (CASES, "40.00", '"40,00"', 5, 'so perhaps "40.00"'),
    (CASES, "payee", "payeee", 5, "Did you mean 'payee'?"),
    (CASES, "reviewers", "reviewer", 14, "Did you mean 'reviewers'?"),
]


@pytest.mark.parametrize(("name", "old", "new", "line", "fix"), SLIPS, ids=range(len(SLIPS)))
def test_a_slip_gets_its_place_and_the_likely_fix(tmp_path, name, old, new, line, fix):
    with pytest.raises(sayso.ConfigError) as slip:
        reading(edited(tmp_path, name, old, new))
    assert str(slip.value).startswith(f"{name}:{line}: ")
    assert fix in str(slip.value)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 1), ("utf-16-le", 1), ("utf-32", 1)])
@pytest.mark.parametrize("name", [SETTINGS, ACCESS])
def test_an_encoding_without_a_mark_is_not_guessed(tmp_path, name, encoding, line):
    (saved(tmp_path) / name).write_bytes(FILES[name].encode(encoding))
    with pytest.raises(sayso.ConfigError, match=f"^{name}:{line}: .* Save it as UTF-8"):
        loading.load(tmp_path)


@pytest.mark.parametrize("name", ["access.cedar.txt", "review.cedar ", "sayso.toml.TXT"])
def test_a_file_under_nearly_its_name_is_not_passed_over(tmp_path, name):
    meant = name.lower().strip().removesuffix(".txt")
    (saved(tmp_path) / meant).rename(tmp_path / name)
    with pytest.raises(sayso.ConfigError, match=f"is not read. Rename it to {meant}"):
        loading.load(tmp_path)


def test_a_variable_from_a_crlf_file_names_the_same_database(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE", f"{tmp_path}/gate.db\r")
    assert loading.load({"database": {"env": "DATABASE"}}).database == tmp_path / "gate.db"
