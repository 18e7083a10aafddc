//! `layby audit explain`.

use std::process::ExitCode;

use super::Trail;
use crate::cli::short_id::ShortId;
use crate::cli::{Fault, Output, output};
use crate::domain::AuditRecord;
use crate::domain::story::{Evidence, StoryLine};

pub async fn run(trail: &Trail, id: &ShortId, output: Output) -> Result<ExitCode, Fault> {
    let ids_in = |AuditRecord { fact, .. }: &AuditRecord| {
        fact.call().map(|it| it.0).into_iter().chain(fact.approval().map(|it| it.0)).collect()
    };
    let mut evidence = Evidence::on(trail.find(id, "call or request", ids_in).await?);
    while let Some(filter) = evidence.wanted() {
        let keep = |sequence, record| drop(evidence.records.insert(sequence, record));
        evidence.damaged.extend(trail.each(&filter, keep).await?);
    }
    let story = evidence.story().map_err(Fault::Failed)?;
    output.show(&story, || {
        let row = |step: &StoryLine| {
            let at = step.record.at.format("%F %T").to_string();
            [step.sequence.to_string(), at, step.summary.clone()]
        };
        let steps = output::table(["#", "TIME (UTC)", "WHAT"], story.records.iter().map(row));
        format!("{}\n\n{steps}", output::fields(&story.summary()))
    });
    Ok(ExitCode::SUCCESS)
}
