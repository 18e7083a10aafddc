//! Past policies and grants, from the audit.

use std::collections::BTreeMap;

use crate::cli::Fault;
use crate::cli::audit::Trail;
use crate::domain::{Audience, AuditFilter, Fact, FactKind, Grant, Time};
use crate::policy::review::GrantHistory;

pub struct StoredPolicy {
    pub text: String,
    pub since: Time,
}

/// Reads the audit, and counts the records that are too damaged to say what they were.
pub struct History<'a> {
    pub trail: &'a Trail,
    pub audience: Option<Audience>,
    pub until: Option<Time>,
    pub damaged: usize,
}

impl History<'_> {
    fn filter(&self, kind: FactKind) -> AuditFilter {
        let (audience, until) = (self.audience, self.until);
        AuditFilter { kind: Some(kind), audience, until, ..AuditFilter::default() }
    }

    /// The last version of each audience whose hash starts so.
    pub async fn policies(
        &mut self,
        hash: &str,
    ) -> Result<BTreeMap<Audience, StoredPolicy>, Fault> {
        let (filter, mut last) = (self.filter(FactKind::PolicyAdopted), BTreeMap::new());
        let unreadable = self.trail.each(&filter, |_, record| {
            if let (Some(audience), Fact::PolicyAdopted { policy, text }) =
                (record.audience, record.fact)
                && hex::encode(policy.0).starts_with(hash)
                && last.get(&audience).is_none_or(|it: &StoredPolicy| it.since <= record.at)
            {
                last.insert(audience, StoredPolicy { text, since: record.at });
            }
        });
        self.damaged += unreadable.await?.len();
        Ok(last)
    }

    pub async fn grant_changes(&mut self) -> Result<GrantHistory, Fault> {
        let mut changes = GrantHistory::default();
        for kind in GrantHistory::KINDS {
            let filter = self.filter(kind);
            let unreadable =
                self.trail.each(&filter, |sequence, record| changes.take(sequence, record));
            self.damaged += unreadable.await?.len();
        }
        Ok(changes)
    }

    pub async fn live_grants(&mut self, at: Time) -> Result<Vec<Grant>, Fault> {
        let standing = self.grant_changes().await?.outcome();
        Ok(standing.grants().filter(|grant| grant.is_live(at)).cloned().collect())
    }

    pub fn warning(&self) -> Option<String> {
        let words = "Damaged audit records are left out; `layby audit verify` lists them.";
        (self.damaged > 0).then(|| words.to_owned())
    }
}
