use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::Digest;

const PREFIX: &str = "layby-audit:";
/// Each node writes a chain of its own, and a record's number tells which.
const NUMBERS_IN_A_CHAIN: u64 = 1_000_000_000_000;

/// A place in the audit's chain. Its hash covers that record and every one before it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Checkpoint {
    pub sequence: u64,
    pub hash: Digest,
}

impl Checkpoint {
    /// Before the first record.
    pub const START: Self = Self { sequence: 0, hash: Digest([0; 32]) };

    pub fn start_of(chain: u64) -> Self {
        Self { sequence: chain.saturating_mul(NUMBERS_IN_A_CHAIN), ..Self::START }
    }

    pub fn chain_of(sequence: u64) -> u64 {
        sequence / NUMBERS_IN_A_CHAIN
    }

    pub fn chain(&self) -> u64 {
        Self::chain_of(self.sequence)
    }

    /// How many records its chain has up to here.
    pub fn length(&self) -> u64 {
        self.sequence % NUMBERS_IN_A_CHAIN
    }

    /// Every checkpoint in a text, whatever stands around each on its line. A line without one
    /// is an error, since passing over it would check less than was asked.
    pub fn all_in(text: &str) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        for (number, line) in (1..).zip(text.split('\n')) {
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let on_line: Option<Vec<_>> = line.split(PREFIX).skip(1).map(Self::leading).collect();
            found.extend(on_line.filter(|on_line| !on_line.is_empty()).ok_or_else(|| {
                format!("line {number} holds no checkpoint of the form {PREFIX}<number>:<hash>")
            })?);
        }
        if found.is_empty() { Err("it holds no checkpoint".to_owned()) } else { Ok(found) }
    }

    fn leading(text: &str) -> Option<Self> {
        let (sequence, rest) = text.split_once(':')?;
        let hash = rest.split(|character: char| !character.is_ascii_alphanumeric()).next()?;
        let hash = Digest(hex::FromHex::from_hex(hash).ok()?);
        Some(Self { sequence: sequence.parse().ok()?, hash })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}:{}", self.sequence, hex::encode(self.hash.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoints_are_found_in_a_log_and_a_mangled_one_is_not_passed_over() {
        let one = Checkpoint { sequence: 7, hash: Digest::of(&1) };
        let log = format!("\u{feff}{one}\r\n\r\n# note\r\nMonday {one} ok\n{{\"c\":\"{one}\"}}");
        assert_eq!(Checkpoint::all_in(&log), Ok(vec![one; 3]));
        for bad in ["", "# note", &format!("{one}\nlayby-au"), &format!("{one}0"), "layby-audit:7"]
        {
            assert!(Checkpoint::all_in(bad).is_err(), "{bad}");
        }
    }
}
