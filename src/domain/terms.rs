use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Address, Choice, Extent, Loan, PersonId, Scope, Shape, Span, text};

/// How a call that needs approval may get it.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Those that make it ask.
    pub rules: Vec<String>,
    /// What approvers should know: a rule's reason, or what cannot be known of a command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// Each must reach its quorum.
    pub panels: Vec<Panel>,
    pub choices: Vec<Choice>,
    /// Whoever gives `always` must be on each of these lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub always_by: Vec<Vec<String>>,
    /// The grants that `session` or `always` would store.
    pub offers: Vec<Offer>,
    /// The choice `session` stores them for the job that asks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub for_job: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant_expires: Option<Span>,
    #[serde(skip_serializing_if = "Loan::is_empty")]
    pub loan: Loan,
    /// Where the prompt goes, besides the session's own thread.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub post_to: Vec<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remind: Option<Span>,
}

/// People of whom a number must say yes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    /// Names, accounts, `role:<role>` or `requester`.
    pub approvers: Vec<String>,
    pub quorum: u8,
    pub exclude_requester: bool,
}

impl Panel {
    pub const REQUESTER: &str = "requester";

    pub fn describe(&self, requester: &PersonId) -> String {
        let name = |name: &String| match name.eq_ignore_ascii_case(Self::REQUESTER) {
            true => requester.to_string(),
            false => name.clone(),
        };
        let names = self.approvers.iter().map(name).collect::<Vec<_>>().join(", ");
        let is_one = (self.quorum, self.approvers.len()) == (1, 1);
        let quorum = if is_one { String::new() } else { format!("{} of ", self.quorum) };
        let but =
            if self.exclude_requester { format!(" (not {requester})") } else { String::new() };
        format!("{quorum}{names}{but}")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub shape: Shape,
    /// `None` for a call that happens in no folder.
    pub directory: Option<PathBuf>,
    pub repository: Option<PathBuf>,
}

impl Offer {
    pub fn extent(&self, scope: Scope) -> Option<Extent> {
        match (scope, &self.directory) {
            (Scope::Anywhere, _) | (Scope::Directory, None) => Some(Extent::Anywhere),
            (Scope::Directory, Some(directory)) => Some(Extent::Directory(directory.clone())),
            (Scope::Repository, _) => self.repository.clone().map(Extent::Repository),
        }
    }
}

impl Terms {
    /// A yes or a no from any one of them.
    pub fn once_by(approvers: Vec<String>) -> Self {
        let panels = vec![Panel { approvers, quorum: 1, exclude_requester: false }];
        Self { panels, choices: vec![Choice::Once, Choice::Deny], ..Self::default() }
    }

    /// The scopes in which `always` can be given, the narrowest first.
    pub fn scopes(&self) -> Vec<Scope> {
        let fits = |scope: &Scope| self.offers.iter().all(|offer| offer.extent(*scope).is_some());
        let offered = self.choices.contains(&Choice::Always);
        Scope::ALL.iter().copied().filter(|scope| offered && fits(scope)).collect()
    }

    pub fn session_label(&self) -> &'static str {
        if self.for_job { "This job" } else { "This session" }
    }

    pub fn approvers(&self, requester: &PersonId) -> String {
        self.panels.iter().map(|panel| panel.describe(requester)).collect::<Vec<_>>().join(" and ")
    }

    /// Exactly what each choice would store, one line for each.
    pub fn describe_offers(&self, tool: &str) -> Vec<String> {
        let session = self.choices.contains(&Choice::Session).then_some((Choice::Session, None));
        let always = self.scopes().into_iter().map(|scope| (Choice::Always, Some(scope)));
        let describe = |(choice, scope)| self.describe_offer(tool, choice, scope);
        session.into_iter().chain(always).filter_map(describe).collect()
    }

    /// `None` for a choice that stores nothing.
    pub fn describe_offer(
        &self,
        tool: &str,
        choice: Choice,
        scope: Option<Scope>,
    ) -> Option<String> {
        let label = match (choice, scope) {
            (Choice::Session, _) => self.session_label().to_owned(),
            (Choice::Always, None | Some(Scope::Directory)) => "Always".to_owned(),
            (Choice::Always, Some(wider)) => format!("Always ({wider})"),
            (Choice::Once | Choice::Deny, _) => return None,
        };
        let scope = scope.or(self.for_job.then_some(Scope::Directory));
        let grant = |offer: &Offer| match scope.and_then(|scope| offer.extent(scope)) {
            Some(extent) => format!("{} {extent}", offer.shape.describe(tool)),
            None => offer.shape.describe(tool),
        };
        let grants: Vec<_> = self.offers.iter().map(grant).collect();
        let lasts = self.grant_expires.map(|span| format!(", for {span}")).unwrap_or_default();
        Some(text::exact(&format!("{label}: {}{lasts}", grants.join("; ")).replace('\n', "\\n")))
    }
}

super::keywords! {
    /// What a policy says of a call, from the most lenient to the strictest.
    Permission { Allow = "allow", Ask = "ask", Deny = "deny" }
}
