//! The manual's examples and links. `tests/inside/manual.rs` has those of `layby.toml`, and
//! `tests/real/postgres` the SQL.

use std::path::Path;

use regex::Regex;

use crate::support::*;

const SCRIPT: &str = r#"
[[turn]]
when = "remember"
steps = [{ call = "memory", arguments = { action = "save", text = "Deploys are on Tuesdays." } }, { say = "noted" }]

[[turn]]
when = "gated"
steps = [{ call = "shell", arguments = { command = "touch made" } }, { say = "made" }]

[[turn]]
steps = [{ say = "hello" }]
"#;

/// The files that the commands name, in a folder beside the home.
const DESK: &str = r#"
ln -s "$LAYBY_HOME" .layby
mkdir -p elsewhere .zfunc .config/fish/completions .local/share/bash-completion/completions shared/agents
mkdir .layby/workspace/{repo,notes}
cp .layby/agents/worker.md shared/agents/
cp -r .layby/policies .
for draft in old new draft; do cp policies/team.toml $draft.toml; done
echo '{"action": "opened"}' > sample.json
git init -q && git add policies && git -c user.name=t -c user.email=t@example.org commit -qm Policies
git update-ref refs/remotes/origin/main HEAD
git worktree add -q -b layby-r .layby/worktrees/r
"#;

/// A test cannot build in its own build, nor answer `layby init` without the terminal that `terminal::init` has.
const NOT_RUN: [&str; 3] = ["cargo test", "cargo install", "layby init"];

fn bash(home: &Home, desk: &Home, lines: &str) -> (bool, String) {
    let prelude = r#"program=$1; layby() { "$program" "$@"; }; cargo() { layby "${@:4}"; }"#;
    let script = format!("{prelude}\n{lines}");
    let mut command = home.command_under(&["bash", "-eo", "pipefail", "-c", &script, "bash"], &[]);
    let ran = command.current_dir(desk.path("")).env("HOME", desk.path("")).output().unwrap();
    (ran.status.success(), String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into())
}

#[test]
fn every_command_runs() {
    let (slack, desk) = (FakeSlack::start(), Home::empty());
    let routes = ["github", "deploys"].map(|name| github_route(name, "Look.", "")).concat();
    let home = Home::scripted(SCRIPT, &(slack.config() + &routes));
    let service = home.serve();
    let (is_ready, printed) = bash(&home, &desk, DESK);
    assert!(is_ready, "{printed}");
    service.completed(&service.start("remember").1);
    let request = service.parked(&service.start("gated").1).remove(0);
    service.remind("hello", json!({}));
    expect(201, service.post("/v1/grants", json!({"audience": "team", "command": "make"})));
    let firing = text(&service.github("github", "1", json!({}))["firing"]);
    let first =
        |list: &str| format!("$1 {}", text(&service.items(&format!("/v1/{list}"))[0]["id"]));
    let stand_ins = [
        (r"(memory \w+) ID", first("memory")),
        (r"(grants \w+) ID", first("grants")),
        (r"(reminders \w+) ID", first("reminders")),
        (r"(audit explain) .*", format!("$1 {request}")),
        ("FIRING", firing),
        ("<branch>", "layby-r".into()),
        ("<run>", "r".into()),
        (r"http://127\.0\.0\.1:(7411|8080)", service.url.clone()),
        (" /(mnt|srv|tmp)/", " ~/".into()),
    ];
    let typed = examples("console").into_iter().map(|Example { page, text }| {
        let lines = text.lines().filter_map(|line| line.strip_prefix("$ "));
        Example { page, text: lines.collect::<Vec<_>>().join("\n") }
    });
    for Example { page, text } in examples("sh").into_iter().chain(typed) {
        let lines = text.lines().filter(|line| !NOT_RUN.iter().any(|it| line.starts_with(it)));
        let lines =
            stand_ins.iter().fold(lines.collect::<Vec<_>>().join("\n"), |lines, (mark, real)| {
                Regex::new(mark).unwrap().replace_all(&lines, real).into_owned()
            });
        let (is_done, printed) = bash(&home, &desk, &lines);
        assert!(is_done, "{page}:\n{lines}\n{printed}");
    }
}

