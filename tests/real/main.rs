//! The main job with real outside parts. `scripts/test-real` starts them and runs this.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod mcp;
mod model;
mod postgres;
mod synapse;
mod webdriver;
