//! What must be true when a call's start is stored, and of the orders that bear on it.

use super::commits::Seen;
use super::entitlement::{Deed, deeds};
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

fn is_live(grant: &Grant, now: Time) -> bool {
    grant.expires_at.is_none_or(|end| now < end)
}

impl Checker {
    pub(super) fn started(&mut self, seen: &Seen, id: CallId, coverage: &mut Coverage) {
        assert!(!self.paused, "promise 1: call {id} starts while the service is paused");
        let (known, at) = (&self.calls[&id], seen.moment());
        let (call, run) = (&known.call, &self.runs[&known.run]);
        assert!(!known.barred, "promise 5: a call runs that was cut off, or refused as a repeat");
        let cited = seen.facts().find_map(|fact| match fact {
            Fact::Decision { call, effect: Permission::Allow, grants, .. } if *call == id => {
                Some(grants)
            }
            _ => None,
        });
        let cited = cited.expect("promise 7: a start has no decision in its commit");
        let request = known.request.map(|id| &self.requests[&id]);
        let waits = |it: &KnownRequest| it.state == ApprovalState::Open && it.run == known.run;
        assert!(
            request.is_none_or(|it| it.state == ApprovalState::Approved)
                && !self.requests.values().any(waits),
            "promise 1: a call runs that was not approved, or before the park's last answer"
        );
        assert!(
            run.may_call(&call.tool),
            "promise 1: a leaf or a public session calls {}",
            call.tool
        );
        let deeds = deeds(call);
        let mut loan: Vec<_> = deeds.iter().flat_map(|deed| at.rule(deed).lends).copied().collect();
        match (at.effect(call), request.filter(|_| cited.is_empty())) {
            (Permission::Deny, _) => {
                panic!("promise 1: call {id} runs against the policy in force")
            }
            (Permission::Allow, _) => {
                assert!(cited.is_empty(), "a grant is used that is not needed")
            }
            (Permission::Ask, Some(request)) => {
                assert!(
                    at.are_enough(&at.panels(call), &request.yeses, &run.authority.requester),
                    "promise 1: call {id} runs without the approvers that the policy in force names"
                );
                let is_as_shown = |(file, new): (usize, &str)| {
                    [request.asked.disk.0[file], new].contains(&at.disk.0[file])
                };
                assert!(
                    Disk::written_by(call).is_none_or(is_as_shown),
                    "promise 1: call {id} writes a file that changed after its diff was shown"
                );
                loan.retain(|secret| request.terms.loan.secrets.contains(*secret));
            }
            (Permission::Ask, None) => {
                for deed in deeds.into_iter().filter(|it| at.rule(it).effect == Permission::Ask) {
                    coverage.count(self.check_granted(deed, cited, &run.authority, at));
                }
            }
        }
        for grant in cited {
            self.grants.get_mut(grant).unwrap().uses += 1;
        }
        let start_stored = run.shown_starts.contains(&known.place);
        let call = self.calls.get_mut(&id).unwrap();
        (call.start_stored, call.may_borrow) = (start_stored, loan);
    }

    fn check_granted(&self, deed: Deed, cited: &[GrantId], of: &Authority, at: &Moment) -> Rare {
        let covers = |it: &&Grant| {
            deed.falls_under(it, of, at) && is_live(it, at.now) && at.rule(&deed).admits(it)
        };
        let grant = cited.iter().filter_map(|id| self.grants.get(id)).find(covers);
        let grant = grant.expect("promise 1: a call runs with no consent and no grant that holds");
        // A call that is decided while another's result is being stored is no repeat of it.
        let doubted = self.doubts.get(&(of.session, deed.tool, deed.shape));
        assert!(
            doubted.is_none_or(|commit| (at.commits_known + 1..self.commits).contains(commit)),
            "promise 2: a grant covers the repeat of an uncertain call"
        );
        match grant.extent {
            Extent::Session { .. } => Rare::SessionGrantUsed,
            _ => Rare::AlwaysGrantUsed,
        }
    }

    /// For a call that asks although a grant is for just such calls.
    pub(super) fn count_idle_grants(
        &self,
        call: &ToolCall,
        of: &Authority,
        at: &Moment,
        coverage: &mut Coverage,
    ) {
        for deed in deeds(call) {
            for grant in self.grants.values().filter(|grant| deed.falls_under(grant, of, at)) {
                if !is_live(grant, at.now) {
                    coverage.count(Rare::GrantExpired);
                } else if !at.rule(&deed).approvers.is_empty() {
                    coverage.count(Rare::GrantOverridden);
                }
            }
        }
    }

    pub(super) fn granted(&mut self, seen: &Seen, grant: &Grant) {
        match seen.author {
            Author::Answer(given) => self.check_offered(seen, given, grant),
            author => {
                assert!(matches!(author, Author::Granting), "promise 1: a grant that nobody gave")
            }
        }
        seen.audits("a grant", |it| matches!(it, Fact::GrantGiven { grant: it } if **it == *grant));
        self.grants.insert(grant.id, grant.clone());
    }

    pub(super) fn revoked(&mut self, seen: &Seen, id: GrantId, coverage: &mut Coverage) {
        seen.audits(
            "a revocation",
            |it| matches!(it, Fact::GrantRevoked { grant, .. } if grant.id == id),
        );
        assert!(self.grants.remove(&id).is_some(), "a grant is revoked twice");
        coverage.count(Rare::GrantRevoked);
    }

    pub(super) fn switched(&mut self, seen: &Seen, pauses: bool) {
        seen.audits("a pause or its end", |fact| match fact {
            Fact::ServicePaused { .. } => pauses,
            Fact::ServiceResumed { .. } => !pauses,
            _ => false,
        });
        self.paused = pauses;
    }

    /// The store may refuse a step, but never one that holds the only word of a side effect.
    pub fn refused(&self, author: &Author, changes: &[Change], coverage: &mut Coverage) {
        let has = |is_it: fn(&Change) -> bool| changes.iter().any(is_it);
        match author {
            Author::Run { id, cause, .. } => {
                let had_effect = matches!(cause, Cause::ToolEnded(call) if entitlement::has_side_effects(&self.calls[call].call));
                assert!(
                    !had_effect || self.runs[id].damaged,
                    "promise 2: the result of a call is lost with no crash"
                );
                if has(|it| matches!(it, Change::GoesOn(_))) {
                    coverage.count(Rare::SteeringLostRace);
                } else if has(|it| matches!(it, Change::NoMail(_))) {
                    coverage.count(Rare::EndLostRace);
                } else if changes.iter().any(|it| self.overfills(it)) {
                    coverage.count(Rare::SpawnLostRace);
                } else if has(|it| matches!(it, Change::Settle(..))) {
                    coverage.count(Rare::CancelLostRace);
                } else if self.paused && has(|it| *it == Change::Unpaused) {
                    coverage.count(Rare::StartLostToPause);
                } else if has(|it| matches!(it, Change::UseGrant(..))) {
                    coverage.count(Rare::StartLostToRevocation);
                }
            }
            Author::Answer(_) if has(|it| matches!(it, Change::Vote { .. })) => {
                coverage.count(Rare::VoteLostRace)
            }
            Author::Answer(_) => coverage.count(Rare::AnswerLostRace),
            Author::Command(_) if has(|it| matches!(it, Change::Settle(..))) => {
                coverage.count(Rare::CommandLostRace)
            }
            Author::Timer { mark: Mark { subject: Marked::Deadline(_), .. }, .. } => {
                coverage.count(Rare::ExpiryLostRace)
            }
            _ => {}
        }
    }
}
