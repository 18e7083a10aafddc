//! An embedding program whose tools misbehave. `MISTAKE` makes it misuse the builder too.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::convert::Infallible;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use layby::{Call, Layby, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Order {
    #[serde(deserialize_with = "touchy")]
    deed: String,
}

fn touchy<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    String::deserialize(from).inspect(|deed| assert!(deed != "unreadable", "cannot even read it"))
}

fn note(file: &str) {
    let path = Path::new(&std::env::var("LAYBY_HOME").unwrap()).join(file);
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.unwrap().write_all(b"x\n").unwrap();
}

struct Witness;

impl Drop for Witness {
    fn drop(&mut self) {
        note("dropped");
    }
}

async fn obey(Order { deed }: Order, _: Call) -> Result<String, String> {
    note(&deed);
    match deed.as_str() {
        "panic" => panic!("out of {}", deed.len()),
        "fail" => Err("no such order".into()),
        "leak" => Ok("the token is alice-test-token".into()),
        "flood" => Ok("é".repeat(5 << 20)),
        "block" => loop {
            std::thread::park();
        },
        _ => {
            let _witness = Witness;
            tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
            Ok(String::new())
        }
    }
}

fn main() -> ExitCode {
    let layby = Layby::new()
        .tool(Tool::new("act", "Acts.", obey))
        .tool(Tool::new("peek", "Looks.", obey).read_only());
    let plain = async |text: String, _| Ok::<_, Infallible>(text);
    let agent = json!({"description": "d", "prompt": "p"});
    match std::env::var("MISTAKE").unwrap_or_default().split_once(' ') {
        Some(("name", name)) => layby.tool(Tool::new(name, "d", obey)).main(),
        Some(("no", "description")) => layby.tool(Tool::new("mute", " ", obey)).main(),
        Some(("no", "struct")) => layby.tool(Tool::new("plain", "d", plain)).main(),
        Some(("no", "prompt")) => layby.agent("idle", json!({"description": "d"})).main(),
        Some(("two", "agents")) => layby.agent("twin", agent.clone()).agent("Twin", agent).main(),
        Some(("in", "runtime")) => actix::System::new().block_on(async { layby.main() }),
        _ => layby.main(),
    }
}
