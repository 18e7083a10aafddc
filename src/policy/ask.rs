//! The terms of a request, from all the rules that ask about its call.

use super::file::{Asking, Unattended, items};
use crate::domain::{Address, Choice, Panel, Terms};

impl Asking {
    pub fn names_approvers(&self) -> bool {
        self.approvers.is_some() || self.quorum > Some(1) || self.exclude_requester == Some(true)
    }

    pub fn panel(&self) -> Panel {
        let requester = || vec![Panel::REQUESTER.to_owned()];
        Panel {
            approvers: self.approvers.as_ref().map_or_else(requester, |named| named.0.clone()),
            quorum: self.quorum.unwrap_or(1),
            exclude_requester: self.exclude_requester.unwrap_or(false),
        }
    }

    /// A grant counts only where the choice that gives it is offered.
    pub fn offers(&self, choice: Choice) -> bool {
        let is_listed = self.choices.is_none() || items(&self.choices).contains(&choice);
        !choice.stores_grants() || (is_listed && !self.names_approvers())
    }

    pub fn escalates(&self) -> bool {
        self.unattended == Some(Unattended::Escalate)
    }
}

/// A channel written as `<platform>:<channel>`.
pub fn address(written: &str) -> Option<Address> {
    let (platform, channel) = written.trim().split_once(':')?;
    (!platform.is_empty() && !channel.is_empty()).then(|| Address {
        platform: platform.to_ascii_lowercase(),
        channel: channel.to_owned(),
        thread: String::new(),
    })
}

/// Those who speak for the call. Named approvers see all of it, so where there are any, the
/// requester is not asked as well.
pub fn leading<'a>(askings: &[&'a Asking]) -> Vec<&'a Asking> {
    let named = askings.iter().any(|asking| asking.names_approvers());
    askings.iter().copied().filter(|asking| asking.names_approvers() == named).collect()
}

/// The strictest reading of them all.
pub fn terms(askings: &[&Asking], for_job: bool) -> Terms {
    // A job's own grant outlasts any session, so it is offered only where `always` is.
    let offered = |choice: &Choice| {
        let choice = if for_job && choice.stores_grants() { Choice::Always } else { *choice };
        askings.iter().all(|asking| asking.offers(choice))
    };
    let always_by = askings.iter().filter_map(|asking| Some(asking.always_by.clone()?.0));
    Terms {
        panels: distinct(leading(askings).into_iter().map(Asking::panel)),
        choices: Choice::ALL.iter().copied().filter(offered).collect(),
        always_by: distinct(always_by),
        for_job,
        post_to: distinct(askings.iter().filter_map(|it| address(it.post_to.as_ref()?))),
        expires: askings.iter().filter_map(|asking| asking.expires).min(),
        remind: askings.iter().filter_map(|asking| asking.remind).min(),
        grant_expires: askings.iter().filter_map(|asking| asking.grant_expires).min(),
        ..Terms::default()
    }
}

/// Keeps the order. For lists that a policy's size keeps short.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
