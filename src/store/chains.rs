//! The writer's end of the audit: it numbers, chains and seals the records of a group of commits.

use std::collections::BTreeMap;

use chrono::Utc;
use uuid::Uuid;

use crate::domain::{
    AuditEntry, AuditHead, AuditKey, AuditLine, AuditRecord, Chain, Checkpoint, Fact,
};

/// What an accepted commit leaves for the audit.
pub enum Audited {
    New(Box<AuditEntry>),
    /// From a backup.
    Restored(AuditLine),
    /// Ends a backup's records of one chain.
    RestoredHead(AuditHead),
    /// What the store held of the chain when it was opened. One that `is_used` must have a head.
    Resumed {
        head: Option<AuditHead>,
        last: Checkpoint,
        is_used: bool,
    },
}

/// To be stored with the group.
#[derive(Default)]
pub struct Written {
    /// Without the record, if this release cannot read it.
    pub lines: Vec<(AuditLine, Option<AuditRecord>)>,
    pub heads: BTreeMap<u64, AuditHead>,
}

#[derive(Clone)]
pub struct Chains {
    chain: Chain,
    /// The last record from a backup, until its head has come.
    restored_to: Option<Checkpoint>,
}

impl Chains {
    pub fn new(key: AuditKey) -> Self {
        Self { chain: Chain::new(key), restored_to: None }
    }

    pub fn take<'a>(&mut self, audited: impl IntoIterator<Item = &'a Audited>) -> Written {
        let (mut written, mut is_touched) = (Written::default(), false);
        for item in audited {
            is_touched = true;
            match item {
                Audited::New(entry) => {
                    self.end_headless(None, &mut written);
                    written.lines.push((self.chain.append(entry), Some(entry.record.clone())));
                }
                Audited::Restored(line) => {
                    self.end_headless(Some(line.place().chain()), &mut written);
                    self.restored_to = Some(line.place());
                    written.lines.push((line.clone(), line.entry().map(|entry| entry.record)));
                }
                Audited::RestoredHead(head) => {
                    let (chain, own) = (head.end.chain(), self.chain.head().end);
                    self.end_headless(Some(chain), &mut written);
                    let last = self.restored_to.take().or((own.chain() == chain).then_some(own));
                    let facts =
                        self.chain.adopt(*head, last.unwrap_or(Checkpoint::start_of(chain)));
                    self.note(facts, &mut written);
                }
                Audited::Resumed { last, is_used: false, .. } => self.chain.begin(last.chain()),
                Audited::Resumed { head, last, .. } => {
                    let breach = self.chain.resume(*head, *last);
                    if breach.is_some() {
                        tracing::error!(
                            "the audit's chain is broken; `layby audit verify` says how"
                        );
                    }
                    self.note(breach, &mut written);
                }
            }
        }
        if is_touched {
            self.note(None, &mut written);
        }
        written
    }

    /// Puts on record that a backup's chain came without its head, unless that chain goes on.
    fn end_headless(&mut self, going_on: Option<u64>, written: &mut Written) {
        if let Some(last) = self.restored_to.take_if(|last| Some(last.chain()) != going_on) {
            let breach = self.chain.resume(None, last);
            self.note(breach, written);
        }
    }

    /// Appends the facts, and seals the head.
    fn note(&mut self, facts: impl IntoIterator<Item = Fact>, written: &mut Written) {
        for fact in facts {
            let entry = AuditEntry::of_the_chain(Uuid::now_v7(), Utc::now(), fact);
            written.lines.push((self.chain.append(&entry), Some(entry.record)));
        }
        let head = self.chain.head();
        written.heads.insert(head.end.chain(), head);
    }
}
