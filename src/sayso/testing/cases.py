"""Internal. The cases. Each is judged by the subject's own count of effects in the source."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import pytest

from sayso.project.interception import under_a_new_id
from sayso.testing.rig import Arguments, KitGate, Rig, Subject
from sayso.tools.context import Declined, NotSent, RecordChanged
from sayso.wire.replies import Operation
from sayso.writes.sources import describe

_RACERS = 8
_ROUNDS = 3


class ConnectorKit:
    """Subclass it under a name that begins with `Test`, and give it a `subject` fixture.

    The cases follow from what the tool declares. One that does not apply is skipped.
    """

    @pytest.fixture
    def kit_gate(self, tmp_path_factory: pytest.TempPathFactory) -> Iterator[KitGate]:
        gate = KitGate(tmp_path_factory.mktemp("sayso-kit"))
        yield gate
        gate._close()

    @pytest.fixture
    def rig(self, subject: Subject, kit_gate: KitGate) -> Iterator[Rig]:
        """Internal."""
        with Rig(subject, kit_gate) as rig:
            yield rig

    def test_a_write_has_one_effect(self, rig: Rig) -> None:
        arguments = _fresh(rig)
        _ends(rig.settled(rig.call(arguments)), _good_end(rig), "a write")
        _counts(rig, arguments, 1, "one write")

    def test_an_acknowledgement_is_not_evidence(self, rig: Rig) -> None:
        _needs_readback(rig)
        operation = rig.answer(rig.claim(_fresh(rig)), None)
        if operation.state == "succeeded":
            _broken("The readback shows an effect for a write that was never sent.")

    def test_an_earlier_identical_effect_is_not_evidence(self, rig: Rig) -> None:
        _needs_readback(rig)
        if rig.tool.readback and rig.tool.readback.is_state:
            pytest.skip(f"{rig.tool.name} is read back as a state, whoever brought it about")
        arguments = _fresh(rig)
        first = rig.settled(rig.call(arguments))
        _ends(first, "succeeded", "a write")
        second = rig.answer(rig.claim(arguments, repeat_of=first.id), None)
        # A record that has the values already is reported as just that.
        if any(each.get("basis") != "unchanged" for each in second.evidence or ()):
            _broken("The readback takes another operation's effect for this one's.")

    def test_the_readback_reports_what_the_source_holds(self, rig: Rig) -> None:
        _needs_readback(rig)
        assert rig.tool.readback
        write = rig.claim(_fresh(rig))
        sent = write.attempt
        _ends(rig.settled(rig.answer(write, rig.send(sent))), "succeeded", "a write")
        other = rig.normalised(_fresh(rig), sent.currency)
        varied = [n for n in rig.tool.readback.confirms if other[n] != sent.arguments[n]]
        if not varied:
            pytest.skip("the subject's calls differ in no argument that the readback confirms")
        for name in varied:
            claimed = replace(sent, arguments={**sent.arguments, name: other[name]})
            if rig.read_back(claimed).verdict == "present":
                _broken(f"The readback confirms a value of {name} that was never sent.")

    def test_a_lost_reply_settles(self, rig: Rig) -> None:
        arguments = _fresh(rig)
        write = rig.claim(arguments)
        _acknowledged(rig.send(write.attempt))
        operation = rig.answer(write, ConnectionError())
        if rig.tool.readback:
            _ends(rig.settled(operation), "succeeded", "a write whose reply was lost")
        else:
            _ends(operation, "unknown", "a blind write whose reply was lost")
        _counts(rig, arguments, 1, "a write whose reply was lost")

    def test_a_late_write_makes_no_second_effect_and_no_false_failure(self, rig: Rig) -> None:
        _needs_readback(rig)
        arguments = _fresh(rig)
        write = rig.claim(arguments)
        operation = rig.answer(write, TimeoutError())
        if rig.tool.fence:
            operation = rig.settled(operation)
            _ends(operation, "failed", "a write that was fenced before it arrived")
        elif rig.resends:
            operation = rig.settled(operation)
        rig.send(write.attempt)
        operation = rig.settled(operation)
        if operation.state != "failed":
            _ends(operation, "succeeded", "a write that arrived late")
        expected = 0 if operation.state == "failed" else 1
        _counts(rig, arguments, expected, f"a late write that the gate calls {operation.state}")

    def test_the_same_id_has_one_effect(self, rig: Rig) -> None:
        if not (rig.tool.keyed_seconds or rig.tool.guarded_by):
            pytest.skip(f"{rig.tool.name} is not keyed")
        for _ in range(_ROUNDS):
            arguments = _fresh(rig)
            write = rig.claim(arguments)
            rig.race([write.attempt] * _RACERS)
            rig.send(write.attempt)
            _counts(rig, arguments, 1, "one id sent several times, at once and in turn")
            _ends(rig.settled(rig.answer(write, None)), _good_end(rig), "a repeated write")

    def test_a_stale_version_is_declined(self, rig: Rig) -> None:
        _needs_versions(rig)
        if rig.subject.change is None:
            _broken("The tool enforces versions, so its subject needs `change`.")
        arguments = _fresh(rig)
        write = rig.claim(arguments)
        rig.subject.change(arguments)
        error = rig.send(write.attempt)
        _counts(rig, arguments, 0, "a write at a stale version")
        if not isinstance(error, RecordChanged):
            _broken(f"A stale version must raise RecordChanged; the write {_outcome(error)}.")
        _ends(rig.settled(rig.answer(write, error)), "failed", "a write at a stale version")

    def test_one_racer_wins_a_version(self, rig: Rig) -> None:
        _needs_versions(rig)
        if rig.tool.guarded_by:
            pytest.skip("a guarded receiver takes only the one write that the gate has claimed")
        for _ in range(_ROUNDS):
            arguments = _fresh(rig)
            write = rig.claim(arguments)
            rivals = [under_a_new_id(write.attempt) for _ in range(_RACERS - 1)]
            errors = rig.race([write.attempt, *rivals])
            if (winners := errors.count(None)) != 1:
                _broken(f"{winners} of {_RACERS} writes at one version were acknowledged.")
            _counts(rig, arguments, 1, f"{_RACERS} writes at one version")
            rig.answer(write, errors[0])

    def test_a_fenced_id_never_lands(self, rig: Rig) -> None:
        _needs_fence(rig)
        arguments = _fresh(rig)
        write = rig.claim(arguments)
        for _ in range(2):  # the gate fences again after a crash
            _says(rig.fence(write.attempt), "fenced", "before the write")
        error = rig.send(write.attempt)
        _counts(rig, arguments, 0, "a write after its fence")
        if error is None:
            _broken("A write after its fence was acknowledged.")

    def test_a_fence_does_not_hide_a_write_that_landed(self, rig: Rig) -> None:
        _needs_fence(rig)
        arguments = _fresh(rig)
        write = rig.claim(arguments)
        _acknowledged(rig.send(write.attempt))
        _counts(rig, arguments, 1, "one write")
        _says(rig.fence(write.attempt), "applied", "after the write")
        operation = rig.settled(rig.answer(write, ConnectionError()))
        _ends(operation, "succeeded", "a write that landed before its fence")
        _counts(rig, arguments, 1, "a write that landed before its fence")

    def test_a_write_that_the_gate_did_not_claim_is_refused(self, rig: Rig) -> None:
        if not rig.tool.guarded_by:
            pytest.skip(f"{rig.tool.name} is not guarded")
        arguments, other = _fresh(rig), _fresh(rig)
        attempt = rig.claim(arguments).attempt
        rig.send(under_a_new_id(attempt))
        _counts(rig, arguments, 0, "a write under an invented id")
        rig.send(replace(attempt, arguments=rig.normalised(other, attempt.currency)))
        _counts(rig, other, 0, "another write under a claimed id")
        # Otherwise a receiver that refuses everything would pass.
        _acknowledged(rig.send(attempt))

    def test_a_declined_write_has_no_effect(self, rig: Rig) -> None:
        if rig.subject.declined is None:
            pytest.skip("the subject has no `declined` call")
        arguments = rig.subject.declined()
        write = rig.claim(arguments)
        error = rig.send(write.attempt)
        if not isinstance(error, Declined):
            _broken(f"A refusal must raise Declined; the write {_outcome(error)}.")
        _counts(rig, arguments, 0, "a declined write")
        _ends(rig.settled(rig.answer(write, error)), "failed", "a declined write")

    def test_an_outage_proves_nothing(self, rig: Rig) -> None:
        if rig.subject.outage is None:
            pytest.skip("the subject has no `outage`")
        arguments = _fresh(rig)
        attempt = rig.claim(arguments).attempt
        with rig.subject.outage():
            error = rig.send(attempt)
            if error is None:
                _broken("A write during an outage was acknowledged.")
            if rig.tool.readback and rig.read_back(attempt).verdict != "unreadable":
                _broken("The readback answers during an outage. It must raise.")
            if rig.tool.fence and not isinstance(rig.fence(attempt), BaseException):
                _broken("The fence returns during an outage. It must raise.")
        if isinstance(error, Declined | NotSent):
            _counts(rig, arguments, 0, f"a write that raised {type(error).__name__}")


def _broken(message: str) -> NoReturn:
    raise AssertionError(message)


def _fresh(rig: Rig) -> Arguments:
    arguments = rig.subject.arguments()
    _counts(rig, arguments, 0, "nothing but the subject's `arguments`")
    return arguments


def _counts(rig: Rig, arguments: Arguments, expected: int, cause: str) -> None:
    if (count := rig.count(arguments, expected)) != expected:
        _broken(f"The source holds the effect {count} times, not {expected}, after {cause}.")


def _ends(operation: Operation, state: str, what: str) -> None:
    if operation.state != state:
        _broken(f"The gate must call {what} {state}. It says: {operation.summary}")


def _says(answer: object, state: str, when: str) -> None:
    if isinstance(answer, BaseException):
        _broken(f"The fence {_outcome(answer)}.")
    if answer != state:
        said = repr(answer) if answer in (None, "fenced", "applied") else "something else"
        _broken(f'A fence {when} must return the receiver\'s answer, "{state}". It gave {said}.')


def _good_end(rig: Rig) -> str:
    return "succeeded" if rig.tool.readback else "unverified"


def _outcome(error: BaseException | None) -> str:
    if error is None:
        return "was acknowledged"
    return f"raised {type(error).__name__} ({describe(error)})"


def _acknowledged(error: BaseException | None) -> None:
    if error:
        raise AssertionError(f"A sound write {_outcome(error)}.") from error


def _needs_readback(rig: Rig) -> None:
    if rig.tool.readback is None:
        pytest.skip(f"{rig.tool.name} has no readback")


def _needs_versions(rig: Rig) -> None:
    if not rig.tool.enforces_version:
        pytest.skip(f"{rig.tool.name} does not enforce versions")


def _needs_fence(rig: Rig) -> None:
    if rig.tool.fence is None:
        pytest.skip(f"{rig.tool.name} has no fence")
