//! Makes, inspects and removes a child's git worktree. `worktree.sh` has the git commands.
//!
//! A folder is deleted only while it is marked as holding nothing: from before it is made until
//! it is whole, and from when it is found untouched until it is gone. So any step can be repeated.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Reach;
use super::process::{self, End, Output};
use crate::config::real_path;
use crate::domain::{Remains, Worktree, command_line, text};
use crate::machine::{Task, Tended};

const SCRIPT: &str = include_str!("worktree.sh");
/// The most of git's words that go into a result.
const WORDS: usize = 300;

pub async fn tend(worktree: &Worktree, task: &Task, mut reach: Reach) -> Tended {
    // The worktree may not be there.
    reach.confinement.directory = "/".into();
    let mut git = Git { worktree, task, reach };
    match task {
        Task::Open { .. } => Tended::Opened(git.open().await),
        Task::Close { .. } => Tended::Closed(git.close().await.unwrap_or_else(Remains::Unknown)),
    }
}

struct Git<'a> {
    worktree: &'a Worktree,
    task: &'a Task,
    reach: Reach,
}

impl Git<'_> {
    async fn open(&mut self) -> Result<String, String> {
        let Worktree { path, origin, .. } = self.worktree;
        if origin.join(".git").symlink_metadata().is_err() {
            return Err(format!("{} is not the top of a git repository", origin.display()));
        }
        if !self.reach.confinement.writable.contains(path) {
            return Err(format!("the policy does not let it write to {}", origin.display()));
        }
        if real_path(path) != *path || !path.starts_with(&self.reach.layout.home) {
            return Err(format!(
                "{} is behind a symbolic link or outside the home",
                path.display()
            ));
        }
        if path.exists() && !mark_of(path).exists() {
            return self.run("take_up").await;
        }
        self.on_disk(|path| discard(path).and_then(|()| make_folder(path))).await?;
        let made = self.run("make_new").await;
        if made.is_err() {
            let _ = self.run("abandon").await;
            self.on_disk(discard).await?;
        }
        self.on_disk(unmark).await?;
        made
    }

    async fn close(&mut self) -> Result<Remains, String> {
        if !mark_of(&self.worktree.path).exists() {
            let found = self.run("look").await?;
            if found != "untouched" {
                return work(&found).ok_or_else(|| format!("git answered `{found}`"));
            }
        }
        self.on_disk(discard).await?;
        let removed = self.run("remove").await;
        self.on_disk(unmark).await?;
        let left = |why| format!("its untouched folder is removed, but not its branch: {why}");
        removed.map(|_| Remains::Nothing).map_err(left)
    }

    async fn on_disk(&self, change: fn(&Path) -> io::Result<()>) -> Result<(), String> {
        let path = self.worktree.path.clone();
        let changed = tokio::task::spawn_blocking(move || change(&path)).await;
        let changed = changed.map_err(io::Error::from).flatten();
        changed.map_err(|error| format!("{}: {error}", self.worktree.path.display()))
    }

    /// Gives the last line of what the function printed.
    async fn run(&mut self, function: &str) -> Result<String, String> {
        let (script, limit) = (self.script(function), self.reach.shell_timeout);
        let mut output = Output::default();
        let end = process::run(script, limit, &mut self.reach, &mut output).await;
        let printed = self.reach.secrets.redact(output.text());
        let last = printed.lines().next_back().unwrap_or_default();
        match end.map_err(|error| format!("git could not be run: {error}"))? {
            End::Exited(exit) if exit.success() => Ok(text::head(last, WORDS).to_owned()),
            End::TimedOut(limit) => Err(format!(
                "git took more than {}, which is [tools] shell_timeout",
                humantime::format_duration(limit)
            )),
            _ if last.is_empty() => Err("git was killed".to_owned()),
            _ => {
                let cause = printed.lines().rfind(|line| line.starts_with("fatal: "));
                Err(text::head(cause.unwrap_or(last), WORDS).to_owned())
            }
        }
    }

    fn script(&self, function: &str) -> String {
        let (above, base) = match self.task {
            Task::Open { above } => (above.as_ref().map(|it| it.name.to_string()), None),
            Task::Close { base } => (None, Some(base.clone())),
        };
        let variables = [
            ("PATH", self.search_path()),
            ("origin", self.worktree.origin.display().to_string()),
            ("tree", self.worktree.path.display().to_string()),
            ("name", self.worktree.name.to_string()),
            ("branch", self.worktree.branch()),
            ("above", above.unwrap_or_default()),
            ("base", base.unwrap_or_default()),
        ];
        let set = variables.map(|(name, value)| format!("{name}={}\n", command_line(&[value])));
        format!("{}{SCRIPT}{function}", set.concat())
    }

    /// Without the folders in which a run could have put a `git` of its own.
    fn search_path(&self) -> String {
        let open = || self.reach.confinement.writable.iter().chain([&self.worktree.origin]);
        let is_open = |path: &Path| open().any(|root| path.starts_with(root));
        let folders = self.reach.sandbox.search_path().iter();
        let safe = folders.filter(|it| !is_open(it) && !is_open(&real_path(it)));
        let joined = std::env::join_paths(safe).ok().filter(|it| !it.is_empty());
        // An empty one would mean the current folder.
        joined.map_or("/dev/null".to_owned(), |it| it.to_string_lossy().into_owned())
    }
}

fn work(answer: &str) -> Option<Remains> {
    let (commits, rest) = answer.split_once(' ')?;
    let (dirty, branch) = rest.split_once(' ')?;
    Some(Remains::Work {
        branch: branch.to_owned(),
        commits: commits.parse().ok()?,
        dirty: dirty == "1",
    })
}

fn mark_of(folder: &Path) -> PathBuf {
    folder.with_extension("disposable")
}

/// Marks the folder, and deletes it.
fn discard(folder: &Path) -> io::Result<()> {
    folder.parent().map(make_folder).transpose()?;
    File::create(mark_of(folder))?;
    sync_parent(folder)?;
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// It is synced, since a mark that came back after a power loss would give work away.
fn unmark(folder: &Path) -> io::Result<()> {
    fs::remove_file(mark_of(folder))?;
    sync_parent(folder)
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
