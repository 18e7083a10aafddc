//! `layby audit explain`.

use std::process::ExitCode;

use uuid::Uuid;

use super::Trail;
use crate::cli::{Fault, Output, output};
use crate::domain::story::{Evidence, Step};

pub async fn run(trail: &Trail, id: Uuid, output: Output) -> Result<ExitCode, Fault> {
    let mut evidence = Evidence::on(id);
    while let Some(filter) = evidence.wanted() {
        let keep = |sequence, record| drop(evidence.records.insert(sequence, record));
        evidence.damaged.extend(trail.each(&filter, keep).await?);
    }
    let story = evidence.story().map_err(Fault::Failed)?;
    output.show(&story, || {
        let row = |step: &Step| {
            let at = step.record.at.format("%F %T").to_string();
            [step.sequence.to_string(), at, step.summary.clone()]
        };
        let steps = output::table(["#", "TIME (UTC)", "WHAT"], story.records.iter().map(row));
        format!("{}\n\n{steps}", output::fields(&story.summary()))
    });
    Ok(ExitCode::SUCCESS)
}
