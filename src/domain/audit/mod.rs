//! The audit: its records, their chain, and what can be told from them.

mod chain;
mod checkpoint;
mod filter;
mod record;
pub mod story;
pub mod verify;
pub mod words;

pub use chain::*;
pub use checkpoint::*;
pub use filter::*;
pub use record::*;
