//! What a button does, and the words by which a platform gives that back.

use std::fmt;
use std::str::FromStr;

use crate::domain::{ApprovalId, Choice, Scope};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Action {
    pub choice: Choice,
    pub scope: Option<Scope>,
    /// Which of a question's options, from 0.
    pub option: Option<usize>,
    /// The same answer goes to the other requests of its park.
    pub whole_park: bool,
}

impl From<Choice> for Action {
    fn from(choice: Choice) -> Self {
        Self { choice, scope: None, option: None, whole_park: false }
    }
}

impl Action {
    pub fn always(scope: Scope) -> Self {
        Self { scope: Some(scope), ..Choice::Always.into() }
    }

    pub fn option(index: usize) -> Self {
        Self { option: Some(index), ..Choice::Once.into() }
    }

    pub fn for_all(choice: Choice) -> Self {
        Self { whole_park: true, ..choice.into() }
    }

    /// It belongs in a menu or a later row.
    pub fn is_extra(self) -> bool {
        self.whole_park || self.scope.is_some()
    }

    /// A button's payload. Telegram allows 64 bytes.
    pub fn on(self, request: ApprovalId) -> String {
        format!("{request} {self}")
    }

    pub fn from_payload(payload: &str) -> Option<(ApprovalId, Self)> {
        let (request, action) = payload.split_once(' ')?;
        Some((request.parse().ok()?, action.parse().ok()?))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.option, self.scope) {
            (Some(index), _) => write!(f, "option_{index}"),
            (_, Some(scope)) => write!(f, "always_{scope}"),
            _ if self.whole_park => write!(f, "all_{}", self.choice),
            _ => self.choice.fmt(f),
        }
    }
}

impl FromStr for Action {
    type Err = ();

    fn from_str(word: &str) -> Result<Self, ()> {
        match word.split_once('_') {
            Some(("option", index)) => index.parse().map(Self::option).map_err(drop),
            Some(("always", scope)) => scope.parse().map(Self::always).map_err(drop),
            Some(("all", choice)) => choice.parse().map(Self::for_all).map_err(drop),
            _ => word.parse::<Choice>().map(Self::from).map_err(drop),
        }
    }
}
