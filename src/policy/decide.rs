//! From the findings on a call's parts to one decision.

use std::collections::BTreeSet;
use std::path::Path;

use super::file::Asking;
use super::judge::{Judge, Judgment};
use super::matching::Memo;
use super::part::{self, Call, Caller, Contents, Part};
use super::pattern::names_host;
use super::rule::READER;
use super::site::Snapshot;
use super::{Policy, Site, Standing, ask};
use crate::domain::{
    Audience, Choice, Confinement, Digest, Grant, Offer, Permission, SendToAgent, Terms, Time,
    ToolKind, UseMemory, limits,
};

/// Remarks are for people to read, and a long line can have one for each of its words.
const MOST_REMARKS: usize = 5;

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub effect: Permission,
    /// What made the decision: rules of the file, `tools.<key>` for a baseline, or built-in rules.
    pub rules: Vec<String>,
    /// Why, for people and models.
    pub remarks: Vec<String>,
    /// Those that stand in for an answer.
    pub grants: Vec<Grant>,
    /// Present when it asks.
    pub terms: Option<Terms>,
    /// Those on which it would ask, if anyone were there.
    pub unasked: Option<Box<Terms>>,
    pub confinement: Confinement,
    /// It is allowed as a command that only reads, and is confined to that.
    pub only_reads: bool,
    pub findings: Vec<Finding>,
}

/// The word on one part of a call.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub part: String,
    pub effect: Permission,
    pub rules: Vec<String>,
}

impl Decision {
    pub const DOUBTED: &str = "repeats_uncertain_call";
    pub const UNATTENDED: &str = "approval_required_unattended";

    pub fn deny(rule: &str) -> Self {
        Self {
            effect: Permission::Deny,
            rules: vec![rule.to_owned()],
            remarks: Vec::new(),
            grants: Vec::new(),
            terms: None,
            unasked: None,
            confinement: Confinement::default(),
            only_reads: false,
            findings: Vec::new(),
        }
    }
}

impl Policy {
    /// The rule by which no call of the tool can run for this caller, if there is one.
    pub fn bar(&self, tool: &str, caller: &Caller, site: &Site) -> Option<String> {
        if let Some(rule) = self.fixed_bar(tool, caller, site) {
            return Some(rule.to_owned());
        }
        let (key, baseline) = self.baseline(tool)?;
        let own = || self.rules.iter().filter(|rule| rule.governs(tool) && rule.binds(caller));
        let sweeping = own().find(|rule| rule.effect == Permission::Deny && rule.is_sweeping());
        let has_exception = || own().any(|rule| rule.effect != Permission::Deny);
        let by_baseline = baseline == Permission::Deny && !has_exception();
        sweeping.map(|rule| rule.id.clone()).or_else(|| by_baseline.then(|| format!("tools.{key}")))
    }

