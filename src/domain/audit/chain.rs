//! The audit's hash chain. The hashes need no key, so anyone can check them against a
//! checkpoint. The seals do, so nobody without it can make a changed chain look whole.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use crate::domain::{AuditEntry, AuditRecord, Checkpoint, Digest, Fact, Time};

const BEFORE_SEQUENCE: &str = r#"{"sequence":"#;

/// It has no `Debug` and no `Serialize`, so it cannot slip into a log or a backup.
#[derive(Clone)]
pub struct AuditKey(Hmac<Sha256>);

/// Tells keys apart without giving them away.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyId(
    #[serde(with = "hex")]
    #[schemars(with = "String")]
    [u8; 8],
);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seal(
    #[serde(with = "hex")]
    #[schemars(with = "String")]
    [u8; 16],
);

impl AuditKey {
    pub fn new(secret: &str) -> Self {
        // Hashed first, as HMAC itself does to a long key, and padded with zeros to its block.
        let mut block = hmac::digest::Key::<Hmac<Sha256>>::default();
        block.iter_mut().zip(Sha256::digest(secret)).for_each(|(place, byte)| *place = byte);
        Self(Hmac::new(&block))
    }

    pub fn id(&self) -> KeyId {
        KeyId(self.sign(&[b"key"]))
    }

    pub fn sealed_line(&self, line: &AuditLine) -> bool {
        self.seal_record(line.place.hash) == line.seal
    }

    pub fn sealed_head(&self, head: &AuditHead) -> bool {
        self.seal_head(head.end) == *head
    }

    /// For what the console hands to a browser and must know again.
    pub fn vouch(&self, words: &[u8]) -> [u8; 32] {
        self.sign(&[b"console", words])
    }

    fn seal_record(&self, hash: Digest) -> Seal {
        Seal(self.sign(&[b"record", &hash.0]))
    }

    /// Signed under another word, so that no record's seal can pass for the end of the chain.
    fn seal_head(&self, end: Checkpoint) -> AuditHead {
        let seal = Seal(self.sign(&[b"head", &end.sequence.to_be_bytes(), &end.hash.0]));
        AuditHead { end, key: self.id(), seal }
    }

    fn sign<const BYTES: usize>(&self, parts: &[&[u8]]) -> [u8; BYTES] {
        let mac = parts.iter().fold(self.0.clone(), Mac::chain_update).finalize().into_bytes();
        mac.first_chunk().copied().unwrap_or([0; BYTES])
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Where the chain ends, by which a cut tail is recognised.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditHead {
    #[serde(flatten)]
    pub end: Checkpoint,
    pub key: KeyId,
    pub seal: Seal,
}

/// A record as it was written: one line of JSON. It is stored, served and exported as these
/// bytes and never serialised again, so its hash holds whatever fields a later release adds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AuditLine {
    text: String,
    place: Checkpoint,
    seal: Seal,
    /// Where the fields after the seal begin.
    fields_at: usize,
}

impl AuditLine {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn sequence(&self) -> u64 {
        self.place.sequence
    }

    /// Its number, and the hash that it claims.
    pub fn place(&self) -> Checkpoint {
        self.place
    }

    /// `None` for a record that this release cannot read.
    pub fn entry(&self) -> Option<AuditEntry> {
        serde_json::from_str(&self.text).ok()
    }

    pub fn follows(&self, previous: Digest) -> bool {
        let fields = self.text.get(self.fields_at..).unwrap_or_default();
        hash(previous, self.place.sequence, fields) == self.place.hash
    }

