//! What a check of the audit found, and how it is put to people.

use std::fmt;

use serde::Serialize;

use crate::domain::{Breach, Checkpoint, KeyId, Time, limits};

#[derive(Debug, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub records: u64,
    /// As many as there have been nodes at once.
    pub chains: u64,
    pub key: Option<KeyId>,
    pub findings: Vec<Finding>,
    /// Those past [`limits::AUDIT_FINDINGS`].
    pub more_findings: u64,
    /// The latest import, and the latest from under another key.
    pub imports: Vec<Import>,
    /// Changes of key before an import, which is how an operator accepts one.
    pub accepted: Vec<Finding>,
    /// The furthest of the given checkpoints that the chain passes through.
    pub matches_checkpoint: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Import {
    /// Of the record that tells of it, which follows those that it brought.
    pub sequence: u64,
    pub at: Time,
    pub previous_key: KeyId,
    pub same_key: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Finding {
    pub sequence: u64,
    pub through: u64,
    #[serde(flatten)]
    pub flaw: Flaw,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "flaw", rename_all = "snake_case")]
pub enum Flaw {
    Damaged,
    Edited,
    Missing,
    Unsealed,
    Cut,
    PastTheHead,
    HeadMissing,
    HeadForged,
    HeadDiffers,
    NoKey,
    OtherKey { key: KeyId },
    Broken { cause: Breach, at: Time },
    CheckpointDiffers,
    RolledBack,
    Unindexed,
}

impl Verification {
    pub(super) fn new(key: Option<KeyId>) -> Self {
        Self {
            ok: true,
            records: 0,
            chains: 0,
            key,
            findings: Vec::new(),
            more_findings: 0,
            imports: Vec::new(),
            accepted: Vec::new(),
            matches_checkpoint: None,
        }
    }

    /// Records in a row with the same flaw are one finding.
    pub fn add(&mut self, sequence: u64, through: u64, flaw: Flaw) {
        self.ok = false;
        let is_full = self.findings.len() == limits::AUDIT_FINDINGS;
        match self.findings.last_mut() {
            Some(last) if last.flaw == flaw && last.through.checked_add(1) == Some(sequence) => {
                last.through = through;
            }
            _ if is_full => self.more_findings += 1,
            _ => self.findings.push(Finding { sequence, through, flaw }),
        }
    }

    pub(super) fn import(&mut self, import: Import) {
        self.imports.retain(|earlier| import.same_key && !earlier.same_key);
        self.imports.push(import);
        let is_change_of_key = |it: &mut Finding| {
            matches!(it.flaw, Flaw::Broken { cause: Breach::KeyChanged, .. })
                && Checkpoint::chain_of(it.sequence) == Checkpoint::chain_of(import.sequence)
        };
        self.accepted.extend(self.findings.extract_if(.., is_change_of_key));
        self.accepted.truncate(limits::AUDIT_FINDINGS);
        self.ok = self.findings.is_empty() && self.more_findings == 0;
    }
}

fn span(first: u64, last: u64) -> String {
    let chain = Checkpoint::chain_of(last);
    match last {
        0 => "the empty audit".to_owned(),
        _ if last == Checkpoint::start_of(chain).sequence => format!("chain {chain}"),
        _ if first == last => format!("record {first}"),
        _ => format!("records {first} to {last}"),
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", span(self.sequence, self.through))?;
        f.write_str(match self.flaw {
            Flaw::Damaged => "damaged, and cannot be read",
            Flaw::Edited => "edited: the hash does not follow from the text and the record before",
            Flaw::Missing => "missing, which leaves a gap",
            Flaw::Unsealed => "not sealed by audit.key, so rewritten or added without it",
            Flaw::Cut => "cut from the end; the head says that they were written",
            Flaw::PastTheHead => "past the head, which was put back to an earlier one",
            Flaw::HeadMissing => "the head is missing, so later records may have been cut",
            Flaw::HeadForged => "the head's seal is false, so later records may have been cut",
            Flaw::HeadDiffers => "not what the head says was written",
            Flaw::NoKey => {
                "audit.key is missing, so no seal can be checked. Put it back before the service starts"
            }
            Flaw::OtherKey { key } => {
                return write!(
                    f,
                    "sealed by key {key}, which is not the one in audit.key. Put that key back before the service starts"
                );
            }
            Flaw::Broken { cause, at } => {
                return write!(f, "at {} {}", at.format("%F %T UTC"), cause.explained());
            }
            Flaw::CheckpointDiffers => {
                "not as in the checkpoint, so this record or an earlier one was replaced, or the checkpoint is of another audit"
            }
            Flaw::RolledBack => {
                "in the checkpoint but not in the store, which was cut or rolled back"
            }
            Flaw::Unindexed => "left out of the index, so filters and `explain` can miss them",
        })
    }
}

impl Breach {
    pub fn explained(self) -> &'static str {
        match self {
            Self::KeyChanged => {
                "the store was found sealed by another key: audit.key was lost or replaced, or earlier records were rewritten without it"
            }
            Self::HeadMissing => {
                "the store was found without its head, so earlier records may have been cut or rewritten"
            }
            Self::HeadForged => {
                "the store was found with a false head, so earlier records may have been cut or rewritten"
            }
            Self::HeadBehind => {
                "the store was found with records past its head, so they may have been added or cut"
            }
        }
    }
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sequence, at) = (self.sequence, self.at.format("%F %T UTC"));
        write!(f, "What precedes record {sequence} was imported at {at}")?;
        match self.same_key {
            true => f.write_str(", from a backup that this same key had sealed."),
            false => write!(
                f,
                ", from a backup sealed by another key ({}). This key vouches for it only since then; for the time before, only a checkpoint does.",
                self.previous_key
            ),
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chains =
            if self.chains > 1 { format!(" in {} chains", self.chains) } else { String::new() };
        let records =
            format!("{} record{}{chains}", self.records, if self.records == 1 { "" } else { "s" });
        match self.key.filter(|_| self.ok) {
            Some(key) => write!(f, "The audit is intact: {records}, under key {key}.")?,
            None => write!(f, "The audit does NOT verify ({records} read).")?,
        }
        for finding in &self.findings {
            write!(f, "\n  {finding}")?;
        }
        if self.more_findings > 0 {
            write!(f, "\n  and {} more", self.more_findings)?;
        }
        for import in &self.imports {
            write!(f, "\n{import}")?;
        }
        for finding in &self.accepted {
            write!(f, "\nAccepted by a later import: {finding}.")?;
        }
        match self.matches_checkpoint {
            _ if !self.ok => Ok(()),
            Some(_) if self.chains > 1 => f.write_str("\nIt matches the checkpoint."),
            Some(sequence) => write!(f, "\nIt matches the checkpoint at record {sequence}."),
            None => {
                f.write_str("\nWithout --checkpoint, a store put back to an older copy passes too.")
            }
        }
    }
}