#[test]
fn every_policy_script_agent_and_skill_loads() {
    for example in examples("toml") {
        let (home, Example { page, text }) = (Home::scripted("", ""), &example);
        let printed = match example.toml_file() {
            TomlFile::Config => continue,
            TomlFile::Script => {
                home.write("play.toml", text);
                home.run(&["chat", "-p", "note"])
            }
            TomlFile::Cases => {
                let restarts = rule("restarts", "ask", "command = 'systemctl restart'");
                home.team_policy(&format!("shell = 'allow'\nfile_write = 'allow'\n{restarts}"));
                home.write("policies/team.test.toml", text);
                home.run(&["policy", "test", "--audience", "team"])
            }
            TomlFile::Policy => {
                let above = match text.trim_start() {
                    whole if whole.contains("[tools]") => "",
                    rules if rules.starts_with('[') => {
                        "[tools]\nshell = 'ask'\nweb_fetch = 'ask'\n"
                    }
                    _ => {
                        "[tools]\nshell = 'ask'\n[[rule]]\nid = 'r'\ncommand = 'gh'\neffect = 'ask'\n"
                    }
                };
                home.write("policies/team.toml", format!("{above}{text}"));
                home.run(&["policy", "check", "ls", "--audience", "team"])
            }
        };
        assert_eq!(printed.code, 0, "{page}:\n{text}\n{}{}", printed.out, printed.err);
    }
    for Example { page, text } in examples("markdown") {
        let (home, name) = (Home::empty(), found(&text, "name: (.*)"));
        let (list, file) = match page.as_str() {
            "docs/skills.md" => ("skills", format!("skills/{name}/SKILL.md")),
            _ => ("agents", format!("agents/{name}.md")),
        };
        home.write(&file, &text);
        let listed = home.json(&[list, "list"]);
        assert!(
            listed["items"].as_array().unwrap().iter().any(|it| it["name"] == name),
            "{listed}"
        );
    }
}

#[test]
fn the_python_runs() {
    let [checker, restarts] = &examples("python")[..] else { panic!("another one needs a test") };
    let office = Office::open("execute_code = 'allow'\nfile_read = 'allow'\nshell = 'ask'");
    office.home.write("workspace/services.txt", "web");
    let request = office.asks(call("execute_code", json!({"code": restarts.text})));
    assert_has(&office.settle(&request, json!({"choice": "deny"})), &["web denied"]);

    let desk = Home::empty();
    desk.write("check.py", &checker.text);
    let check = |edit| format!("layby audit list --format jsonl | sed '{edit}' | python3 check.py");
    let (holds, checkpoints) = bash(&office.home, &desk, &check(""));
    assert!(holds && checkpoints.ends_with(&office.home.run(&["audit", "checkpoint"]).out));
    assert_has(&bash(&office.home, &desk, &check("s/web/db/")).1, &["the chain breaks"]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (root, link) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), Regex::new(r"\]\(([^:)#]*)#?([^:)]*)\)").unwrap());
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in manual() {
        for (_, [file, heading]) in link.captures_iter(&text).map(|it| it.extract()) {
            let target = if file.is_empty() {
                root.join(&page)
            } else {
                root.join(&page).with_file_name(file)
            };
            assert!(target.exists(), "{page} links to {file}");
            let there = std::fs::read_to_string(target).unwrap_or_default();
            let mut headings =
                there.lines().filter(|it| it.starts_with('#')).map(|it| it.trim_start_matches('#'));
            assert!(
                heading.is_empty() || headings.any(|it| anchor(it) == heading),
                "{page}: {file}#{heading}"
            );
        }
    }
}