    fn parse(text: String) -> Option<Self> {
        let (number, rest) = text.strip_prefix(BEFORE_SEQUENCE)?.split_once(r#","hash":""#)?;
        let (hash, rest) = rest.split_once(r#"","seal":""#)?;
        let (seal, fields) = rest.split_once(r#"","#)?;
        let sequence = number.parse().ok().filter(|sequence| *sequence > 0)?;
        let place = Checkpoint { sequence, hash: Digest(hex::FromHex::from_hex(hash).ok()?) };
        let (seal, fields_at) =
            (Seal(hex::FromHex::from_hex(seal).ok()?), text.len() - fields.len());
        // The hash covers neither itself nor the seal, so they must have one spelling.
        let is_as_written = text.get(..fields_at) == Some(&opening(place, seal));
        // Replies and exports are made by joining lines, so none may be anything but one object.
        let is_one_object =
            !text.contains(['\n', '\r']) && serde_json::from_str::<IgnoredAny>(&text).is_ok();
        (is_as_written && is_one_object).then_some(Self { text, place, seal, fields_at })
    }
}

impl TryFrom<String> for AuditLine {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(text).ok_or("it is not an audit record")
    }
}

impl From<AuditLine> for String {
    fn from(line: AuditLine) -> Self {
        line.text
    }
}

fn opening(Checkpoint { sequence, hash }: Checkpoint, seal: Seal) -> String {
    let (hash, seal) = (hex::encode(hash.0), hex::encode(seal.0));
    format!(r#"{BEFORE_SEQUENCE}{sequence},"hash":"{hash}","seal":"{seal}","#)
}

/// Covers the previous hash, and the line less its own hash and seal.
fn hash(previous: Digest, sequence: u64, fields: &str) -> Digest {
    let start = Sha256::new().chain_update(previous.0);
    let whole = start.chain_update(format!("{BEFORE_SEQUENCE}{sequence},")).chain_update(fields);
    Digest(whole.finalize().into())
}

crate::domain::keywords! {
    /// Why a stored head cannot be trusted.
    Breach {
        KeyChanged = "key_changed",
        HeadMissing = "head_missing",
        HeadForged = "head_forged",
        /// Records follow it.
        HeadBehind = "head_behind",
    }
}

/// The growing end of the chain. It is held in memory, so no commit builds on a stored head
/// that was not checked.
#[derive(Clone)]
pub struct Chain {
    key: AuditKey,
    end: Checkpoint,
}

impl Chain {
    pub fn new(key: AuditKey) -> Self {
        Self { key, end: Checkpoint::START }
    }

    /// Turns to a chain that has no records yet.
    pub fn begin(&mut self, chain: u64) {
        self.end = Checkpoint::start_of(chain);
    }

    /// Goes on from what is stored, of which `last` is the last record. The fact has to be
    /// appended before any other, or the next seal would vouch for what it tells of.
    pub fn resume(&mut self, head: Option<AuditHead>, last: Checkpoint) -> Option<Fact> {
        // From the head where it can, so that records cut from the tail stay missing.
        let ahead = head.filter(|head| head.end.sequence >= last.sequence);
        self.end = ahead.map_or(last, |head| head.end);
        let cause = match head {
            None => Breach::HeadMissing,
            Some(_) if ahead.is_none() => Breach::HeadBehind,
            Some(head) if self.key.sealed_head(&head) => return None,
            Some(head) if head.key != self.key.id() => Breach::KeyChanged,
            Some(_) => {
                self.end = last;
                Breach::HeadForged
            }
        };
        Some(Fact::ChainBroken { cause, previous_key: head.map(|head| head.key) })
    }

    /// Like [`Self::resume`] after an import, where another key is to be expected.
    pub fn adopt(&mut self, head: AuditHead, last: Checkpoint) -> Vec<Fact> {
        let breach = self
            .resume(Some(head), last)
            .filter(|fact| !matches!(fact, Fact::ChainBroken { cause: Breach::KeyChanged, .. }));
        [Fact::Imported { previous_key: head.key }].into_iter().chain(breach).collect()
    }

    pub fn append(&mut self, entry: &AuditEntry) -> AuditLine {
        let json = serde_json::to_string(entry).unwrap_or_default();
        let fields = json.strip_prefix('{').unwrap_or_default();
        let sequence = self.end.sequence.saturating_add(1);
        self.end = Checkpoint { sequence, hash: hash(self.end.hash, sequence, fields) };
        let seal = self.key.seal_record(self.end.hash);
        let text = opening(self.end, seal) + fields;
        AuditLine { fields_at: text.len() - fields.len(), text, place: self.end, seal }
    }

    pub fn head(&self) -> AuditHead {
        self.key.seal_head(self.end)
    }
}

impl AuditEntry {
    /// What a store says of the chain itself.
    pub fn of_the_chain(commit: Uuid, at: Time, fact: Fact) -> Self {
        Self { commit: commit.into(), record: AuditRecord::outside_runs(at, None, fact) }
    }
}
