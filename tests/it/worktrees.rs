//! Children in git worktrees of their own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const OPEN: &str = "roots = ['workspace']\n[tools]\n'*' = 'allow'\n";

/// A shell line in the workspace, as its owner would run it.
#[track_caller]
pub fn sh(home: &Home, line: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", line]).current_dir(home.path("workspace")).env_clear();
    let ran = command.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    assert!(ran.status.success(), "{line}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap().trim().to_owned()
}

pub fn project(model: &FakeModel, config: &str) -> Home {
    let home = Home::with(model, config);
    home.write("policies/team.toml", OPEN);
    home.write("workspace/notes.txt", "first\n");
    home.write("workspace/private/key.txt", "hidden words\n");
    home.write("workspace/.gitignore", "*.log\n");
    sh(&home, "git init -q -b main; git config user.name A; git config user.email a@example.com");
    sh(&home, "git add .; git commit -qm first");
    home
}

fn isolated(task: &str) -> Step {
    call("spawn_agent", json!({"agent": "worker", "task": task, "isolation": "worktree"}))
}

fn write(path: &str) -> Step {
    call("file_write", json!({"path": path, "content": "new\n"}))
}

fn commit(file: &str) -> Step {
    shell(&format!("echo {file} > {file} && git add . && git commit -qm {file}"))
}

fn only_child(service: &Service, words: &str) -> String {
    service.children(&service.start(words).0, 1).remove(0)
}

fn folder(child: &str) -> String {
    format!("worktrees/{child}")
}

#[track_caller]
fn assert_no_trace(home: &Home) {
    assert_eq!(sh(home, "git branch --format='%(refname:short)'"), "main");
    assert_eq!(sh(home, "ls -A .git/worktrees ../worktrees 2>/dev/null | grep -v : || true"), "");
}

fn script(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Puts a git on the service's `PATH` that stalls after its work while `.git/hold-<x>` exists,
/// where x is `open`, `close` or the number of the call.
fn slow_git(home: &mut Home) -> TempDir {
    let programs = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (git, marks) = (sh(home, "command -v git"), home.path("workspace/.git"));
    let text = format!(
        "{git} \"$@\"; code=$?; cd '{}'; echo >> calls
        case \"$*\" in *'read-tree -u'*) x=open;; *'status --porcelain'*) x=close;; *) x=;; esac
        while [ -e hold-$x ] || [ -e hold-$(wc -l < calls) ]; do echo > held; sleep 0.02; done
        exit $code",
        marks.display()
    );
    script(&programs.path().join("git"), &text);
    let path = format!("{}:{}", programs.path().display(), std::env::var("PATH").unwrap());
    home.env.push(("PATH".into(), path));
    programs
}

#[test]
fn a_child_commits_on_its_own_branch_and_its_owner_hears_of_that_and_merges_it() {
    let model = FakeModel::new([
        (NOTICE, vec![shell("git merge -q $(git branch --list 'layby-*' | cut -c3-)")]),
        ("start", vec![isolated("job")]),
        ("job", vec![commit("a"), commit("b"), write("notes.txt"), shell("pwd; git status -s")]),
    ]);
    let home = project(&model, "");
    let service = home.serve();
    let (session, _) = service.start("start");
    let child = service.all_ended(&session, 3).remove(1);
    let (id, path) = (text(&child["id"]), home.path(folder(&text(&child["id"]))));

    let branch = format!("layby-{id}");
    assert_eq!(
        child["worktree"],
        json!({"state": "kept", "path": path, "branch": branch, "commits": 2, "dirty": true, "problem": null})
    );
    assert_eq!(model.last("job").results()[3], format!("{}\n M notes.txt\n", path.display()));
    assert_has(&model.last("job").of_role("user").concat(), &["worktree of your own", &branch]);
    let line = format!("branch {branch}, 2 commits, dirty, kept at {}", path.display());
    let result = home.read(&format!("sessions/{session}/subagents/{id}/result.md")).unwrap();
    let footer = text(&service.all_ended(&session, 3)[2]["footer"]);
    for told in [model.last(NOTICE).place().0, result, footer, home.run(&["runs", "show", &id]).out]
    {
        assert_has(&told, &[&line]);
    }
    assert_eq!(sh(&home, "cat notes.txt a b; git status -s"), "first\na\nb");
}

#[test]
fn only_an_untouched_worktree_is_removed() {
    let jobs = [
        ("idle", "git log; touch gone; rm gone"),
        ("ignored", "echo x > out.log"),
        ("hidden", "git update-index --assume-unchanged notes.txt; echo x > notes.txt"),
        ("module", "echo x > module/file"),
        ("stray", "git checkout -q --detach; git commit -q --allow-empty -m x; git checkout -q -"),
        ("staged", "echo x > notes.txt; git add .; echo first > notes.txt"),
        ("moved", "git checkout -qb feature; git commit -q --allow-empty -m x"),
        ("unlinked", "rm .git; echo x > new"),
    ];
    let tasks: Value = jobs.iter().map(|(task, _)| json!({"task": task})).collect();
    let start = (
        "start",
        vec![call("spawn_agent", json!({"tasks": tasks, "agent": "worker", "wait": true}))],
    );
    let model =
        FakeModel::new(jobs.iter().map(|(task, line)| (*task, vec![shell(line)])).chain([start]));
    let home = project(&model, "[subagents]\nisolation = 'worktree'");
    sh(
        &home,
        "mkdir module; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module",
    );
    sh(&home, "git commit -qm module; git config status.showUntrackedFiles no");
    let service = home.serve();
    let (session, _) = service.start("start");

    let children = &service.all_ended(&session, 9)[1..];
    let brief = |run: &Value| {
        let it = &run["worktree"];
        let is_there = home.path(folder(&text(&run["id"]))).exists();
        format!("{} {} {} {is_there}", text(&it["state"]), it["commits"], it["dirty"])
    };
    let (clean, dirty) = ("kept 0 false true", "kept 0 true true");
    assert_eq!(
        children.iter().map(brief).collect::<Vec<_>>(),
        ["removed 0 false false", clean, clean, clean, clean, dirty, "kept 1 false true", dirty],
        "{children:#?}"
    );
    assert_eq!(children[6]["worktree"]["branch"], "feature");
    assert!(!sh(&home, "git branch; ls .git/worktrees").contains(&text(&children[0]["id"])));
    assert_has(&model.last("start").results()[0], &["Worktree: untouched, so removed"]);
}

#[test]
fn neither_a_cancel_nor_a_failure_nor_retention_deletes_work() {
    let never = Gate::default();
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start one", vec![isolated("cancelled")]),
        ("start two", vec![isolated("failing")]),
        ("cancelled", vec![write("draft"), never.then(say("late"))]),
        ("failing", vec![write("draft"), call("report_failure", json!({"reason": "stuck"}))]),
    ]);
    let home = project(&model, "");
    let service = home.serve();
    let children = ["start one", "start two"].map(|words| only_child(&service, words));
    model.await_requests("cancelled", 2);
    service.cancel(&children[0]);
    for (child, reason) in children.iter().zip(["cancelled", "gave_up"]) {
        assert_eq!(service.failed(child, reason)["worktree"]["dirty"], true);
    }
    home.write("layby.toml", home.read("layby.toml").unwrap() + "[retention]\nsessions = '1s'");
    until_true("the sessions to go", || {
        service.items("/v1/runs").is_empty() && sh(&home, "ls ../sessions").is_empty()
    });
    for child in &children {
        assert_eq!(home.read(&(folder(child) + "/draft")).unwrap(), "new\n");
    }
}

