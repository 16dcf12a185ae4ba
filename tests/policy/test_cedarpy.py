"""The habits of cedarpy that the gate is built round. If one changes, look at its guard."""

import json
import subprocess
import sys

import cedarpy
import pytest

ALLOW = "permit (principal, action, resource);"
SCHEMA = """
entity User;
action pay appliesTo { principal: User, resource: User, context: { count: Long } };
"""


def ask(policies, context, schema=None):
    request = {"principal": 'User::"a"', "action": 'Action::"pay"', "resource": 'User::"b"'}
    return cedarpy.is_authorized(request | {"context": json.dumps(context)}, policies, [], schema)


def test_a_validated_forbid_that_overflows_is_skipped():
    rules = ALLOW + "forbid (principal, action, resource) when { context.count * 4 > 0 };"
    assert cedarpy.validate_policies(rules, SCHEMA).validation_passed
    result = ask(rules, {"count": 2**62}, SCHEMA)
    assert result.allowed
    assert result.diagnostics.errors


def test_only_a_schema_stops_a_missing_value():
    rules = ALLOW + "forbid (principal, action, resource) when { context.count > 0 };"
    assert ask(rules, {}).allowed
    assert ask(rules, {}, SCHEMA).decision == cedarpy.Decision.NoDecision


def test_only_a_schema_stops_an_argument_from_becoming_an_entity():
    rules = "permit (principal, action, resource) when { context.count == principal };"
    context = {"count": {"__entity": {"type": "User", "id": "a"}}}
    assert ask(rules, context).allowed
    assert not ask(rules, context, SCHEMA).allowed


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("922337203685477.5807", True),
        ("922337203685477.5808", False),
        ("40", False),
        ("0.00001", False),
    ],
)
def test_a_decimal_has_a_point_four_places_and_64_bits(text, fits):
    when = f'when {{ decimal("{text}").greaterThan(decimal("0.0")) }};'
    assert ask(f"permit (principal, action, resource) {when}", {}).allowed is fits


def test_decimals_do_not_add_and_there_is_no_null():
    when = 'when { decimal("1.0") + decimal("1.0") == decimal("2.0") };'
    assert ask(f"permit (principal, action, resource) {when}", {}).diagnostics.errors
    assert ask(ALLOW, {"count": None}).decision == cedarpy.Decision.NoDecision


def test_deep_nesting_ends_the_process():
    script = (
        "import cedarpy, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "deep = '(' * 20000 + 'true' + ')' * 20000;"
        "cedarpy.policies_to_json_str('permit (principal, action, resource) when {%s};' % deep)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode < 0