    /// The bars that no rule can lift.
    pub(super) fn fixed_bar(
        &self,
        tool: &str,
        caller: &Caller,
        site: &Site,
    ) -> Option<&'static str> {
        let delegates = site.tool(tool).is_some_and(|tool| tool.kind == ToolKind::Delegation);
        if delegates && caller.depth > 0 && !caller.orchestrates && tool != SendToAgent::NAME {
            Some("children_cannot_delegate")
        } else if tool.starts_with("reminder_") && caller.depth > 0 && !caller.orchestrates {
            Some("children_cannot_remind")
        } else if tool == UseMemory::NAME && caller.audience == Audience::Public {
            Some("public_has_no_memory")
        } else if delegates && caller.audience == Audience::Public {
            Some("public_cannot_delegate")
        } else {
            self.baseline(tool).is_none().then_some("unlisted")
        }
    }

    /// Grants count only if they are given, with the time at which they must be live.
    pub fn decide(&self, call: &Call, site: &Site, grants: Option<(&Standing, Time)>) -> Decision {
        if let Some(rule) = self.fixed_bar(call.tool, call.caller, site) {
            return Decision::deny(rule);
        }
        let mut confinement = self.confinement(call.caller, site.layout);
        let site =
            &Site { files: &Snapshot::of(site.files, confinement.directory.clone()), ..*site };
        let contents = Contents::of(call, &confinement.directory, site);
        if let Some(worktree) = contents.line().and(call.caller.worktree.as_ref()) {
            confinement.open_repository(worktree);
        }
        let (contents, memo) = (&contents, Memo::default());
        let judge = Judge { policy: self, call, contents, confinement: &confinement, site, memo };
        let parts = contents.parts();
        let mut verdicts: Vec<_> = parts.iter().filter_map(|part| judge.verdict(part)).collect();
        let loan = judge.loan(&mut verdicts);
        verdicts.extend(judge.forbidden(&loan).into_iter().chain(judge.unsealed_script()));

        let mut used: Vec<Grant> = Vec::new();
        if let Some((standing, now)) = grants {
            let found = verdicts.iter_mut().filter_map(|it| judge.cover(it, standing, now));
            used.extend(ask::distinct(found).into_iter().cloned());
        }
        let effect = verdicts.iter().map(|it| it.effect).max().unwrap_or(Permission::Deny);
        let decisive: Vec<_> = verdicts.iter().filter(|it| it.effect == effect).collect();
        let rules = ask::distinct(decisive.iter().flat_map(|it| &it.rules));

        let mut decision = Decision {
            effect,
            rules: rules.into_iter().cloned().collect(),
            remarks: remarks(&decisive),
            grants: used,
            findings: verdicts.iter().map(|verdict| judge.finding(verdict)).collect(),
            ..Decision::deny("")
        };
        if effect == Permission::Ask {
            let askings =
                ask::distinct(decisive.iter().flat_map(|it| it.askings.iter().map(AsRef::as_ref)));
            let escalates = ask::leading(&askings).into_iter().all(Asking::escalates);
            let terms = terms(&judge, &decisive, ask::terms(&askings, call.caller.job.is_some()));
            let (rules, remarks) = (decision.rules.clone(), decision.remarks.clone());
            let terms = Terms { rules, remarks, loan: loan.clone(), ..terms };
            if call.caller.unattended && !escalates {
                decision.effect = Permission::Deny;
                decision.rules.push(Decision::UNATTENDED.to_owned());
                decision.unasked = Some(Box::new(terms));
            } else {
                decision.terms = Some(terms);
            }
        }
        // Should the list be wrong about a command, it still changes nothing.
        if effect == Permission::Allow && decisive.iter().all(|it| it.as_read_only) {
            confinement.readable.append(&mut confinement.writable);
            confinement.network = false;
            decision.only_reads = true;
        }
        let version = site.tool(call.tool).and_then(|tool| tool.version);
        Decision { confinement: Confinement { loan, version, ..confinement }, ..decision }
    }

    /// A rule would keep `file_read` from this file, so a search must not look into it either.
    pub fn guards(
        &self,
        caller: &Caller,
        confinement: &Confinement,
        site: &Site,
        real: &Path,
    ) -> bool {
        let call = &Call { tool: READER, arguments: &serde_json::Value::Null, caller };
        let contents = &Contents::Opaque;
        Judge { policy: self, call, contents, confinement, site, memo: Memo::default() }
            .guards(real)
    }

    /// The strictest word of the rules that name this host and fit the rest of the call.
    pub fn word_on_host(&self, call: &Call, host: &str) -> Option<Permission> {
        let names = |pattern: &String| pattern != "*" && names_host(pattern, host);
        let own = self.rules.iter().filter(|rule| {
            rule.governs(call.tool)
                && rule.binds(call.caller)
                && rule.arguments.iter().all(|it| it.fits(call.arguments, rule.is_wary()))
        });
        own.filter(|rule| rule.hosts.iter().any(names)).map(|rule| rule.effect).max()
    }

    /// The names under which the parts of a call are doubted once it has ended `uncertain`.
    pub fn doubts(&self, call: &Call, site: &Site) -> BTreeSet<Digest> {
        let directory = self.confinement(call.caller, site.layout).directory;
        let contents = Contents::of(call, &directory, site);
        let name = |it: &Part| Some(part::doubt(call.tool, &it.shape(call, &contents, site)?));
        contents.parts().iter().filter_map(name).collect()
    }
}

/// In the order of the parts, so that rules' reasons come before what is said of the whole line.
fn remarks(decisive: &[&Judgment]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut all = decisive.iter().flat_map(|it| &it.remarks).filter(|it| seen.insert(*it));
    let mut shown: Vec<_> = all.by_ref().take(MOST_REMARKS).cloned().collect();
    shown
        .extend(Some(all.count()).filter(|more| *more > 0).map(|more| format!("And {more} more.")));
    shown
}

/// A grant is offered only if storing it would cover all that is asked about.
fn terms(judge: &Judge, asked: &[&Judgment], mut terms: Terms) -> Terms {
    let may_store = terms.choices.len() > 2 && asked.len() <= limits::GRANTS_OFFERED;
    let offers = may_store.then(|| asked.iter().map(|it| judge.offer(it)).collect());
    match offers.flatten() {
        Some::<Vec<Offer>>(offers) => terms.offers = ask::distinct(offers),
        None => terms.choices = vec![Choice::Once, Choice::Deny],
    }
    terms
}