#[test]
fn where_there_can_be_none_it_shares_the_folder_and_says_why() {
    for (breakage, path, why) in [
        ("rm -rf .git", None, "is not the top of a git repository"),
        ("rm -rf .git; git init -q", None, "has no commit yet"),
        (
            "echo 'n* filter=x' > .gitattributes; git add .; git commit -qm x",
            None,
            "`x`, which notes",
        ),
        ("echo 'key.* filter=y' > .git/info/attributes", None, "`y`, which private/key.txt"),
        ("", Some("/nonexistent"), "there is no git program"),
        ("x=$(git rev-parse :notes.txt); rm -f .git/objects/*/${x#??}", None, "notes.txt"),
    ] {
        let turns = [(NOTICE, vec![]), ("start", vec![isolated("job")]), ("job", vec![write("a")])];
        let model = FakeModel::new(turns);
        let mut home = project(&model, "");
        sh(&home, breakage);
        home.env.extend(path.map(|path| ("PATH".to_owned(), path.to_owned())));
        let service = home.serve();
        let child = service.completed(&only_child(&service, "start"));
        assert_eq!(child["worktree"]["state"], "shared");
        assert_has(&model.last(NOTICE).place().0, &["it used the shared folder", why]);
        assert_eq!(home.read("workspace/a").unwrap(), "new\n");
        assert_eq!(sh(&home, "find .. -name 'layby-*' -o -path '../worktrees/*'"), "");
    }
}

