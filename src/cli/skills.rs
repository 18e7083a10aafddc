use clap::Subcommand;
use serde_json::json;

use super::Fault;
use super::output::{self, Output};
use super::policy::Desk;
use crate::config::Home;
use crate::domain::{Skill, text};
use crate::runtime::Extensions;

#[derive(Subcommand)]
pub enum Command {
    /// List the skills, and the files that were skipped; needs no service
    List,
}

pub fn list(home: &Home, extensions: &Extensions, output: Output) -> Result<(), Fault> {
    let desk = Desk::open(home, extensions)?;
    let catalog = desk.library().catalog(&desk.outline.agent_sources, &desk.layout.sessions);
    let items: Vec<_> = catalog.skills.values().map(AsRef::as_ref).collect();
    let view = |it: &&Skill| {
        json!({
            "name": it.name,
            "description": it.description,
            "level": it.level,
            "source": it.source(),
            "resources": it.resources,
            "agent": it.subagent,
            "people_only": it.is_for_people,
        })
    };
    output.show(&json!({"items": Vec::from_iter(items.iter().map(view)), "skipped": catalog.skipped_skills}), || {
        let row = |it: &&Skill| {
            let agent = it.subagent.clone().unwrap_or_else(|| "-".to_owned());
            [
                it.name.clone(),
                it.level.to_string(),
                agent,
                text::excerpt(&it.description, output::CELL),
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
