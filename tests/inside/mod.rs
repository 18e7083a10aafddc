//! Tests that need the crate's private parts. `src/lib.rs` includes them in its unit tests.

mod desk;
mod machines;
mod properties;
mod sim;
