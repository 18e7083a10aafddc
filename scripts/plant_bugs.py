#!/usr/bin/env python3
"""Show that the checks can fail: plant one bug at a time in a copy of the tree, and run them.

usage: scripts/plant_bugs.py [WORDS]    (only the bugs whose names contain WORDS)
       scripts/plant_bugs.py --check    (only see that each bug still has its place)
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "planted"
BUILD = ROOT / "target" / "planted-build"
SIMULATION = ("--lib", "the_promises_hold_for_people")
JOBS = ("--lib", "the_promises_hold_for_jobs")


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    right: str
    wrong: str
    check: tuple[str, ...] = SIMULATION


BUGS = [
    Bug(
        "skip the stored start",
        "src/machine/run/call.rs",
        "self.set_stage(index, Stage::Started(consent.cloned()));",
        "",
    ),
    Bug(
        "skip the re-check of an approved call",
        "src/machine/run/gate.rs",
        "(Permission::Deny, _) => ",
        "(Permission::Deny, _) if consent.is_some() => { decision.effect = Permission::Allow;"
        " Passage::Run(tool.kind) } (Permission::Deny, _) => ",
    ),
    Bug(
        "split outcome and notice into two commits",
        "src/machine/run/mod.rs",
        "Ok(Step { changes, effects, deadline })",
        """{
            use crate::domain::SessionMail::ChildEnded;
            let is_notice = |it: &mut Change| matches!(it, Change::MailSession(_, ChildEnded { .. }));
            thread_local!(static LATER: std::cell::RefCell<Vec<Change>> = Default::default());
            let held = changes.extract_if(.., is_notice).collect();
            changes.extend(LATER.replace(held));
            Ok(Step { changes, effects, deadline })
        }""",
    ),
    Bug(
        "run a started call again after a crash",
        "src/machine/run/recover.rs",
        "tool.kind != ToolKind::SideEffects",
        "tool.kind == tool.kind",
    ),
    Bug("let anyone answer", "src/policy/panel.rs", "true => person.is(requester)", "true => true"),
    Bug(
        "resume at the first answer",
        "src/machine/run/park.rs",
        ".any(|(_, stage)| matches!(stage, Stage::Asked(_)))",
        ".all(|(_, stage)| matches!(stage, Stage::Asked(_)))",
    ),
    Bug(
        "take a cut-off reply for a final one",
        "src/machine/run/think.rs",
        "let failure = if reply.truncated {",
        "let failure = if false {",
    ),
    Bug(
        "let a parked turn keep the floor",
        "src/machine/session.rs",
        "self.session.floor.take_if(|holder| *holder == run);",
        "self.session.floor.take_if(|holder| *holder == run && self.changes.len() < 3);",
    ),
    Bug(
        "leave a withdrawal out of the audit",
        "src/machine/run/end.rs",
        "self.ledger.audit(Fact::ApprovalWithdrawn { approval, why: why.clone() });",
        "",
    ),
    Bug(
        "trust the approved calls of a backup",
        "src/machine/restore.rs",
        "self.poised.into_iter()",
        "self.poised.into_iter().take(0)",
    ),
    Bug(
        "post again without looking",
        "src/runtime/outbox/chat.rs",
        "if self.progress.unsure {",
        "if false {",
    ),
    Bug(
        "skip the re-check of approvers",
        "src/machine/run/gate.rs",
        "!panel::is_satisfied(terms, &consent.by, requester, self.env.people)",
        "false",
    ),
    Bug(
        "count one person twice",
        "src/policy/panel.rs",
        "counted.map(|voter| &voter.id).collect::<BTreeSet<_>>().len()",
        "counted.count()",
    ),
    Bug(
        "trust the copy of the pause",
        "src/machine/run/call.rs",
        "self.ledger.push(Change::Unpaused);",
        "",
    ),
    Bug(
        "trust the copy of a grant",
        "src/machine/run/call.rs",
        "grants.iter()",
        "grants.iter().take(0)",
    ),
    Bug(
        "let a grant beat named approvers",
        "src/policy/judge.rs",
        "asking.offers(*choice)",
        "asking.offers(*choice) || asking.names_approvers()",
    ),
    Bug(
        "ignore doubts",
        "src/policy/judge.rs",
        "standing.doubts(caller.session, doubt)",
        "standing.doubts(caller.session, doubt) && false",
    ),
    Bug(
        "ignore a changed file",
        "src/machine/run/gate.rs",
        "Some(preview.basis()) != consent.basis",
        "false",
    ),
    Bug(
        "store a result with the next start",
        "src/machine/run/gate.rs",
        "&& self.holds_result",
        "&& false",
    ),
    Bug(
        "park without the floor",
        "src/machine/run/park.rs",
        "turn.floor.is_some()",
        "turn.floor.is_some() || true",
    ),
    Bug(
        "run a write beside reads",
        "src/machine/run/gate.rs",
        "self.gathers_reads && !only_reads",
        "self.gathers_reads && !matches!(passage, Passage::Run(_))",
    ),
    Bug(
        "run the calls of a cut-off reply",
        "src/machine/run/think.rs",
        "match is_cut_off {",
        "match false {",
    ),
    Bug(
        "let a notice escape its run budget",
        "src/machine/session.rs",
        "turn.lineage = vec![first.root];",
        "",
    ),
    Bug(
        "count the wait for a slot as work",
        "src/machine/run/mod.rs",
        "if is_at_work {",
        "if self.work.is_some() {",
    ),
    Bug(
        "drop a summary that the session does not take",
        "src/machine/session.rs",
        "if self.session.recap != own_recap {",
        "if false {",
    ),
    Bug(
        "complete with steering on its way",
        "src/machine/run/end.rs",
        "self.ledger.push(Change::NoMail(ActorId::Run(run.id)));",
        "",
    ),
    Bug(
        "end an owner before its children",
        "src/machine/run/end.rs",
        "if !self.machine.run.groups.is_empty() {",
        "if false {",
    ),
    Bug(
        "let a skipped notice hide a failure",
        "src/machine/run/end.rs",
        " && !notice.has_notes;",
        ";",
    ),
    Bug(
        "forget a yes to a budget request",
        "src/machine/answer.rs",
        "self.ledger.changes.extend(approval.account.map(Change::Excuse));",
        "",
    ),
    Bug(
        "leave a stopped owner's children running",
        "src/machine/run/end.rs",
        "self.stop_children();",
        "",
    ),
    Bug(
        "pass no cancel on to children",
        "src/machine/run/mod.rs",
        "self.machine.run.children.iter()",
        "self.machine.run.children.iter().take(0)",
    ),
    Bug(
        "never release a held child",
        "src/machine/delivery.rs",
        "joining.released",
        "joining.released.filter(|_| false)",
    ),
    Bug(
        "trust the count of a tree's children",
        "src/machine/run/spawn.rs",
        "let most = env.delegation.max_per_tree;",
        "let most = u32::MAX;",
        ("--lib", "of_two_spawns"),
    ),
    Bug(
        "trust that a steered child goes on",
        "src/machine/run/children.rs",
        "self.ledger.push(Change::GoesOn(target.id));",
        "",
    ),
    Bug(
        "let a damaged owner forget its children",
        "src/machine/run/recover.rs",
        "self.give_up_children();",
        "",
    ),
    Bug(
        "let a damaged run add to its transcript",
        "src/machine/run/end.rs",
        "if !self.is_damaged {",
        "if true {",
    ),
    Bug(
        "let anyone stop another's run",
        "src/machine/session/obey.rs",
        "person.may_see(&it.run.authority.requester)",
        "!it.run.authority.requester.0.is_empty()",
    ),
    Bug(
        "let a quiet cancel wake the model",
        "src/machine/run/mod.rs",
        "self.machine.run.course.is_quiet |= is_quiet;",
        "let _ = is_quiet;",
    ),
    Bug(
        "let a command join the history",
        "src/machine/session.rs",
        "if turn.command.is_some() || ",
        "if false || ",
    ),
    Bug(
        "forget a child before its owner ends",
        "src/runtime/retention.rs",
        "owner.run.ending().is_none()",
        "owner.run.ending().is_none() && false",
    ),
    Bug(
        "job: store a run without its claim",
        "src/machine/reminder/mod.rs",
        "self.reminder != self.stored",
        "self.reminder != self.stored && self.reminder.last == self.stored.last",
        JOBS,
    ),
    Bug(
        "job: pass over missed occurrences in silence",
        "src/machine/reminder/tick.rs",
        "earlier > 0",
        "false",
        JOBS,
    ),
    Bug(
        "job: never pause a failing reminder",
        "src/machine/reminder/tick.rs",
        "self.reminder.failures.saturating_add(1)",
        "1",
        JOBS,
    ),
    Bug(
        "job: never release a held reminder",
        "src/domain/approval.rs",
        "self.holds.drain(..)",
        "self.holds.drain(..0)",
        JOBS,
    ),
    Bug(
        "job: stay held when the clock is set back",
        "src/machine/reminder/tick.rs",
        "None => self.reminder.is_held = false",
        "None => ()",
        JOBS,
    ),
    Bug(
        "job: use the grants of a person's session",
        "src/policy/judge.rs",
        "(Choice::Always, Holder::Job(job.clone()))",
        "{ let _ = job; (Choice::Session, Holder::Session(caller.session)) }",
        JOBS,
    ),
    Bug(
        "job: forget to retry a delivery",
        "src/runtime/outbox/dispatch.rs",
        "retry_at.map(|since| Change::Mark(Mark { since, subject }))",
        "retry_at.map(|since| Change::Unmark(Mark { since, subject }))",
        JOBS,
    ),
    Bug(
        "trust sled's own flush",
        "src/store/sled/disk.rs",
        "barrier::raise();",
        "let _ = barrier::raise;",
        ("--test", "disk", "no_acknowledgement"),
    ),
]


def verdict(bug: Bug) -> str | None:
    """Return the words with which the check failed, or None if it passed."""
    path = COPY / bug.file
    source = path.read_text()
    path.write_text(source.replace(bug.right, bug.wrong))
    try:
        # A folder of its own, or a binary with a bug in it would take the place of the real one.
        environment = os.environ | {"CARGO_TARGET_DIR": str(BUILD)}
        command = ["cargo", "test", "--locked", *bug.check]
        run = subprocess.run(
            command, cwd=COPY, env=environment, capture_output=True, text=True, check=False
        )
    finally:
        path.write_text(source)
    if "test result:" not in run.stdout:
        sys.exit(f"{bug.name}: it does not compile\n{run.stderr}")
    failure = re.search(r"seed \d+ FAILED: .*", run.stdout) or re.search(
        r"(?<=:\n).+(?=\n(note|stack|---))", run.stdout
    )
    return None if run.returncode == 0 else failure.group()[:140] if failure else "a test failed"


def has_place(bug: Bug) -> bool:
    path = ROOT / bug.file
    return path.is_file() and path.read_text().count(bug.right) == 1


def main(words: str) -> int:
    stale = [bug for bug in BUGS if not has_place(bug)]
    for bug in stale:
        print(f"{bug.name}: {bug.file} no longer has exactly one {bug.right!r}", file=sys.stderr)
    if stale or words == "--check":
        return 1 if stale else 0
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns("target", ".git"))
    missed = 0
    for bug in (bug for bug in BUGS if words in bug.name):
        caught = verdict(bug)
        missed += caught is None
        print(f"{bug.name}: {caught or 'NOT CAUGHT'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:])))
