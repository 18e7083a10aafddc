//! A session's unfinished runs, each under its owner.

use std::collections::BTreeMap;

use chrono::Utc;

use crate::cli::chat::progress::Live;
use crate::cli::output;
use crate::cli::tint::{Tint, Tinted};
use crate::domain::{RunId, text};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const FRAME_MILLIS: i64 = 100;

type Runs = BTreeMap<RunId, Live>;

pub fn rows(runs: &Runs) -> Vec<Tinted> {
    let mut branches = Vec::new();
    // A child can outlive the turn that spawned it.
    let roots = runs.iter().filter(|(_, run)| run.parent.is_none_or(|it| !runs.contains_key(&it)));
    roots.for_each(|(id, run)| grow(runs, (*id, run), "", "", &mut branches));
    let cells = branches.iter().map(|(name, run)| {
        let state = if is_behind(runs, run) { "queued".to_owned() } else { state(run) };
        vec![name.clone(), state, run.since.map(output::age).unwrap_or_default()]
    });
    let lines = output::aligned(usize::MAX, cells.collect());
    let tint = |run: &Live| if run.open.is_empty() { Tint::Accent } else { Tint::Attention };
    branches.iter().map(|(_, run)| tint(run)).zip(lines).collect()
}

fn grow<'a>(
    runs: &'a Runs,
    (id, run): (RunId, &'a Live),
    twig: &str,
    trunk: &str,
    branches: &mut Vec<(String, &'a Live)>,
) {
    let title = text::one_line(run.title.as_deref().unwrap_or("turn"));
    branches.push((format!("{twig}{} {title}", mark(run)), run));
    let mut children = runs.iter().filter(|(_, child)| child.parent == Some(id)).peekable();
    while let Some((id, child)) = children.next() {
        let (twig, below) =
            if children.peek().is_some() { ("├─", "│ ") } else { ("└─", "  ") };
        grow(runs, (*id, child), &format!("{trunk}{twig}"), &format!("{trunk}{below}"), branches);
    }
}

/// One turn talks to the model at a time.
fn is_behind(runs: &Runs, run: &Live) -> bool {
    let is_turn_at_work = |it: &&Live| it.title.is_none() && it.moves_by_itself();
    let mut later = runs.values().filter(is_turn_at_work).skip(1);
    run.tool.is_none() && !run.is_cancelled && later.any(|it| std::ptr::eq(it, run))
}

fn mark(run: &Live) -> char {
    let frame = (Utc::now().timestamp_millis() / FRAME_MILLIS).unsigned_abs() as usize;
    let spinner = SPINNER.get(frame % SPINNER.len()).copied();
    let still = if run.open.is_empty() { '·' } else { '?' };
    spinner.filter(|_| run.moves_by_itself()).unwrap_or(still)
}

fn state(run: &Live) -> String {
    match &run.tool {
        _ if run.is_cancelled => "stopping".to_owned(),
        _ if !run.open.is_empty() => "waits for an answer".to_owned(),
        _ if run.is_waiting => "waits for children".to_owned(),
        _ if run.is_held => "queued".to_owned(),
        Some(tool) => format!("runs {}", text::one_line(tool)),
        None => "working".to_owned(),
    }
}
