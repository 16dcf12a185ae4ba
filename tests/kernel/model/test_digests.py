"""Digests of whole proposals and writes. tests/values has the canonical bytes and amounts."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from sayso.kernel.model.proposals import Content, target_name, write_digest

# Few letters, so that two draws are often equal or differ only in where a separator falls.
texts = st.text('a/:%",', max_size=3)
versions = st.none() | st.integers(0, 2) | st.sampled_from(["0", "1", "None"])
arguments = st.dictionaries(texts, texts | st.integers(0, 2) | st.none(), max_size=2)
PARTS = {
    **dict.fromkeys(("operation", "tenant", "initiator", "caller", "tool", "build"), texts),
    "target": st.none() | texts,
    "arguments": arguments,
    "currency": st.none() | texts,
    "expected_version": versions,
}
contents = st.builds(Content, **PARTS)
changes = st.one_of(st.fixed_dictionaries({name: part}) for name, part in PARTS.items())


def of_write(it):
    named = ("operation", "tenant", "tool", "target", "expected_version")
    return write_digest(**{name: getattr(it, name) for name in named}, values=it.arguments)


@given(contents, changes)
def test_two_proposals_share_a_digest_only_if_they_are_the_same(one, change):
    other = one._replace(**change)
    assert one.seal(1, None).content == one
    assert (one.seal(1, None).digest == other.seal(2, None).digest) == (one == other)


@given(contents, changes)
def test_a_write_digest_moves_with_all_that_a_receiver_sees_and_nothing_else(one, change):
    def seen(it):
        version = None if it.expected_version is None else str(it.expected_version)
        return it.operation, it.tenant, it.tool, it.target, it.arguments, version

    other = one._replace(**change)
    assert (of_write(one) == of_write(other)) == (seen(one) == seen(other))


@given(contents, st.integers(0), st.integers(1, 255))
def test_a_proposal_with_any_byte_changed_has_no_content(content, place, mask):
    proposal = content.seal(1, None)
    body = bytearray(proposal.body)
    body[place % len(body)] ^= mask
    assert replace(proposal, body=bytes(body)).content is None


@given(st.lists(st.lists(texts, min_size=1, max_size=3).map(tuple), unique=True, min_size=2))
def test_different_records_have_different_targets(identifiers):
    assert len({target_name("line", *each) for each in identifiers}) == len(identifiers)
