//! Layby alone, at sizes that no peer was run at. `docs/performance.md` has the methods.
//!
//! Usage: `cargo bench --bench scale -- parked|children|streams|rounds|churn [NUMBER]`

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod children;
mod churn;
#[path = "../measure/mod.rs"]
mod measure;
mod parked;
mod rounds;
mod streams;
#[path = "../../tests/support/mod.rs"]
mod support;

use measure::*;

fn main() {
    let figures = runtime().block_on(async {
        match () {
            () if is_asked("parked") => parked::measure(number_or(100_000)).await,
            () if is_asked("children") => children::measure(number_or(1000)).await,
            () if is_asked("streams") => streams::measure(number_or(1000)).await,
            () if is_asked("rounds") => rounds::measure(number_or(4096)).await,
            () if is_asked("churn") => churn::measure(number_or(60)).await,
            () => "name one of parked, children, streams, rounds and churn".into(),
        }
    });
    println!("{figures}");
}
