"""Remove each dispatch check in turn, in a private copy, and show that a test fails.

Fails if a removal survives, or if the text that it removes is no longer there exactly once.
"""

# ruff: noqa: E501  (a guard is one line)

import argparse
import compileall
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
WIDER = [
    f"tests/{each}"
    for each in (
        "kernel",
        "plans",
        "writes",
        "approvals",
        "changes",
        "identity",
        "controls",
        "changes",
        "runs",
        "scenarios",
        "faults",
    )
]
# Loaded once, in the process from which each run is forked. None of them loads the gate.
PRELOADED = [
    *("pytest", "hypothesis.strategies", "pydantic", "cedarpy", "fastapi", "httpx2", "psycopg"),
    *("playwright.sync_api", "uvicorn", "jinja2", "joserfc.jwt", "mcp"),
]


class Guard(NamedTuple):
    file: str
    name: str
    text: str
    without: str
    likely: str  # the start of the name of a test that should notice


def guards(file: str, *rows: tuple[str, str, str, str]) -> list[Guard]:
    return [Guard(file, *row) for row in rows]


def never(name: str, condition: str, likely: str) -> tuple[str, str, str, str]:
    return name, f"if {condition}:", "if False:", likely


# fmt: off
GUARDS = [
    *guards(
        "kernel/authorize.py",
        never("halt", "halt.covers(op.tenant, op.tool, build, op.parties)", "every_halt_must_be_lifted"),
        never("build accepted", "not facts.is_accepted", "production_runs_only_what"),
        never("record of the tenant", "is_missing and op.proposal.snapshot is None", "a_call_made_in_an_outage"),
        ("a removal shows no record", "if facts.rules.is_per_record else", "if False else", "a_closed_record_answers"),
        ("a closed record reads as missing", "not all(map(facts.rules.opens_every_record, parties))", "False", "a_closed_record_answers"),
        never("access rule breaks", "answer.error", "a_rule_that_forbids_or_breaks"),
        never("access rule forbids", "answer.forbidden_because", "a_rule_that_forbids_or_breaks"),
        never("permission", "denial", "no_approval_stands_in"),
        never("tenant is served", "not facts.rules.serves(op.tenant)", "a_write_without_a_target_serves"),
        never("record readable", "reading.failure", "an_outage_holds_an_approved"),
        ("readback permitted", "if reader:", "if True:", "a_write_that_nobody_may_read"),
        never("bytes match the digest", "content is None", "no_approval_or_grant_gets_past"),
        never("record still there", "before and facts.reading.lacks_record", "an_approval_is_for_the_record"),
        ("record unchanged", "elif before and after and after", "elif False and after", "an_approval_is_for_the_record"),
        never("rejection binds", "no := duplicates.earlier_no(op, facts.twins)", "a_rejection_binds_the_effect"),
        never("review rule breaks", "review.error", "a_rule_that_forbids_or_breaks"),
        ("approval needed", "if need is None or grant or facts.reading.nothing_to_remove:", "if True:", "a_decision_is_for_the_digest"),
        ("review stays with people", "if demands else op.requirement", "if demands else None", "no_rule_waives_a_concern"),
        ("a grant answers no concern", "not (concern or shared)", "not shared", "whose_yes_counts"),
        never("target in doubt", "other.is_in_doubt", "a_doubt_holds_its_target"),
        never("target busy", "facts.neighbours", "a_reading_that_another_write"),
        never("limit refuses", "refusing_limit", "a_sum_is_exact"),
    ),
    *guards(
        "kernel/model/review.py",
        ("approval's own expiry", "min(self.expires_at, since + need.lasts(self.stage))", "since + need.lasts(self.stage)", "votes_count_as"),
        ("policy's time for an approval", "min(self.expires_at, since + need.lasts(self.stage))", "self.expires_at", "votes_count_as"),
        ("approver is a person", 'person.kind != "person" or ', "", "as_many_seats_are_filled"),
        ("approver is enabled", "person.disabled or ", "", "votes_count_as"),
        ("approver is of the tenant", " or person.tenant != self.tenant", "", "as_many_seats_are_filled"),
        ("approver has the role", "role in person.roles", "True", "votes_count_as"),
        ("approver did not ask", "person.name not in asking", "True", "votes_count_as"),
        ("authority: no deputy decides a change", "self.allows_deputies and ", "", "a_deputy_does_not_decide_a_change"),
        ("one person, one seat", "{each.name: each for each in people}.values()", "people", "as_many_seats_are_filled"),
        ("deputy did not ask", "{deputy.name, reviewer.name}.isdisjoint", "{reviewer.name}.isdisjoint", "a_deputy_decides_neither"),
        ("deputy is enabled", " and not deputy.disabled", "", "a_deputys_approval_falls_with"),
    ),
    *guards(
        "kernel/checks/votes.py",
        ("approval live", " for each in self.approvals if each.is_live(need, now)]", " for each in self.approvals]", "a_resend_needs_a_live"),
        ("stage has the turn", " if each.stage == stage else None", "", "when_an_earlier_approval_is_lost"),
        ("one say for each person", " and used.isdisjoint(each.names | voter.inviters)", "", "no_order_of_approvals"),
        ("appointment stands", "approval.is_disowned or ", "", "a_deputys_approval_falls_with"),
        ("escalation is due", " and now >= due_at", "", "the_role_that_is_escalated_to"),
        ("approval is of this digest", " and each.digest == op.digest", "", "a_new_build_voids_approvals"),
        ("approval is later than the concern", " and each.given_at > since", "", "an_approval_from_before_a_hold"),
        ("authority: token's issuer", ", *op.barred", "", "whoever_issued_the_token"),
        ("authority: caller's inviter", "people[it].inviters for", "() for", "an_inviter_cannot_approve"),
        ("authority: one inviter, one seat", "used |= each.names | voter.inviters", "used |= each.names", "accounts_of_one_inviter"),
        never("approval is signed", "approval.stage in need.signed and not approval.is_signed", "a_row_written_by_hand"),
        never("signature is later than a withdrawal", "asked_at <= max(since, approval.last_withdrawal)", "a_withdrawn_signature"),
        never("signature is as old as its approval", "approval.given_at > asked_at + CHALLENGE_SECONDS", "a_new_date"),
        ("signature is for this operation", "return is_for_it and ", "return ", "a_row_written_by_hand"),
    ),
    *guards(
        "kernel/administration/authority.py",
        ("authority: change is not stale", "if obstacle:", "if False:", "a_change_is_checked_again"),
        ("authority: change stays with people", "need = op.requirement ", "need = None ", "a_change_that_waits_is_not_made"),
    ),
    *guards(
        "kernel/administration/seconders.py",
        ("authority: gainer does not second", "person.full_name not in asking.parties", "True", "an_administrator_who_gains"),
        ("authority: asker's accounts come last", "in (True, False)", "in (False,)", "a_second_administrator_is_asked_before"),
        ("authority: asker's accounts are known", "not person.hands.isdisjoint(asking.hands)", "False", "an_administrator_whom_the_asker_made"),
        ("authority: removals count", "if _seats(asking, gone, is_strict):", "if False:", "removing_the_others_first"),
    ),
    *guards(
        "kernel/model/signatures.py",
        never("signature is the approver's", "not (said.tenant, said.person) == (key.tenant, key.person) == (tenant, person)", "a_row_written_by_hand"),
        never("signature is a yes at this gate", '(said.gate, said.verdict) != (key.gate, "approve")', "a_genuine_signature_of_something_else"),
        ("step is among those signed", "self._has_its_leaf() and ", "", "a_row_written_by_hand"),
        ("signature is genuine", " and _is_genuine(said, self.assertion, key)", "", "a_row_written_by_hand"),
        ("undo is the one shown", "call is None or shown == ShownUndo.of(call, shown.left_open)", "True", "an_undo_with_other_arguments"),
    ),
    *guards(
        "kernel/checks/asking.py",
        ("history: change after a grant", "change.began_at < grant.created_at", "True", "a_grant_from_before_the_change"),
        ("rules: each set apart", "_ask_each_set if facts.rules.sets else _ask_review", "_ask_review", "an_old_limit_does_not_borrow"),
        ("initiator is asked too", "(op.caller, *op.delegators, op.initiator)", "(op.caller, *op.delegators)", "no_approval_stands_in"),
        ("a grant is no quorum", "sum(need.seats.values()) == 1 and ", "", "whose_yes_counts"),
        ("limit asks for a person", "elif passed:", "elif False:", "past_a_limit_its_own"),
        ("plan: rules see the sum", "if op.step and op.step.sums and not review.error:", "if False:", "splitting_a_refund"),
        ("plan: limits see later steps", "if not passed and op.step and (", "if False and (", "a_limit_that_refuses_counts_the_whole"),
        never("no grant for a signature", "need.signed", "a_grant_does_not_stand_in"),
    ),
    *guards(
        "writes/claim.py",
        ("claim spends approvals", "approvals_sql.spend_approvals(tx, op.id, relied_on)", "pass", "a_claim_spends"),
        ("claim spends the grant", "runs_sql.spend_grant(tx, grant.id)", "pass", "a_grant_waives_review_only"),
        never("claim reserves limits", "not loaded.reading.nothing_to_remove", "a_sum_is_exact"),
        ("claim under the rules in force", "cluster.require_current(tx, engine)", "pass", "a_node_whose_policy_was_replaced_claims"),
        never("nothing to remove is not sent", "reading.nothing_to_remove", "nothing_is_sent_to_remove"),
    ),
    *guards(
        "writes/claim.py",
        ("a currency shows no record", "if reading.misfit and not is_hidden:", "if reading.misfit:", "a_closed_record_answers"),
        never("an amount fits its currency", "reading.misfit and not is_hidden", "a_closed_record_answers"),
    ),
    *guards(
        "writes/recover.py",
        never("resend is checked again", "decision.stop", "a_resend_needs_a_live"),
    ),
    *guards("policy/questions.py", ("rules see through spelling", "not rule.exact and (", "False and (", "a_forbid_catches_every_spelling")),
    *guards("controls/rulebooks.py", ("rules: the accepted owner", "accepted.owners if accepted else {}", "{}", "a_tool_keeps_its_owner")),
    *guards(
        "writes/keys.py",
        never("prose is no part of a payment", "tool.arguments.has_money or intents.has_money(own)", "a_reworded_refund"),
        ("equal numbers are one call", "exact = spelling.exact(own)", "exact = chosen", "equal_numbers_and_times"),
    ),
    *guards(
        "controls/rulebooks.py",
        never("rules: both sets", "accepted and differs", "a_raised_threshold_does_nothing"),
        ("rules: production stays", "files.development and accepted is None", "files.development", "a_production_database_stays"),
        ("rules: the home tenant stays", "accepted.home if accepted else files.home", "files.home", "another_home_tenant"),
        never("rules: keys of issuers", "accepted and book", "a_key_that_is_added"),
    ),
    *guards(
        "changes/rules.py",
        never("rules: superseded", '(given["old_rules"], given["new_rules"]) != (accepted.digest, book.digest)', "a_further_edit_supersedes"),
        ("rules: signed acceptance", "signed=signed", "signed=False", "rules_that_ask_for_signatures"),
    ),
    *guards(
        "node/runtime.py",
        ("rules: a node has heard", '{book.digest} {self.accepted.digest}"', '{book.digest}"', "a_node_that_slept"),
    ),
    *guards(
        "node/upgrade.py",
        ("stored writes count their sum", "reservations_sql.reserve_at_least(tx, op.id, amounts.units(total))", "pass", "a_write_of_the_released_format_counts"),
        ("stored writes keep counting", "reservations_sql.reserve_also(tx, op.id, limit.bucket(op.as_counted))", "pass", "a_write_of_the_released_format"),
    ),
    *guards(
        "values/intents.py",
        ("a retry may drop an optional id", " if leaf.argument in always]", "]", "an_optional_id"),
    ),
    *guards(
        "kernel/checks/windows.py",
        ("window is open", "window is None or window.is_open(at)", "True", "work_approved_at_the_weekend"),
        ("window: a late resend", " and at - op.claimed_at < _GRACE_SECONDS", "", "only_a_prompt_resend"),
        ("window: lapsed stays lapsed", "each.is_live(need, now) and ", "", "the_window_revives_no"),
        ("window: a month at most", " and opening - each.given_at <= LONGEST_WAIT_SECONDS", "", "an_approval_is_not_kept_for"),
    ),
    *guards(
        "kernel/checks/changes.py",
        never("history: change in doubt", "op.state in HOLDS_TARGET", "a_change_of_unknown_outcome"),
        never("history: change after a yes", "change.operation_id and change.began_at > op.created_at", "an_approval_from_before_the_change"),
    ),
    *guards(
        "kernel/authorize.py",
        ("plan: its turn", "plans.in_turn(op, facts.plan)", "None", "a_step_that_comes_to_the_checks"),
        never("plan: an undo's original is made", "facts.original and not facts.original.is_made", "an_undo_is_not_sent_once"),
    ),
    *guards(
        "kernel/planning/plans.py",
        ("plan: stops at a failure", 'return not goes_on and plan.first_of("failed", "stopped") is not None', "return False", "a_plan_stops_at_a_failure"),
        ("plan: waits for a doubt", 'blocking.append("record_in_doubt")', "pass", "a_step_of_unknown_outcome_holds"),
        ("plan: grants cover all or nothing", "if all(grant and", "if any(grant and", "grants_stand_in_only"),
        ("plan: no undo after a stop", " or was_stopped or", " or", "a_step_that_fails_after_a_cancel"),
        ("plan: no undo after its end", ' or plan.phase == "ended"', "", "a_plan_that_has_ended_never"),
    ),
    *guards(
        "kernel/planning/own_changes.py",
        never("plan: a change after the write", "left and now.changes_since(left)", "a_change_between_two_steps"),
        ("plan: a change that it cannot explain", 'return "plan" if is_own else "unclear"', 'return "plan"', "a_change_in_the_same_moment"),
        ("plan: a change that another reading hides", "is_own = bool(changed) and not unexplained", "is_own = True", "a_step_that_reads_less"),
        ("plan: a change beside its run's own", '"unclear" if fits and', '"unclear" if True or', "what_a_run_wrote_meanwhile_hides"),
    ),
    *guards(
        "plans/decide.py",
        never("plan: digest", "request.digest != plans.digest_of(loaded.plan, loaded.steps)", "a_write_that_joins_the_run_later"),
        ("plan: left out", "_left_out(request, loaded) if", "[] if", "leaving_a_step_out_rejects"),
    ),
    *guards(
        "plans/propose.py",
        ("plan: repeats within it", "duplicates.within_a_plan(steps, engine.traits, tx.now)", "pass", "a_step_that_is_there_twice"),
        never("plan: one refusal refuses all", "refusals", "a_step_outside_the_runs_scope"),
        ("plan: undos stay in scope", "return in_scope and ", "return ", "a_plan_undoes_nothing_with_a_tool"),
    ),
    *guards(
        "writes/waiting.py",
        ("plan: an undo wipes nothing out", "if overwrites and not (", "if False and not (", "an_undo_that_waited_in_line"),
        ("plan: later steps are asked too", "        _question_later_steps(tx, engine, op)", "        pass", "one_reviewers_answer_to_a_change"),
    ),
    *guards(
        "writes/submit.py",
        ("plan: one undo for a write", "undos_sql.of(tx, op.undoes) if", "None if", "an_undo_is_gated_and_linked"),
    ),
    *guards(
        "kernel/model/limits.py",
        ("limits read a target loosely", "spelling.loose_target(content.target)", "content.target", "every_spelling_of_an_id"),
        ("limits read an argument loosely", "spelling.loose(content", "(content", "every_spelling_of_an_id"),
    ),
    *guards(
        "kernel/model/operations.py",
        ("locks read a target loosely", "spelling.loose_target(self.target)", "self.target", "a_doubt_holds_its_target_under"),
    ),
    *guards(
        "kernel/checks/concerns.py",
        ("an item that is there is a duplicate", "if reading.already_there and", "if False and", "an_item_that_is_there"),
    ),
    *guards(
        "kernel/replays.py",
        never("no replay after a later write", "was_followed and not tool.is_lasting", "a_change_that_a_later_write"),
        never("no replay after a change by hand", "not tool.is_lasting and _went_back(earlier, reading)", "a_change_that_staff_undid"),
        ("no replay of what is gone", 'if has_moved_on or shown.verdict != "present" else', "if False else", "a_change_that_the_readback"),
    ),
    *guards(
        "writes/sql/operations_sql.py",
        ("no replay beside an unsettled write", "if made_at and tx.row(", "if False and tx.row(", "nor_is_one_that_an_earlier"),
        ("no replay after a slower write", "IN ({_MADE}, {_ENDED})", "IN ({_MADE})", "nor_is_one_that_an_earlier"),
    ),
    *guards(
        "writes/confirm.py",
        ("a silent fence proves nothing", 'if state == "fenced" else', 'if state != "applied" else', "a_fence_that_does_not_say"),
        ("memory only if the row is untouched", "if is_untouched else", "if True else", "a_claim_that_the_database_has_lost"),
    ),
    *guards(
        "kernel/judge.py",
        ("failed needs a closed send", "is_closed = all(send.closed_at for send in sends) and ", "is_closed = ", "a_moved_version"),
        never("a source gets time to show it", "shown.shows_nothing and is_lagging", "a_list_that_lags"),
        ("a respelt value needs a yes", ' or not _was(sends, "acknowledged")):', "):", "a_lost_change_of_case"),
    ),
    *guards(
        "writes/redeem.py",
        ("redeemer is a service", 'service.kind != "service" or ', "", "an_agent_with_the_receivers_name"),
        ("redeemer is of the home tenant", "service.tenant != engine.home or ", "", "only_the_named_receiver"),
        ("redeemer guards this tool", " or op.tool not in guarded", "", "a_receiver_redeems_only"),
        ("redeemer is still enabled", "credentials.current(tx, identity).caller", "identity.caller", "a_receiver_that_is_disabled"),
        ("redemption under the rules in force", "cluster.require_current(tx, engine)", "pass", "a_node_whose_policy_was_replaced_redeems"),
        ("redeemed while under way", "op.state not in (State.RUNNING, State.UNKNOWN) or ", "", "an_operation_that_a_person_resolved"),
        ("attempt is not closed", " and not sends[-1].closed_at", "", "a_closed_attempt_cannot"),
        ("attempt is redeemable", " and sends[-1].redeemable", "", "only_the_named_receiver"),
        never("redeemed bytes are intact", "content is None", "a_proposal_that_is_altered_after"),
        never("write digest matches", "not hmac.compare_digest(expected.encode(), digest.encode())", "only_the_named_receiver"),
        ("redemption is checked again", "if stop := authorize(", "if stop := None and authorize(", "a_node_whose_policy_was_replaced_redeems"),
        ("redemption is recorded", "send.redeemed_at = send.redeemed_at or tx.now", "pass", "without_its_fence_only"),
    ),
    *guards(
        "kernel/matching.py",
        never("sweep: an id of an unsent write", "not write.may_be_listed", "an_id_explains_nothing_unless"),
        never("sweep: an item before its write", "item.first_seen_at < (op.claimed_at or 0.0) and not was_forgotten", "approving_a_write_afterwards"),
        ("sweep: one item for a write", "ranked[1:]", "ranked[:0]", "an_old_id_that_is_used_again"),
        ("sweep: a copy is no evidence", "not write.item_ids and not (write.is_labelled and list_has_labels)", "True", "a_copy_does_not_stand_in"),
        ("sweep: a lookalike is new", "and each.first_seen_at >= claimed_at", "", "an_item_that_was_found_before"),
        ("sweep: an undone write", "not (self.op.changed_nothing or self.op.undo_id)", "not self.op.changed_nothing", "a_write_that_was_undone_may_be_gone"),
    ),
    *guards(
        "changes/releases.py",
        ("release: who may submit", "(actor.acts_as(DEPLOYER) or actor.acts_as(ADMIN))", "True", "only_a_deployer"),
        ("release: its token", "found[0].revoked_at or ", "", "a_release_falls_with_its_submitter"),
        ("release: its submitter", " or not _may_release(engine, found[1])", "", "a_release_falls_with_its_submitter"),
        ("release: lapsed rules", 'not (given["changes_rules"] or _are_accepted(tx, given["new_rules"]))', "False", "counts_on_lapsed_rules"),
        ("release: the rules' digest", "book.digest == request.rules and ", "", "the_submitter_cannot_choose"),
        ("release: an administrator", "seats | dict(for_rules.seats)", "seats or dict(for_rules.seats)", "an_owner_who_is_no_admin"),
        ("release: other rules since", 'accepted.digest not in (given["old_rules"], given["new_rules"])', "False", "rules_that_change_during"),
        ("release: only the latest", 'rulebooks_sql.drop_ahead(tx, but=given["new_rules"])', "pass", "accepted_rules_that_were_not"),
    ),
    *guards(
        "controls/rulebooks.py",
        ("release: exactly those files", " and ahead.digest == book.digest", "", "files_other_than_the_accepted"),
    ),
    *guards(
        "controls/rulebooks_sql.py",
        ("release: on the same rules", "follows = {_LATEST} AND ", "", "accepted_rules_that_were_not"),
        ("release: in time", 'expires_at > ?",\n        tx.now,', 'expires_at > ?",\n        0,', "accepted_rules_that_were_not"),
    ),
    *guards(
        "kernel/administration/authority.py",
        ("release: every role is held", "any(may_fill(it, role) for it in approvers)", "approvers", "an_owner_who_is_no_admin"),
    ),
    *guards(
        "drill/run.py",
        never("drill: a production database", "rulebooks.holding(tx)", "nothing_is_drilled_where"),
    ),
    *guards("writes/recover.py", ("paid twice: a resend's copies", "concerns.before_the_claim(op, traits, reading, twins, tx.now)", "op.concern", "nothing_is_resent_once_a_person")),
    *guards("kernel/duplicates.py", ("paid twice: an old copy", "in considered if _is_news", "in recent if _is_news", "a_copy_that_overtook_it_is_named")),
    *guards("kernel/checks/concerns.py", ("paid twice: an edit", " or _says_possibly_done(edited.concern)", "", "an_edit_does_not_shed")),
    *guards("restore/forgotten.py", ("paid twice: a write that turns up", 'if copy.standing == "open":', "if False:", "a_retry_is_not_resent_once_the_first")),
    *guards("writes/sql/operations_sql.py", ("paid twice: an edited copy", "found + _edits(tx, op, found)", "found", "a_late_retry_hears_that_its_edit")),
    *guards("plans/turns.py", ("paid twice: a held plan", "if op.step and op.is_stuck:", "if False:", "a_later_step_whose_record_moved")),
    *guards("kernel/judge.py", ("paid twice: a late reading", "state is State.RESOLVED and op.due_at is not None", "False", "a_reading_that_ends_after_the_finding")),
]
# fmt: on


