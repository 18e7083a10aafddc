//! The checker's own books of what models have used, and what the budgets make of them.

use super::commits::Seen;
use super::*;
use crate::inside::sim::ceilings::Allowance;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::policies::Rule;
use crate::inside::sim::tables::Tables;

/// In tokens, and in money.
type Amounts = [u64; 2];

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub(super) struct Reading {
    used: Amounts,
    excused: Amounts,
    children: u32,
}

impl From<&Meter> for Reading {
    fn from(meter: &Meter) -> Self {
        Self {
            used: amounts(meter.used),
            excused: [meter.excused_tokens, meter.excused_cost.0],
            children: meter.spawned,
        }
    }
}

fn amounts(usage: Usage) -> Amounts {
    [usage.input_tokens + usage.output_tokens, usage.cost.map_or(0, |cost| cost.0)]
}

#[derive(Clone, Copy)]
pub(super) struct KnownLeave {
    account: Account,
    used: Amounts,
    pub panel: Rule,
}

#[derive(Clone, Default)]
pub(super) struct Purse {
    /// The run itself and those whose work it is part of, the root first.
    pub payers: Vec<RunId>,
    /// It tells of a child that ended at a budget, so nobody is to be asked again.
    pub was_refused: bool,
    /// What the last look at the meters found.
    overdrawn: Option<KnownLeave>,
    /// The budgets that spawns have set for it and for its ancestors.
    caps: Vec<(RunId, Allowance)>,
    pub may_spawn: bool,
    pub bars_spawn: bool,
}

impl Purse {
    pub fn for_child(&self, child: RunId, tokens: Option<u64>, at: &Moment) -> Self {
        let approvers = at.ceilings.tree.and_then(|it| it.approvers);
        let own = tokens.map(|most| (child, Allowance { most, in_money: false, approvers }));
        let caps = self.caps.iter().copied().chain(own).collect();
        Self { payers: self.payers.clone(), caps, ..Self::default() }
    }
}

impl Checker {
    pub(super) fn enrol(&mut self, root: RunId, coverage: &mut Coverage) {
        let (meter, most) =
            (self.meters.entry(Account::Tree(root)).or_default(), self.settings.max_per_tree);
        meter.children += 1;
        assert!(meter.children <= most, "a tree grows past `max_per_tree`");
        (meter.children == most).then(|| coverage.count(Rare::TreeFilled));
    }

    pub(super) fn overfills(&self, change: &Change) -> bool {
        let had = |root| self.meters.get(&Account::Tree(root)).map_or(0, |it| it.children);
        matches!(change, Change::Enrol { root, children, most } if had(*root) + children > *most)
    }

    pub(super) fn check_tree_is_full(&self, id: CallId, coverage: &mut Coverage) {
        let KnownCall { run, call, .. } = &self.calls[&id];
        let had = self.meters[&Account::Tree(self.runs[run].purse.payers[0])].children;
        let wanted = call.arguments["tasks"].as_array().map_or(1, Vec::len) as u32;
        assert!(had + wanted > self.settings.max_per_tree, "a tree with room refuses a spawn");
        coverage.count(Rare::TreeFull);
    }

