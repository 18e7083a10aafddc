//! `layby agents`, which reads the files and needs no service.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::output::{self, Output};
use super::policy::Desk;
use crate::config::{ConfigError, Home};
use crate::domain::{Agents, Audience, Person, PersonId, text};
use crate::http::view::AgentView;
use crate::policy::Caller;
use crate::runtime::Extensions;

#[derive(Subcommand)]
pub enum Command {
    /// List the definitions in force, and the files that are not
    List {
        /// Whose working directory is the project
        #[arg(long, default_value = "personal")]
        audience: Audience,
        /// Take this folder as the project
        #[arg(long, value_name = "DIR", conflicts_with = "audience")]
        project: Option<PathBuf>,
    },
}

pub fn run(
    home: &Home,
    extensions: &Extensions,
    command: Command,
    output: Output,
) -> Result<(), ConfigError> {
    let (Command::List { audience, project }, desk) = (command, Desk::open(home, extensions)?);
    let project = match project {
        Some(path) => path.canonicalize().map_err(|error| ConfigError::in_file(&path, error))?,
        None => {
            let admin = Caller::direct(audience, Person::unlisted(PersonId(Person::ADMIN.into())));
            desk.policy(audience)?.policy.confinement(&admin, &desk.layout).directory
        }
    };
    let catalog = desk.library().catalog(&desk.outline.agent_sources, &project);
    let agents = Agents { catalog, passed: &[] };
    let items: Vec<_> =
        agents.listed().map(|agent| AgentView::new(agent, extensions.toolbox.infos())).collect();
    let skipped = agents.skipped();
    output.show(&json!({"items": items, "skipped": skipped}), || {
        let table = output::table(["NAME", "FROM", "DESCRIPTION", "TOOLS"], items.iter().map(row));
        let warnings = items.iter().flat_map(|item| {
            item.warnings.iter().map(|warning| format!("warning {}: {warning}", item.source))
        });
        let skipped = skipped.iter().map(|it| format!("skipped {}: {}", it.file, it.reason));
        let notes: Vec<_> = warnings.chain(skipped).map(|line| text::one_line(&line)).collect();
        format!("{table}\n\n{}", notes.join("\n")).trim_end().to_owned()
    });
    Ok(())
}

fn row(item: &AgentView) -> [String; 4] {
    let tools = match item.tools.as_deref() {
        None => "all".to_owned(),
        Some([]) => "none".to_owned(),
        Some(tools) => tools.join(" "),
    };
    let denied: String = item.disallowed_tools.iter().map(|tool| format!(" -{tool}")).collect();
    let cut = if item.description.len() > output::CELL { "…" } else { "" };
    let description = format!("{}{cut}", text::head(&item.description, output::CELL));
    [item.name.clone(), item.level.to_string(), description, tools + &denied]
}
