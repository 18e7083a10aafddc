//! What is reported of a worktree in which a child has used more of git than `commit`.

use crate::support::*;
use crate::worktrees::{project, sh};

/// Runs each line in a child of its own, one at a time, since they share the stash.
fn remains(preparation: &str, lines: &[&str]) -> (Home, Vec<Value>) {
    let jobs = &["job 0", "job 1", "job 2", "job 3", "job 4"][..lines.len()];
    let spawn = |job| call("spawn_agent", json!({"agent": "worker", "task": job, "wait": true}));
    let steps = jobs.iter().zip(lines).map(|(job, line)| (*job, vec![shell(line)]));
    let model = FakeModel::new(steps.chain([("start", jobs.iter().map(spawn).collect())]));
    let home = project(&model, "[subagents]\nisolation = 'worktree'");
    sh(&home, preparation);
    let service = home.serve();
    let runs = service.all_ended(&service.start("start").0, 1 + lines.len());
    (home, runs[1..].iter().map(|run| run["worktree"].clone()).collect())
}

#[test]
fn the_branch_that_is_reported_has_the_commits_that_are_counted() {
    let (home, left) = remains(
        "git config alias.mark 'commit -q --allow-empty -m'",
        &[
            "git mark a; git checkout -q --detach; git mark b",
            "git mark a; git checkout -q --detach main; git mark b",
            "git mark a; git checkout -q --detach main",
            "git mark a; git checkout -qb empty main",
            "git mark a; git checkout -qb other main; git mark b",
        ],
    );
    for (worktree, marks) in left.iter().zip(["b\na", "b", "a", "a", "b"]) {
        let (path, branch) = (text(&worktree["path"]), text(&worktree["branch"]));
        let log = format!("git worktree remove {path}; git log --format=%s main..{branch}");
        assert_eq!(sh(&home, &log), marks, "{worktree}");
        assert_eq!(worktree["commits"], marks.lines().count());
    }
}

#[test]
fn a_stash_is_the_work_of_the_child_that_made_it() {
    let (_home, left) = remains(
        "echo x > notes.txt; git stash -q",
        &[
            "echo a > notes.txt; git stash",
            "echo b > notes.txt; git stash; git stash drop",
            "git checkout -qb side; echo c > new; git stash -u -m 'on: hold'",
            "git checkout -q --detach; echo d > notes.txt; git stash",
            "git status",
        ],
    );
    let brief: Vec<_> =
        left.iter().map(|it| format!("{} {}", text(&it["state"]), it["dirty"])).collect();
    assert_eq!(brief, ["kept true", "removed false", "kept true", "kept true", "removed false"]);
}

#[test]
fn files_get_the_line_endings_that_the_repository_asks_for() {
    for setting in [
        "git config core.autocrlf true",
        "git config core.eol crlf; echo '* text' > .git/info/attributes",
    ] {
        let (home, left) = remains(setting, &["rm notes.txt; git checkout notes.txt", "touch new"]);
        assert_eq!(left[0]["state"], "removed", "{setting}");
        assert_eq!(sh(&home, &format!("wc -c < {}/notes.txt", text(&left[1]["path"]))), "7");
    }
}