    /// The service has read the meters, and has found this.
    pub fn weighed(
        &mut self,
        id: RunId,
        found: Option<&Overdraft>,
        is_for_spawn: bool,
        at: &Moment,
        coverage: &mut Coverage,
    ) {
        let run = self.runs.get_mut(&id).unwrap();
        let Authority { session, audience, .. } = run.authority;
        let budgets = [
            (Account::Tree(run.purse.payers[0]), at.ceilings.tree, Rare::TreeBudget),
            (Account::Session(session), at.ceilings.session, Rare::SessionBudget),
            (Account::Day(audience, at.now.date_naive()), at.ceilings.day, Rare::DayBudget),
        ];
        let caps = run.purse.caps.clone().into_iter();
        let caps = caps.map(|(of, cap)| (Account::Tree(of), Some(cap), Rare::CapBudget));
        let mut used_up =
            budgets.into_iter().chain(caps).filter_map(|(account, allowance, kind)| {
                let (Allowance { most, in_money, approvers }, meter) =
                    (allowance?, self.meters.get(&account)?);
                let is_shared = matches!(account, Account::Day(..)) || audience == Audience::Public;
                let approvers =
                    approvers.unwrap_or(if is_shared { &["admin"] } else { &["requester"] });
                let (panel, unit) =
                    (Rule { approvers, ..Rule::plain(Permission::Ask) }, usize::from(in_money));
                (meter.used[unit] >= meter.excused[unit] + most)
                    .then_some((KnownLeave { account, used: meter.used, panel }, kind))
            });
        (run.purse.overdrawn, run.purse.may_spawn) = (None, is_for_spawn && found.is_none());
        run.purse.bars_spawn = is_for_spawn && found.is_some();
        let Some(found) = found else {
            return assert!(used_up.next().is_none(), "a run spends from a budget that is used up");
        };
        let (leave, kind) = used_up
            .find(|(leave, _)| leave.account == found.account)
            .expect("a run is held back by a budget that is not used up");
        run.purse.overdrawn = Some(leave);
        coverage.count(kind);
        coverage.count(if is_for_spawn {
            Rare::OverBudgetForSpawn
        } else {
            Rare::OverBudgetForModel
        });
    }

    pub(super) fn spent(&mut self, id: RunId, spent: &[Spend], now: Time) {
        let KnownRun { purse, authority, .. } = &self.runs[&id];
        let shared = [
            Account::Session(authority.session),
            Account::Day(authority.audience, now.date_naive()),
        ];
        for [tokens, cost] in spent.iter().map(|spend| amounts(spend.usage)) {
            self.tokens += tokens;
            for account in purse.payers.iter().copied().map(Account::Tree).chain(shared) {
                let used = &mut self.meters.entry(account).or_default().used;
                *used = [used[0] + tokens, used[1] + cost];
            }
        }
    }

    pub(super) fn met_budget(&mut self, id: RunId, coverage: &mut Coverage) {
        let run = self.run(id);
        if run.authority.unattended {
            coverage.count(Rare::UnattendedOverBudget);
        } else if run.purse.was_refused {
            coverage.count(Rare::NoticeOverBudget);
        } else {
            return;
        }
        run.must_stop_for(Reason::BudgetExhausted);
    }

    pub(super) fn asked_leave(&mut self, seen: &Seen, approval: &Approval) -> KnownLeave {
        assert!(matches!(seen.author, Author::Run { id, .. } if *id == approval.run));
        let run = self.run(approval.run);
        assert!(!run.must_stop, "a run that nobody can allow more asks for more");
        run.purse.overdrawn.take().expect("a run asks to pass a budget that it has not met")
    }

    pub(super) fn leave_answered(
        &mut self,
        id: RunId,
        leave: KnownLeave,
        choice: Choice,
        coverage: &mut Coverage,
    ) {
        if choice == Choice::Deny {
            coverage.count(Rare::LeaveRefused);
            return self.run(id).must_stop_for(Reason::BudgetExhausted);
        }
        assert_eq!(choice, Choice::Once, "promise 1: leave is given for more than once");
        coverage.count(Rare::LeaveGiven);
        // A yes allows as much again, from where the meter stands now.
        let meter = self.meters.entry(leave.account).or_default();
        (meter.used != leave.used).then(|| coverage.count(Rare::ExcusedSinceAsking));
        meter.excused = meter.used;
    }

    pub(super) fn check_meters(&self, tables: &Tables) {
        let stored =
            || tables.meters.iter().map(|(account, meter)| (*account, Reading::from(meter)));
        assert!(
            stored().eq(self.meters.iter().map(|(account, reading)| (*account, *reading))),
            "the meters are not the sum of the charges: {:?} for {:?}",
            Vec::from_iter(stored()),
            self.meters
        );
        let reported: u64 = tables.usage.values().map(|line| amounts(line.usage)[0]).sum();
        assert_eq!(reported, self.tokens, "the usage report is not the sum of the charges");
    }
}
