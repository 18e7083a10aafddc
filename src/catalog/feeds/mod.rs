//! Feeds: agents and skills that an organisation shares as static files. `docs/feeds.md` has the format.

mod build;
mod client;
mod install;
mod sync;

pub use self::build::build;
pub use self::sync::{Synced, sync_all};
use crate::domain::Digest;

const SKILL_INDEX: &str = ".well-known/agent-skills/index.json";
const AGENT_INDEX: &str = "subagents/v1/index.json";

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Digest::of_bytes(bytes).0))
}

/// The definition, if it can stand in a feed under that name.
fn check_agent(name: &str, bytes: &[u8]) -> Result<crate::domain::Agent, String> {
    let text = crate::config::decode_text(utf8(bytes)?)?;
    let agent = super::definition::from_file("", &text).map_err(|it| it.reason)?;
    match agent.name == name {
        true => Ok(agent),
        false => {
            Err(format!("its front matter has the name {}", super::values::quoted(&agent.name)))
        }
    }
}

fn utf8(bytes: &[u8]) -> Result<&[u8], &'static str> {
    str::from_utf8(bytes).map(|_| bytes).map_err(|_| "it is not UTF-8")
}