#[test]
fn a_kill_after_any_git_command_leaves_nothing_behind_and_loses_nothing() {
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start reader", vec![isolated("read")]),
        ("start writer", vec![isolated("write")]),
        ("read", vec![call("file_read", json!({"path": "notes.txt"}))]),
        ("write", vec![write("draft")]),
    ]);
    let mut home = project(&model, "");
    let _git = slow_git(&mut home);
    let mut service = home.serve();
    // Both are made alike, so the writer is spared the first points.
    for (words, state, first) in [("start reader", "removed", 1), ("start writer", "kept", 10)] {
        for point in first.. {
            sh(&home, &format!("cd .git; rm -f calls held hold-*; touch hold-{point}"));
            let child = only_child(&service, words);
            let is_held = || home.path("workspace/.git/held").exists();
            until_true("git to stall", || is_held() || service.run(&child)["state"] == "ended");
            if !is_held() {
                assert!(point > 15, "only {point} points");
                break;
            }
            service = service.crash(&home);
            assert_eq!(service.completed(&child)["worktree"]["state"], state, "at {point}");
            if state == "removed" {
                assert_eq!(model.last("read").results(), ["first\n"]);
                assert_no_trace(&home);
            } else {
                let status = format!("git -C ../{} status -s", folder(&child));
                assert_eq!(sh(&home, &status), "?? draft");
            }
        }
    }
}

#[test]
fn a_cancel_while_it_is_made_counts_and_steering_while_it_is_closed_is_refused() {
    let model = FakeModel::new([(NOTICE, vec![]), ("start", vec![isolated("job")])]);
    let mut home = project(&model, "");
    let _git = slow_git(&mut home);
    let service = home.serve();
    sh(&home, "touch .git/hold-open");
    let child = only_child(&service, "start");
    home.await_file("workspace/.git/held");
    service.cancel(&child);
    sh(&home, "rm .git/hold-open");
    assert_eq!(service.failed(&child, "cancelled")["worktree"]["state"], "removed");
    assert_no_trace(&home);

    sh(&home, "rm .git/held; touch .git/hold-close");
    let (session, _) = service.start("start");
    let child = service.children(&session, 1).remove(0);
    home.await_file("workspace/.git/held");
    let sent = service.completed(&service.say(&session, &format!("/subagents send {child} more")));
    assert_has(&text(&sent["output"]), &["Nothing was done", "is ending"]);
    sh(&home, "rm .git/hold-close");
    assert_eq!(service.completed(&child)["worktree"]["state"], "removed");
}

#[test]
fn git_that_hangs_is_stopped_and_what_it_could_not_inspect_is_kept() {
    let model = FakeModel::new([(NOTICE, vec![]), ("start", vec![isolated("job")])]);
    let mut home = project(&model, "[tools]\nshell_timeout = '3s'");
    let _git = slow_git(&mut home);
    let service = home.serve();
    for (hold, state) in [("open", "shared"), ("close", "kept")] {
        assert_no_trace(&home);
        sh(&home, &format!("rm -f .git/hold-*; touch .git/hold-{hold}"));
        let worktree = &service.completed(&only_child(&service, "start"))["worktree"];
        assert_eq!(worktree["state"], state);
        assert_has(&text(&worktree["problem"]), &["git took more than 3s"]);
    }
}

