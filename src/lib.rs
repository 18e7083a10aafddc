//! Layby is a self-hosted agent service. A run that calls a gated tool parks on disk,
//! survives any restart, resumes when the right person answers, and runs the call at most once.
//!
//! [`Layby`] builds the same command with [tools](Tool) and agents of your own.
//!
//! The modules are layers, and imports point down only; `docs/architecture.md` is the map.
//! The two types to read first are `machine::RunMachine` and `store::Store`.

#![cfg_attr(
    any(test, fuzzing),
    allow(
        missing_docs,
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing,
        clippy::string_slice
    )
)]

mod catalog;
mod chat;
mod cli;
mod config;
mod domain;
mod hooks;
mod http;
mod machine;
mod model;
mod net;
mod policy;
mod provider;
mod runtime;
mod store;
mod tools;

pub use cli::Layby;
pub use tools::custom::{Call, Tool};

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(test)]
#[path = "../tests/inside/mod.rs"]
mod inside;

/// The properties of our own parsers and codecs, for `tests/fuzz`.
#[cfg(any(test, fuzzing))]
pub mod properties {
    pub use crate::catalog::properties::agent_file;
    pub use crate::chat::properties::chat_text;
    pub use crate::config::properties::settings;
    pub use crate::model::properties::model_stream;
    pub use crate::policy::shell::properties::shell_line;
    pub use crate::store::properties::{backup, record};
}
