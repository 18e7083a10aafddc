use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

/// Makes each call, with every tool allowed, and checks that its result has the words.
#[track_caller]
fn check(prepare: impl FnOnce(&mut Home), cases: &[(Step, &str)]) -> (Home, Vec<String>) {
    let model = FakeModel::new([("go", vec![batch(cases.iter().map(|(call, _)| call.clone()))])]);
    let mut home = Home::with(&model, "");
    home.team_policy("'*' = 'allow'");
    prepare(&mut home);
    let service = home.serve();
    service.completed(&service.start("go").1);
    let results = model.last("go").results();
    results.iter().zip(cases).for_each(|(result, (_, words))| assert_has(result, &[words]));
    (home, results)
}

fn read(path: &str) -> Step {
    call("file_read", json!({"path": path}))
}

fn write(path: &str) -> Step {
    call("file_write", json!({"path": path, "content": "overwritten"}))
}

fn edit(path: &str, old: &str, new: &str) -> Step {
    call("file_edit", json!({"path": path, "old_string": old, "new_string": new}))
}

#[test]
fn file_tools_read_write_edit_list_and_search() {
    let prepare = |home: &mut Home| {
        home.write("workspace/dos.sh", "one\r\ntwo\r\ntwo\r\n");
        std::fs::set_permissions(home.path("workspace/dos.sh"), PermissionsExt::from_mode(0o755))
            .unwrap();
        home.write("workspace/long.txt", "123456789\n".repeat(30_000) + "the end\n");
        home.write("workspace/image", b"two\0");
    };
    let (home, results) = check(
        prepare,
        &[
            (
                call(
                    "file_write",
                    json!({"path": "a/b/new.rs", "content": "two 你好\n", "_rationale": "why not"}),
                ),
                "a/b/new.rs: wrote 11 bytes",
            ),
            (read("a/../a/b/new.rs"), "two 你好\n"),
            (edit("dos.sh", "two", "2"), "occurs 2 times"),
            (edit("dos.sh", "three", "3"), "does not occur"),
            (edit("dos.sh", "one\ntwo", "1\n2"), "replaced 1"),
            (call("file_list", json!({})), "a/\ndos.sh (11 bytes)\nimage"),
            (
                call("file_search", json!({"pattern": "tw."})),
                "a/b/new.rs:1: two 你好\ndos.sh:3: two\n",
            ),
            (call("file_search", json!({"pattern": "two", "glob": "*.rs"})), "new.rs"),
            (call("file_search", json!({"pattern": "two", "path": "dos.sh"})), "dos.sh:3"),
            (call("file_search", json!({"pattern": "("})), "unclosed group"),
            (read("long.txt"), "123456789\n[cut: read on with offset 26215]"),
            (call("file_read", json!({"path": "long.txt", "offset": 26215})), "the end"),
            (read("image"), "not a text file"),
            (read("missing"), "No such file"),
            (shell("mkfifo pipe"), "exit code 0"),
            (read("pipe"), "not a regular file"),
            (write("a"), "not a regular file"),
        ],
    );
    assert!(!results[6].contains("image") && !results[7].contains("dos.sh"));
    assert_eq!(home.read("workspace/dos.sh").unwrap(), "1\r\n2\r\ntwo\r\n");
    assert_eq!(
        home.path("workspace/dos.sh").metadata().unwrap().permissions().mode() & 0o777,
        0o755
    );
}

#[test]
fn file_tools_stay_inside_their_roots_links_included() {
    let prepare = |home: &mut Home| {
        home.write("outside/file", "private");
        home.write("workspace/inside", "plain");
        home.write("workspace/.claude/agents/a.md", "an agent");
        symlink(home.path("workspace/project-agents"), home.path("agents/linked")).unwrap();
        for (link, target) in [
            ("out", "outside"),
            ("to-file", "outside/file"),
            ("dangling", "outside/new"),
            ("in", "workspace/inside"),
            ("alias", "workspace/.claude"),
        ] {
            symlink(home.path(target), home.path("workspace").join(link)).unwrap();
        }
    };
    let (home, _) = check(
        prepare,
        &[
            (read("in"), "plain"),
            (read("../outside/file"), "outside_roots"),
            (read("out/file"), "outside_roots"),
            (read("to-file"), "outside_roots"),
            (call("file_list", json!({"path": "out"})), "outside_roots"),
            (call("file_search", json!({"pattern": "private"})), "(no match)"),
            (write("out/new"), "outside_roots"),
            (write("to-file"), "outside_roots"),
            (edit("to-file", "private", "x"), "outside_roots"),
            (write("dangling"), "outside_roots"),
            (write("new/../../outside/new"), "outside_roots"),
            (write(".layby/agents/new.md"), "read-only"),
            (write("project-agents/new.md"), "read-only"),
            (write("alias/agents/a.md"), "read-only"),
        ],
    );
    assert_eq!(
        (home.read("outside/file").unwrap().as_str(), home.read("outside/new")),
        ("private", None)
    );
}

#[test]
fn the_homes_own_files_are_closed_also_through_a_link() {
    let prepare = |home: &mut Home| {
        home.write("workspace/a", "");
        symlink(home.path(""), home.path("workspace/home")).unwrap();
        home.write("key.txt", "carol-token");
        home.write(
            "layby.toml",
            home.read("layby.toml").unwrap() + "[people.carol]\ntoken = 'file:key.txt'",
        );
        home.write("sessions/another/result.md", "carol");
    };
    check(
        prepare,
        &[
            (read("home/layby.toml"), "closed to tools"),
            (read("home/admin.token"), "closed to tools"),
            (read("home/key.txt"), "closed to tools"),
            (read("home/store/conf"), "closed to tools"),
            (read("home/sessions/another/result.md"), "outside"),
            (call("file_search", json!({"pattern": "carol"})), "(no match)"),
            (write("home/policies/team.toml"), "read-only"),
            (write("home/agents/new.md"), "read-only"),
            (write("home/AGENTS.md"), "read-only"),
            (write("home/sessions/new"), "outside"),
        ],
    );
}

#[test]
fn the_shell_is_bounded_in_time_and_output_and_gets_a_clean_environment() {
    let prepare = |home: &mut Home| home.env.push(("SOME_SECRET".into(), "hunter2".into()));
    let (home, results) = check(
        prepare,
        &[
            (shell("pwd; echo oops >&2; exit 3"), "/workspace\noops\n[exit code 3]"),
            (shell("env"), "PATH="),
            (shell("echo first; yes | head -c 9000000; echo last"), "of 83886"),
            (
                call("shell", json!({"command": "echo begun; sleep 300", "timeout_seconds": 1})),
                "begun\n[timed out after 1s",
            ),
            (
                shell("sleep 300 & echo $! > pids; setsid sleep 300 & echo $! >> pids; echo hi"),
                "hi",
            ),
            (shell("cat"), "exit code 0"),
        ],
    );
    assert!(!results[1].contains("hunter2") && !results[1].contains("LAYBY_HOME"));
    assert!(
        results[2].starts_with("first")
            && results[2].ends_with("last\n")
            && results[2].len() < 33_000
    );
    assert!(!home.read("workspace/pids").unwrap().lines().any(is_running));
}