#[test]
fn a_resumed_child_goes_on_in_the_same_work_even_if_only_the_branch_is_left() {
    let resume = |message| call("send_to_agent", json!({"run_id": "w", "message": message}));
    let gate = Gate::default();
    let first = json!({"agent": "worker", "task": "job", "label": "w", "isolation": "worktree"});
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start", vec![call("spawn_agent", first)]),
        ("again", vec![resume("second part")]),
        (
            "twice",
            vec![Step::From(|seen| {
                let old = seen.place().0.replace("twice ", "");
                call("send_to_agent", json!({"run_id": old, "message": "x"}))
            })],
        ),
        ("last", vec![resume("third part")]),
        ("second part", vec![gate.then(commit("b"))]),
        ("third part", vec![commit("c")]),
        ("job", vec![commit("a"), write("draft")]),
    ]);
    let home = project(&model, "");
    let service = home.serve();
    let (session, _) = service.start("start");
    let first = text(&service.all_ended(&session, 3)[1]["id"]);
    service.completed(&service.say(&session, "again"));
    model.await_requests("second part", 1);
    // Two runs in one worktree would spoil each other's work, so the one that has it is steered.
    service.completed(&service.say(&session, &format!("twice {first}")));
    assert_has(model.last("twice").results().last().unwrap(), &["will reach run"]);
    gate.open();
    assert_eq!(service.all_ended(&session, 7)[4]["worktree"]["commits"], 2);
    sh(&home, &format!("git worktree remove ../{}", folder(&first)));

    service.say(&session, "last");
    assert_eq!(service.all_ended(&session, 10)[8]["worktree"]["commits"], 3);
    assert_eq!(sh(&home, &format!("git diff --name-only main layby-{first}")), "a\nb\nc\ndraft");
}

#[test]
fn an_orchestrators_children_share_its_worktree_or_branch_from_it() {
    let boss =
        json!({"agent": "worker", "task": "boss", "role": "orchestrator", "isolation": "worktree"});
    let tasks = json!([{"task": "sharer"}, {"task": "loner", "isolation": "worktree"}]);
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start", vec![call("spawn_agent", boss)]),
        (
            "boss",
            vec![
                commit("a"),
                call("spawn_agent", json!({"agent": "worker", "tasks": tasks, "wait": true})),
            ],
        ),
        ("sharer", vec![write("draft")]),
        ("loner", vec![commit("b")]),
    ]);
    let home = project(&model, "[subagents]\nmax_depth = 2");
    let service = home.serve();
    let runs = service.all_ended(&service.start("start").0, 5);
    let (boss, loner) = (text(&runs[1]["id"]), text(&runs[3]["id"]));
    assert_eq!(runs[3]["worktree"]["commits"], 1);
    assert_eq!(sh(&home, &format!("git log --format=%s layby-{loner}")), "b\na\nfirst");
    assert_eq!(
        sh(&home, &format!("git status -s; git -C ../{} status -s", folder(&boss))),
        "?? draft"
    );
}

#[test]
fn rules_for_the_workspace_bind_its_files_in_a_worktree_and_the_workspace_is_only_read() {
    fn at(seen: &Seen, rest: &str) -> String {
        format!("{}/{rest}", seen.results()[0].trim())
    }
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start", vec![isolated("job")]),
        (
            "job",
            vec![
                shell("pwd"),
                call("file_read", json!({"path": "private/key.txt"})),
                call("file_read", json!({"path": "../../workspace/private/key.txt"})),
                call("file_search", json!({"pattern": "hidden"})),
                write("../../workspace/a"),
                write("../../workspace/.git/a"),
                shell("touch ../../workspace/a"),
                Step::From(|seen| write(&at(seen, "notes.txt"))),
            ],
        ),
    ]);
    let home = project(&model, "");
    let rules = format!(
        "[[rule]]\nid = 'keys'\npath = '{}'\neffect = 'deny'
        [[rule]]\nid = 'notes'\ntool = 'file_write'\npath = './notes.txt'\neffect = 'ask'\napprovers = ['bob']",
        home.path("workspace/private").display()
    );
    home.write("policies/team.toml", OPEN.to_owned() + &rules);
    let service = home.serve();
    let child = only_child(&service, "start");
    let request = service.parked(&child).remove(0);
    let service = service.crash(&home);
    expect(403, service.with_token(ALICE_TOKEN).answer(&request, "once"));
    service.with_token(BOB_TOKEN).approve(&request);
    service.completed(&child);

    let results = model.last("job").results();
    let parts = ["keys", "keys", "", "only be read", "only be read", "Permission denied"];
    results[1..].iter().zip(parts).for_each(|(result, part)| assert_has(result, &[part]));
    assert!(!results.concat().contains("hidden words"), "{results:?}");
    assert_eq!(home.read(&(folder(&child) + "/notes.txt")).unwrap(), "new\n");
    assert_eq!(sh(&home, "git status -s"), "");
}

