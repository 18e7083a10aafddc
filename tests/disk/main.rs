//! Power loss and sick disks, seen and caused from outside the binary. These need `strace` and
//! `unshare`, so `scripts/test-disk` runs them and a plain `cargo test` does not.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

#[path = "../support/mod.rs"]
mod support;

mod image;
mod older_kernels;
mod power;
mod sick;
mod strace;
