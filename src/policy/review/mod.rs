//! Questions about policies rather than calls: what is wrong with one, and how two differ.
//!
//! `cover` reasons about rules as they are written. Every example that is shown has been decided
//! by the engine itself, through [`Setting::decide`].

mod cases;
mod cover;
mod diff;
mod leniency;
mod lint;
mod probe;
mod replay;
mod suspects;
mod trial;
mod words;

pub use self::cases::{Case, CaseFile};
pub use self::diff::{Difference, Direction, Ruling, diff};
pub use self::lint::{Known, Slip, SlipKind, lint, outgrows};
pub use self::replay::{Changed, GrantHistory, Replay, Replayed};
pub use self::trial::{Setting, Trial, Version};
pub use self::words::RuleSummary;