def likely_tests(copy: Path, guard: Guard) -> list[str]:
    pattern = re.compile(rf"^def (test_{guard.likely}\w*)", re.MULTILINE)
    return [
        f"{path.relative_to(copy)}::{name}"
        for path in sorted(copy.glob("tests/**/test_*.py"))
        for name in pattern.findall(path.read_text("utf-8"))
    ]


class Witness:
    """Only a test's own failure counts: a broken fixture or import shows nothing."""

    failed: str | None = None

    def pytest_runtest_logreport(self, report) -> None:
        if report.failed and report.when == "call":
            self.failed = report.nodeid


def run_tests(job: tuple[Path, Guard | None, list[str]]) -> tuple[int, str | None]:
    """In a process of its own. Returns pytest's exit code, and the test that failed."""
    import pytest

    copy, guard, tests = job
    scratch = Path(tempfile.mkdtemp(dir=copy.parent))
    source = shutil.copytree(copy / "src", scratch / "src", copy_function=os.link)
    if guard:
        path = source / "sayso" / guard.file
        text = path.read_text("utf-8")
        path.unlink()  # it is a link to the one that all runs share
        path.write_text(text.replace(guard.text, guard.without), "utf-8")
    os.chdir(copy)
    sys.path.insert(0, str(source))
    os.environ["PYTHONPATH"] = str(source)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-xq", "-k", "not postgres", "--assert=plain", "-p", "xdist", "-p", "pytest_timeout"]
    with (scratch / "output").open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        witness = Witness()
        code = pytest.main([*options, f"--basetemp={scratch / 'tmp'}", *tests], [witness])
    assert Path(sys.modules["sayso"].__file__).is_relative_to(source)
    return int(code), witness.failed


