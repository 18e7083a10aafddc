//! What the benchmarks of the real binary share.

// Each of them uses a different part.
#![allow(dead_code, unused_imports)]

mod client;
mod cycle;
mod meters;

pub use client::*;
pub use cycle::*;
pub use meters::*;

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// The first number on the command line.
pub fn number_or(usual: usize) -> usize {
    std::env::args().find_map(|word| word.parse().ok()).unwrap_or(usual)
}

pub fn is_asked(word: &str) -> bool {
    std::env::args().any(|given| given == word)
}
