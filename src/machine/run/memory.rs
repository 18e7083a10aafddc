//! The tool `memory`, and the findings that a child leaves for its session to judge.

use super::Transition;
use crate::domain::{
    Change, Ending, MemoryAction, Mode, Note, Notebook, Recall, RunId, UseMemory, limits, text,
};
use crate::machine::report;
use crate::machine::wording::{self, fill};

/// The notes within a run's reach, oldest first in each book.
#[derive(Debug, Default)]
pub struct Notes {
    pub own: Option<Notebook>,
    pub kept: Vec<Note>,
    pub candidates: Vec<Note>,
}

impl Transition<'_> {
    pub(super) fn use_memory(
        &mut self,
        UseMemory { action, text, id }: UseMemory,
        notes: Notes,
    ) -> Result<String, String> {
        let Notes { own, kept, candidates } = notes;
        if action == MemoryAction::Search {
            let recalled = kept.iter().rev().filter(|note| self.recalls(note));
            return Ok(shown(text::best_matches(&text, recalled, |note| note.text.clone())));
        }
        let may_write = self.machine.run.turn().is_some() && self.machine.setup.mode != Mode::Plan;
        let own = own.filter(|_| may_write).ok_or_else(|| fill!("note_refused.md"))?;
        let kept: Vec<_> = kept.into_iter().filter(|note| note.book == own).collect();
        let named = |among: &[Note]| {
            let note = among.iter().find(|note| Some(note.id) == id).cloned();
            note.ok_or_else(|| fill!("unknown_note.md", action = action))
        };
        let note = match action {
            MemoryAction::Search | MemoryAction::Candidates => {
                return Ok(shown(candidates.iter().collect()));
            }
            MemoryAction::Forget | MemoryAction::Reject => {
                let id =
                    named(if action == MemoryAction::Forget { &kept } else { &candidates })?.id;
                let by = &self.machine.run.authority.requester;
                for change in crate::machine::forget_note(id, by, self.env.now) {
                    self.ledger.push(change);
                }
                return Ok(fill!("note_gone.md", id = id));
            }
            _ if kept.len() >= limits::NOTES => {
                return Err(fill!("notes_full.md", most = limits::NOTES));
            }
            MemoryAction::Save => self.note(own, text.trim(), None),
            MemoryAction::Accept => {
                let candidate = named(&candidates)?;
                self.ledger.push(Change::ForgetNote(candidate.id));
                Note { book: own, by: self.machine.run.authority.requester.clone(), ..candidate }
            }
        };
        let reply = fill!("note_kept.md", id = note.id);
        self.ledger.push(Change::Note(Box::new(note)));
        Ok(reply)
    }

    fn note(&self, book: Notebook, text: &str, found_by: Option<RunId>) -> Note {
        let authority = &self.machine.run.authority;
        let (by, session, project) =
            (authority.requester.clone(), authority.session, self.project());
        Note {
            id: self.env.ids.next(),
            book,
            text: text.to_owned(),
            at: self.env.now,
            by,
            session,
            project,
            found_by,
        }
    }

    fn project(&self) -> std::path::PathBuf {
        crate::machine::setup::project(&self.caller(), self.env)
    }

    fn recalls(&self, note: &Note) -> bool {
        let authority = &self.machine.run.authority;
        match self.machine.setup.recall {
            None => true,
            Some(Recall::User) => note.by == authority.requester,
            Some(Recall::Project) => note.project == self.project(),
            Some(Recall::Local) => note.session == authority.session,
        }
    }

    /// Stores them, and returns what the child's notice says of them.
    pub(super) fn leave_findings(&mut self, ending: &Ending) -> Option<String> {
        let run = &self.machine.run;
        let is_wanted = self.machine.setup.emits_findings
            && self.env.policy.baseline(UseMemory::NAME).is_some();
        let found = findings(&ending.output).filter(|_| is_wanted && ending.failure.is_none());
        let notes: Vec<_> = found
            .map(|it| self.note(Notebook::Candidates(run.session()), it, Some(run.id)))
            .collect();
        let line = |note: &Note| {
            format!("- {}: {}", note.id, report::as_line(&text::excerpt(&note.text, limits::LABEL)))
        };
        let lines = (!notes.is_empty() && run.depth() == 1)
            .then(|| wording::lines_or_none(notes.iter().map(line)));
        self.ledger.changes.extend(notes.into_iter().map(|note| Change::Note(Box::new(note))));
        lines.map(|lines| fill!("candidates.md", notes = lines))
    }
}

fn shown(notes: Vec<&Note>) -> String {
    let line = |note: &&Note| {
        format!(
            "- {} ({}, {}): {}",
            note.id,
            note.by,
            note.at.date_naive(),
            report::as_line(&note.text)
        )
    };
    fill!("notes.md", notes = wording::matches(notes.iter().map(line)))
}

/// The lines of a report's last section that is headed "Findings".
fn findings(report: &str) -> impl Iterator<Item = &str> {
    let is_heading =
        |line: &&str| line.trim_matches(['#', '*', ':', ' ']).eq_ignore_ascii_case("findings");
    let lines: Vec<_> = report.lines().map(str::trim).collect();
    let start = lines.iter().rposition(is_heading).map_or(lines.len(), |at| at + 1);
    let section = lines.into_iter().skip(start).take_while(|line| !line.starts_with('#'));
    let bare = section.map(|line| match line.split_once(' ') {
        Some((mark, rest))
            if ["-", "*", "•"].contains(&mark)
                || mark.strip_suffix('.').is_some_and(|it| it.parse::<u8>().is_ok()) =>
        {
            rest
        }
        _ => line,
    });
    bare.filter(|line| !line.is_empty())
        .take(limits::FINDINGS)
        .map(|line| text::head(line, limits::NOTE))
}
