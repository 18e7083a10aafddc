use clap::Subcommand;
use serde_json::{Value, json};

use super::output::{self, Output};
use super::short_id::{self, ShortId};
use super::{Client, Fault};
use crate::domain::{Note, Notebook, text};

const TEXT_SHOWN: usize = 70;

#[derive(Subcommand)]
pub enum Command {
    /// List notes and candidates, oldest first
    List,
    /// Show all of one
    Show {
        /// The note's id, or its end
        id: ShortId,
    },
    /// Remove one
    Forget {
        /// The note's id, or its end
        id: ShortId,
    },
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    match command {
        Command::List => {
            let list = client.list::<Note>("/v1/memory").await?;
            let row = |it: &Note| {
                [
                    short_id::shown(it.id),
                    book(it),
                    it.by.to_string(),
                    output::age(it.at),
                    text::excerpt(&it.text, TEXT_SHOWN),
                ]
            };
            output.show(&list, || match list.items.is_empty() {
                true => "No notes.".to_owned(),
                false => {
                    output::table(["ID", "IN", "BY", "AGE", "NOTE"], list.items.iter().map(row))
                }
            });
        }
        Command::Show { id } => {
            let id = id.note(client).await?;
            let note: Note = client.get(&format!("/v1/memory/{id}")).await?;
            let fields = [
                ("Note", Some(note.id.to_string())),
                ("In", Some(book(&note))),
                ("By", Some(note.by.to_string())),
                ("Written", Some(output::time(note.at))),
                ("Session", Some(note.session.to_string())),
                ("Project", Some(note.project.display().to_string())),
                ("Found by", note.found_by.map(|run| run.to_string())),
            ];
            output.show(&note, || {
                format!("{}\n\n{}", output::fields(&fields), text::visible(&note.text))
            });
        }
        Command::Forget { id } => {
            let id = id.note(client).await?;
            let forgotten: Value =
                client.post(&format!("/v1/memory/{id}/forget"), &json!({})).await?;
            output.show(&forgotten, || format!("forgot {id}"));
        }
    }
    Ok(())
}

fn book(note: &Note) -> String {
    match note.book {
        Notebook::Team => "team",
        Notebook::Personal(_) => "personal",
        Notebook::Candidates(_) => "candidate",
    }
    .to_owned()
}
