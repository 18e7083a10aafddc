//! Keeps what follows from `layby.toml` in step with it, and with the files that it names.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::ConfigError;
use super::watch::{Source, Stamp, TICK};
use crate::domain::{Digest, text};

/// Each try waits for the files to rest, so files that never do are then left alone for a while.
const TRIES: usize = 5;
const WHILE_RESTLESS: Duration = Duration::from_millis(250);

/// A value that is made from files, and replaced whole when they are edited.
pub struct Reloading<T> {
    file: PathBuf,
    in_force: watch::Sender<Arc<T>>,
    last: Mutex<Reading>,
}

/// Tells of replacements.
pub struct Edits<T>(watch::Receiver<Arc<T>>);

struct Reading {
    /// Those of the last reading, good or not.
    sources: Vec<Source>,
    /// What the value in force was made from.
    contents: Vec<Option<Digest>>,
    problem: Option<String>,
    /// The main file is looked at every time. The others may be many, so they have their turns.
    others_due: Instant,
    rests_until: Instant,
}

impl<T> Reloading<T> {
    /// `load` must read `file` before any other.
    pub fn new(
        file: PathBuf,
        load: impl FnOnce() -> Result<T, ConfigError>,
    ) -> Result<Self, ConfigError> {
        let (loaded, sources) = Source::all_of(load);
        let (contents, now) = (contents(&sources), Instant::now());
        let last = Reading { sources, contents, problem: None, others_due: now, rests_until: now };
        Ok(Self { file, in_force: watch::Sender::new(Arc::new(loaded?)), last: Mutex::new(last) })
    }

    /// The value in force, and why the files are not, if they are not. After an edit, `reload`
    /// makes the next value from the present one.
    pub fn look(&self, reload: impl Fn(&T) -> Result<T, String>) -> (Arc<T>, Option<String>) {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.may_be_stale() && !(0..TRIES).any(|_| self.read_again(&mut last, &reload)) {
            last.rests_until = Instant::now() + WHILE_RESTLESS;
        }
        (self.as_last_read(), last.problem.clone())
    }

    /// With no look at the files.
    pub fn as_last_read(&self) -> Arc<T> {
        self.in_force.borrow().clone()
    }

    pub fn edits(&self) -> Edits<T> {
        Edits(self.in_force.subscribe())
    }

    /// False if the files were still being written.
    fn read_again(&self, last: &mut Reading, reload: impl Fn(&T) -> Result<T, String>) -> bool {
        // An editor may be halfway through, and half a file can be a valid one with fewer people.
        // This blocks the thread, so that the request that found the edit is governed by it.
        let is_at_rest = |it: &Source| matches!(Stamp::of(&it.path), Stamp::Settled { .. });
        if !last.sources.iter().all(is_at_rest) {
            std::thread::sleep(TICK);
        }
        let (loaded, sources) = Source::all_of(|| reload(&self.as_last_read()));
        // A file that is named for the first time was not waited for. If it is fresh, it is
        // read again at a later look.
        let is_known = |path: &PathBuf| last.sources.iter().any(|known| known.path == *path);
        if sources.iter().any(|it| is_known(&it.path) && it.may_have_changed()) {
            return false;
        }
        let (contents, file) = (contents(&sources), self.file.display());
        last.sources = sources;
        // As `command > layby.toml` leaves it, for as long as the command takes.
        let loaded = match is_empty(&contents) && !is_empty(&last.contents) {
            true => {
                Err(format!("{file}: it is empty. To drop every setting, leave a comment in it"))
            }
            false => loaded,
        };
        match loaded {
            Ok(_) if contents == last.contents && last.problem.is_none() => {}
            Ok(value) => {
                self.in_force.send_replace(Arc::new(value));
                (last.contents, last.problem) = (contents, None);
                tracing::info!("{file} was read again, and is in force");
            }
            Err(problem) if last.problem.as_ref() == Some(&problem) => {}
            Err(problem) => {
                tracing::error!(
                    "{}; the last good config stays in force",
                    text::one_line(&problem)
                );
                last.problem = Some(problem);
            }
        }
        true
    }
}

impl Reading {
    fn may_be_stale(&mut self) -> bool {
        let now = Instant::now();
        let mut count = 1;
        if now >= self.others_due {
            (count, self.others_due) = (self.sources.len(), now + TICK);
        }
        now >= self.rests_until && self.sources.iter().take(count).any(Source::may_have_changed)
    }
}

impl<T> Edits<T> {
    /// Resolves at once if there was one since the last call.
    pub async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

fn contents(sources: &[Source]) -> Vec<Option<Digest>> {
    sources.iter().map(|source| source.content).collect()
}

fn is_empty(contents: &[Option<Digest>]) -> bool {
    contents.first() == Some(&Some(Digest::of_bytes(b"")))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::config::read_text;

    #[test]
    fn a_file_that_changes_while_it_is_read_is_not_taken_until_it_rests() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("layby.toml");
        fs::write(&file, "old").unwrap();
        let value = Reloading::new(file.clone(), || read_text(&file, 99)).unwrap();
        let read = || read_text(&file, 99).map_err(|error| error.to_string());

        fs::write(&file, "half").unwrap();
        let (seen, problem) = value.look(|_| {
            let half = read();
            fs::write(&file, "half and half").unwrap();
            half
        });
        assert_eq!((seen.as_str(), problem), ("old", None));
        let mut seen = std::iter::repeat_with(|| value.look(|_| read()).0);
        assert_eq!(seen.find(|it| **it != "old").unwrap().as_str(), "half and half");
        value.look(|_| unreachable!("a file at rest is not read again"));
    }
}
