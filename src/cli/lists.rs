//! `layby skills` and `layby tools`.

use clap::Subcommand;
use serde_json::json;

use super::output::{self, Output};
use super::policy::Desk;
use super::{Client, Fault};
use crate::config::Home;
use crate::domain::{Skill, text};
use crate::http::view::ToolView;
use crate::runtime::Program;

const DESCRIPTION_SHOWN: usize = 60;

#[derive(Subcommand)]
pub enum Command {
    /// List them
    List,
}

/// It reads the files, and needs no service.
pub fn skills(home: &Home, program: &Program, output: Output) -> Result<(), Fault> {
    let desk = Desk::open(home, program)?;
    let catalog = desk.library().catalog(&desk.outline.agent_sources, &desk.layout.sessions);
    let items: Vec<_> = catalog.skills.values().map(AsRef::as_ref).collect();
    output.show(&json!({"items": items, "skipped": catalog.skipped_skills}), || {
        let row = |it: &&Skill| {
            let agent = it.subagent.clone().unwrap_or_else(|| "-".to_owned());
            [
                it.name.clone(),
                it.level.to_string(),
                agent,
                text::excerpt(&it.description, DESCRIPTION_SHOWN),
            ]
        };
        let table =
            output::table(["NAME", "FROM", "RUNS IN", "DESCRIPTION"], items.iter().map(row));
        let skipped = catalog
            .skipped_skills
            .iter()
            .map(|it| text::one_line(&format!("skipped {}: {}", it.file, it.reason)));
        format!("{table}\n\n{}", Vec::from_iter(skipped).join("\n")).trim_end().to_owned()
    });
    Ok(())
}

pub async fn tools(client: &Client, output: Output) -> Result<(), Fault> {
    let list = client.list::<ToolView>("/v1/tools").await?;
    let row = |it: &ToolView| {
        let audiences =
            it.audiences.iter().map(ToString::to_string).reduce(|all, it| all + " " + &it);
        [
            it.name.clone(),
            audiences.unwrap_or_else(|| "none".to_owned()),
            text::excerpt(&it.description, DESCRIPTION_SHOWN),
        ]
    };
    output.show(&list, || {
        output::table(["NAME", "OFFERED TO", "DESCRIPTION"], list.items.iter().map(row))
    });
    Ok(())
}
