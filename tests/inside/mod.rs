//! Tests that need the crate's private parts. `src/lib.rs` includes them in its unit tests.

mod bash;
mod bounds;
mod compaction;
mod desk;
mod diffs;
mod fixture;
mod machines;
mod manual;
mod properties;
mod rules;
mod sim;

/// As in the binary. The simulation spends much of its time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