#[test]
fn a_grant_for_the_repository_holds_in_a_worktree_until_the_policy_drops_the_root() {
    let gate = Gate::default();
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start", vec![isolated("job")]),
        ("grant", vec![shell("touch a")]),
        ("job", vec![shell("touch a"), gate.then(write("b"))]),
    ]);
    let home = project(&model, "");
    home.write("policies/team.toml", format!("{OPEN}shell = 'ask'"));
    let service = home.serve();
    let request = service.parked(&service.start("grant").1).remove(0);
    let answer = json!({"choice": "always", "scope": "repository"});
    expect(200, service.post(&format!("/v1/approvals/{request}/answer"), answer));
    let child = only_child(&service, "start");
    model.await_requests("job", 2);
    home.write("policies/team.toml", OPEN.replace("workspace", "elsewhere"));
    gate.open();

    assert_eq!(service.completed(&child)["worktree"]["state"], "kept");
    assert_has(&model.last("job").results()[1], &["outside_roots"]);
    assert_eq!(sh(&home, &format!("ls ../{}", folder(&child))), "a\nnotes.txt\nprivate");
}

#[test]
fn laybys_own_git_runs_nothing_that_the_repository_names() {
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start reader", vec![isolated("read")]),
        ("start writer", vec![isolated("write")]),
        ("write", vec![call("file_write", json!({"path": "notes.txt", "content": "other\n"}))]),
    ]);
    let mut home = project(&model, "");
    // The one filter with which there is a worktree.
    sh(&home, "echo '* filter=lfs diff=x' > .gitattributes; git add .; git commit -qm attributes");
    sh(&home, "echo x > notes.txt; git stash -q");
    let note = format!("echo $0 >> '{}'", home.path("workspace/.git/ran").display());
    let hooks = ["post-checkout", "reference-transaction", "post-index-change"];
    for name in hooks.iter().chain(&["planted"]) {
        script(&home.path("workspace/.git/hooks").join(name), &note);
    }
    script(&home.path("workspace/bin/git"), &note);
    let path =
        format!("{}:{}", home.path("workspace/bin").display(), std::env::var("PATH").unwrap());
    home.env.push(("PATH".into(), path));
    sh(
        &home,
        "for key in core.fsmonitor core.pager filter.lfs.smudge filter.lfs.clean diff.x.textconv; do
            git config -f .git/more $key $PWD/.git/hooks/planted
        done; git config include.path more",
    );
    let service = home.serve();
    for (words, state) in [("start reader", "removed"), ("start writer", "kept")] {
        assert_eq!(service.completed(&only_child(&service, words))["worktree"]["state"], state);
    }
    assert_eq!(home.read("workspace/.git/ran"), None);

    sh(&home, "git worktree add -q ../plain");
    assert_has(&home.read("workspace/.git/ran").unwrap(), &["post-checkout", "planted"]);
}

#[test]
fn a_damaged_run_ends_and_leaves_its_worktree_alone() {
    let ask = shell("touch a");
    let model =
        FakeModel::new([(NOTICE, vec![]), ("start", vec![isolated("job")]), ("job", vec![ask])]);
    let home = project(&model, "");
    home.write("policies/team.toml", format!("{OPEN}shell = 'ask'"));
    let service = home.serve();
    let child = only_child(&service, "start");
    service.parked(&child);
    service.terminate();
    home.tamper(|_, value| {
        if String::from_utf8_lossy(value).contains(r#""phase":{"parked""#) {
            *value.last_mut().unwrap() ^= 1;
        }
    });
    let service = home.serve();
    service.cancel(&child);
    assert_eq!(service.failed(&child, "cancelled")["worktree"]["state"], "kept");
    assert!(home.path(folder(&child)).exists());
}