def out_of_date(root: Path) -> list[str]:
    problems = []
    for guard in GUARDS:
        if (root / "src/sayso" / guard.file).read_text("utf-8").count(guard.text) != 1:
            problems.append(f"{guard.name}: {guard.text!r} is not in {guard.file} exactly once")
    return problems


def remove_each(copy: Path, chosen: list[Guard], jobs: int, wider: list[str]) -> bool:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    likely = {guard: likely_tests(copy, guard) for guard in chosen}
    caught = 0
    with context.Pool(jobs, maxtasksperchild=1) as pool:
        witnesses = set()
        runs = [(copy, guard, likely[guard] or WIDER) for guard in chosen]
        for guard, (_, test) in zip(chosen, pool.imap(run_tests, runs), strict=True):
            if test is None and wider:
                _, test = pool.apply(run_tests, [(copy, guard, wider)])
            print(f"{guard.name:38}{test or 'SURVIVED'}", flush=True)
            caught += test is not None
            witnesses |= {test} if test else set()
        # A test that fails anyway is no witness.
        shares = [share for n in range(jobs) if (share := sorted(witnesses)[n::jobs])]
        controls = pool.map(run_tests, [(copy, None, share) for share in shares], chunksize=1)
    for code, test in controls:
        if code:
            print(f"With every guard in place, {test or 'pytest'} fails too.")
    print(f"{caught} of {len(chosen)} removals were caught.")
    return caught == len(chosen) and not any(code for code, _ in controls)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the guards whose name has one of these")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--likely-only", action="store_true", help="try no other tests")
    options = parser.parse_args()
    chosen = [g for g in GUARDS if any(name in g.name for name in options.names or [""])]
    if not chosen or options.jobs < 1:
        parser.error("no guard has such a name" if not chosen else "--jobs must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "copy"
        for name in ("src", "tests", "bench", "scripts", "docs"):  # some tests run its samples
            shutil.copytree(ROOT / name, copy / name)
        shutil.copy(ROOT / "pyproject.toml", copy)
        if problems := out_of_date(copy):
            print("\n".join(problems))
            return 1
        compileall.compile_dir(copy / "src", quiet=1)  # once, instead of in each run
        wider = [] if options.likely_only else WIDER
        return int(not remove_each(copy, chosen, options.jobs, wider))


if __name__ == "__main__":
    raise SystemExit(main())
