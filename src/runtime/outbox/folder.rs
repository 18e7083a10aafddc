//! Writes a child's folder from the store. A shell command can plant links in it, so no
//! write here follows one.

use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::Setback;
use super::files::{Files, Keeping};
use crate::domain::{Message, Reason, Run, RunFolder, RunId, SessionId, limits};
use crate::machine::{brief_record, log, result_record, truncated_record};
use crate::runtime::{Hub, load};

impl Hub {
    /// Writes an ended child's folder again if its result file is missing.
    pub async fn mend_folder(&self, run: &Run) {
        if run.parent().is_some() && run.ending().is_some() {
            self.ensure_result_file(run.session(), run.id).await;
        }
    }

    /// For a child that has begun on another node.
    pub(in crate::runtime) async fn ensure_folder(&self, run: &Run) {
        let folder = RunFolder::new(&self.edges.home.sessions(), run.session(), run.id);
        if run.parent().is_some() && !folder.result().with_file_name(RunFolder::TASK).exists() {
            let _ = update(self, run.id, Keeping::Unsynced).await;
        }
    }

    /// Writes a file below `sessions`, and returns its path.
    pub(in crate::runtime) async fn keep_file(
        &self,
        folder: String,
        name: String,
        bytes: Vec<u8>,
    ) -> io::Result<PathBuf> {
        let sessions = self.edges.home.sessions();
        let keep = move || {
            let mut files = Files::new(Keeping::Synced);
            let place = folder_below(&sessions, &folder)?;
            files.put(&place, &name, bytes)?;
            files.settle()?;
            Ok(sessions.join(folder).join(name))
        };
        tokio::task::spawn_blocking(keep).await.map_err(io::Error::other).flatten()
    }

    /// A failure is left to the outbox, or to the next one who asks. So is a power loss, which can
    /// leave the file empty.
    pub(in crate::runtime) async fn ensure_result_file(&self, session: SessionId, child: RunId) {
        if !RunFolder::new(&self.edges.home.sessions(), session, child)
            .result()
            .metadata()
            .is_ok_and(|about| about.len() > 0)
        {
            let _ = update(self, child, Keeping::Unsynced).await;
        }
    }
}

pub(super) async fn remove(
    hub: &Hub,
    session: SessionId,
    run: Option<RunId>,
) -> Result<(), Setback> {
    let sessions = hub.edges.home.sessions();
    let scope = run
        .map_or_else(|| session.to_string(), |run| RunFolder::new(&sessions, session, run).scope);
    on_disk(format!("{scope} cannot be removed"), move || {
        let mut names: Vec<_> = sessions.file_name().into_iter().chain(Path::new(&scope)).collect();
        let last = names.pop().unwrap_or_default();
        let parent = names
            .into_iter()
            .try_fold(home_of(&sessions)?, |parent, name| parent.open_dir_nofollow(name));
        match parent.and_then(|parent| parent.remove_dir_all(last)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    })
    .await
}

async fn on_disk(
    trouble: String,
    work: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> Result<(), Setback> {
    let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| Setback::Retry {
        cause: format!("the folder {trouble}: {error}"),
        after: None,
    })
}

fn home_of(sessions: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(sessions.parent().unwrap_or(sessions), ambient_authority())
}

pub(super) async fn update(hub: &Hub, id: RunId, keeping: Keeping) -> Result<(), Setback> {
    let Some(run) = hub.store.run(id).await?.map(|status| status.run) else {
        return Ok(());
    };
    let is_logged = run.ending().is_some() && run.parent().is_some();
    let transcript =
        load::transcript(&*hub.store, id, 0..if is_logged { run.message_count } else { 1 }).await?;
    let sessions = hub.edges.home.sessions();
    on_disk(format!("of run {id} cannot be written"), move || {
        write(&sessions, &run, &transcript, keeping)
    })
    .await
}

fn write(
    sessions: &Path,
    run: &Run,
    transcript: &[Option<Message>],
    keeping: Keeping,
) -> io::Result<()> {
    let mut files = Files::new(keeping);
    let place = if run.parent().is_some() { RunFolder::new } else { RunFolder::of_turn };
    let place = place(sessions, run.session(), run.id);
    let folder = folder_below(sessions, &place.scope)?;
    let artifacts = subfolder(&folder, Path::new(RunFolder::ARTIFACTS))?;
    if let Some(ending) = run.ending().filter(|it| it.reason() == Some(Reason::OutputTruncated)) {
        files.put(&artifacts, RunFolder::TRUNCATED, truncated_record(run.id, ending))?;
    }
    if run.parent().is_none() {
        return files.settle();
    }
    let logs = subfolder(&folder, Path::new(RunFolder::LOGS))?;

    let brief = match transcript.first() {
        Some(Some(Message::Opening { text: brief, .. })) => brief,
        _ => "(damaged)",
    };
    files.put(&folder, RunFolder::TASK, brief_record(run, brief))?;
    files.put(&logs, RunFolder::LOG, log(transcript))?;
    if let Some(ending) = run.ending() {
        let mut found = Vec::new();
        list_files(&artifacts, Path::new(RunFolder::ARTIFACTS), limits::ARTIFACT_DEPTH, &mut found);
        found.sort();
        files.put(&folder, RunFolder::RESULT, result_record(run, ending, &place, &found))?;
    } else if folder.symlink_metadata(RunFolder::RESULT).is_ok() {
        // It is from after the backup that this store was restored from.
        folder.rename(RunFolder::RESULT, &folder, "result.before-restore.md")?;
    }
    files.settle()
}

fn folder_below(sessions: &Path, scope: &str) -> io::Result<Dir> {
    let names = sessions.file_name().into_iter().chain(Path::new(scope));
    names.map(Path::new).try_fold(home_of(sessions)?, |parent, name| subfolder(&parent, name))
}

fn subfolder(parent: &Dir, name: &Path) -> io::Result<Dir> {
    if parent.symlink_metadata(name).is_ok_and(|about| about.is_symlink()) {
        parent.remove_file(name)?;
    }
    match parent.create_dir(name) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => parent.open_dir_nofollow(name),
    }
}

fn list_files(folder: &Dir, path: &Path, depth: usize, found: &mut Vec<String>) {
    for entry in folder.entries().into_iter().flatten().flatten() {
        if found.len() >= limits::FILES_LISTED {
            return;
        }
        let path = path.join(entry.file_name());
        match folder.open_dir_nofollow(entry.file_name()) {
            Ok(inner) if depth > 0 => list_files(&inner, &path, depth - 1, found),
            _ => found.push(path.display().to_string()),
        }
    }
}
