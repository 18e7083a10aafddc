//! What a call would do to a file, as its approvers are shown it.

use std::path::{Path, PathBuf};

use similar::{ChangeTag, TextDiff};

use crate::domain::{Access, Digest, Rewrite, Subject, ToolCall, limits, text};
use crate::policy::{Files, Site};

pub struct Preview {
    pub real: PathBuf,
    /// `None` for an append, which does the same whatever the file holds.
    before: Option<Result<String, String>>,
    /// `None` if the change does not apply.
    after: Option<String>,
}

impl Preview {
    /// `None` for a call that changes no file.
    pub fn of(call: &ToolCall, directory: &Path, site: &Site) -> Option<Self> {
        let tool = site.tool(&call.tool).filter(|it| it.subject == Subject::Path(Access::Write))?;
        let real = site.files.real(&directory.join(call.arguments.get("path")?.as_str()?));
        if let Some(Rewrite::Append(added)) = (tool.rewrite)(call, "") {
            return Some(Self { real, before: None, after: Some(added) });
        }
        let before = site.files.text(&real);
        let after = before.as_ref().ok().and_then(|before| (tool.rewrite)(call, before));
        let after = after.map(|(Rewrite::Append(text) | Rewrite::Replace(text))| text);
        Some(Self { real, before: Some(before), after })
    }

    pub fn basis(&self) -> Digest {
        Digest::of(&(self.real.to_string_lossy(), &self.before))
    }

    pub fn changes_nothing(&self) -> bool {
        matches!((&self.before, &self.after), (Some(Ok(before)), Some(after)) if before == after && !after.is_empty())
    }

    /// `None` where the arguments tell more than a diff could.
    pub fn diff(&self, directory: &Path, files: &dyn Files) -> Option<String> {
        let after = self.after.as_deref()?;
        let hunks = match &self.before {
            None => format!("@@ added at the end @@\n{}", marked('+', after)),
            Some(Ok(before)) if before.is_empty() => {
                format!("@@ a new or empty file @@\n{}", marked('+', after))
            }
            Some(before) => hunks(before.as_ref().ok()?, after, files)?,
        };
        let path = self.real.strip_prefix(directory).unwrap_or(&self.real).to_string_lossy();
        let diff = format!("--- {0}\n+++ {0}\n{hunks}", path.replace('\n', "\\n"));
        (diff.len() <= limits::DIFF).then(|| text::exact(diff.trim_end_matches('\n')))
    }
}

fn hunks(before: &str, after: &str, files: &dyn Files) -> Option<String> {
    let [old, new]: [Vec<_>; 2] = [before, after].map(|text| text.split_inclusive('\n').collect());
    // At worst a diff costs the square of the lines between the first change and the last.
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    if (old.len() + new.len()).saturating_sub(2 * (head + tail)) > limits::DIFF_LINES {
        return None;
    }
    // A secret may span more lines than a hunk shows, so the whole file says which lines are clean.
    let redacted = files.without_secrets(before.to_owned());
    let clean: Option<std::collections::BTreeSet<_>> =
        (redacted != before).then(|| redacted.split_inclusive('\n').collect());
    let mut shown = String::new();
    for hunk in TextDiff::from_slices(&old, &new).unified_diff().iter_hunks() {
        shown += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            let (mark, line) = (change.tag(), change.value());
            let line = match &clean {
                // An edit of part of a line carries the rest of it over from the file.
                Some(_) if mark == ChangeTag::Insert => files.without_secrets(line.to_owned()),
                Some(clean) if !clean.contains(line) => "[a line with a secret]\n".to_owned(),
                _ => line.to_owned(),
            };
            shown += &marked(mark, &line);
        }
    }
    Some(if shown.is_empty() { "@@ no change @@".to_owned() } else { shown })
}

fn marked(mark: impl std::fmt::Display, text: &str) -> String {
    let line = |line: &str| match line.ends_with('\n') {
        true => format!("{mark}{line}"),
        false => format!("{mark}{line}\n\\ No newline at end of file\n"),
    };
    text.split_inclusive('\n').map(line).collect()
}
