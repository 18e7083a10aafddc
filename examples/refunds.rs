//! Layby with a tool that pays refunds, and an agent that is defined as the program starts.
//!
//! Add `refund = "ask"` under `[tools]` in the home's `policies/personal.toml`, and run
//! `SHOP=Acme cargo run --example refunds -- chat`.

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;

use layby::{Call, Layby, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Refund {
    /// The order's number.
    order: u64,
    /// How much to pay back.
    cents: u32,
}

/// A line in a file stands in for a payment service, which would take the id as its idempotency key.
async fn refund(Refund { order, cents }: Refund, call: Call) -> io::Result<String> {
    let path = std::env::var_os("LEDGER").unwrap_or("refunds.log".into());
    let line = format!("{} order {order}: {cents} cents, for {}\n", call.id(), call.requester());
    let mut ledger = File::options().create(true).append(true).open(path)?;
    ledger.write_all(line.as_bytes())?;
    ledger.sync_all()?;
    Ok(format!("Refunded {cents} cents on order {order}."))
}

fn main() -> ExitCode {
    // This comes first, because the program is run again to supervise each shell command.
    let layby = Layby::new();

    let shop = std::env::var("SHOP").unwrap_or("the shop".into());
    let clerk = json!({
        "description": format!("Settles complaints from customers of {shop}."),
        "prompt": format!("You are the refunds clerk of {shop}. Refund no more than was paid."),
        "tools": ["refund", "file_read"],
    });
    layby
        .tool(Tool::new("refund", "Pays money back to a customer.", refund))
        .agent("clerk", clerk)
        .main()
}
