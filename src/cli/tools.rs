use clap::Subcommand;

use super::output::{self, Output};
use super::{Client, Fault};
use crate::domain::text;
use crate::http::view::ToolView;

#[derive(Subcommand)]
pub enum Command {
    /// List the tools, and the audiences that are offered each
    List,
}

pub async fn list(client: &Client, output: Output) -> Result<(), Fault> {
    let list = client.list::<ToolView>("/v1/tools").await?;
    let row = |it: &ToolView| {
        let audiences =
            it.audiences.iter().map(ToString::to_string).reduce(|all, it| all + " " + &it);
        [
            it.name.clone(),
            audiences.unwrap_or_else(|| "none".to_owned()),
            text::excerpt(&it.description, output::CELL),
        ]
    };
    output.show(&list, || {
        output::table(["NAME", "OFFERED TO", "DESCRIPTION"], list.items.iter().map(row))
    });
    Ok(())
}
