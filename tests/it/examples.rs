//! The homes under `examples/`, each played through its whole job.

use std::fs;
use std::io::read_to_string;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const BOT_TOKEN: &str = "xoxb-test-token";

/// A copy, made as its README makes one, with these variables and the model in its environment.
fn example(name: &str, model: &FakeModel, variables: &[(&str, &str)]) -> Home {
    let mut home = Home::empty();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name).join(".");
    assert!(
        Command::new("cp").arg("-r").arg(source).arg(home.path("")).status().unwrap().success()
    );
    set(&mut home, &[("LAYBY_BASE_URL", model.url().as_str()), ("LAYBY_MODEL", "m1")]);
    set(&mut home, &[("OPENAI_API_KEY", FakeModel::KEY)]);
    set(&mut home, variables);
    home
}

fn set(home: &mut Home, variables: &[(&str, &str)]) {
    home.env.extend(variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
}

fn point_at(home: &Home, slack: &FakeChat) {
    let real = "api_base = \"https://slack.com/api\"";
    let (config, fake) = (home.read("layby.toml").unwrap(), slack.config());
    let fake = fake.lines().find(|line| line.starts_with("api_base")).unwrap();
    assert_has(&config, &[real]);
    home.write("layby.toml", config.replace(real, fake));
}

fn write_program(machine: &Home, name: &str, line: &str) {
    let file = format!("bin/{name}");
    machine.write(&file, format!("#!/bin/bash\n{line}\n"));
    fs::set_permissions(machine.path(&file), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A program on the service's `PATH`. It may write no file, so it tells a socket of each call.
struct StandIn {
    machine: Home,
    listener: TcpListener,
    calls: Vec<String>,
}

impl StandIn {
    /// Each call is told as its arguments and then `credentials`, which bash expands.
    fn install(home: &mut Home, program: &str, credentials: &str) -> Self {
        let (machine, listener) = (Home::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let line = format!("echo \"$* | {credentials}\" > /dev/tcp/127.0.0.1/{port}");
        write_program(&machine, program, &line);
        let path = format!("{}:/usr/bin:/bin", machine.path("bin").display());
        set(home, &[("PATH", path.as_str())]);
        Self { machine, listener, calls: Vec::new() }
    }

    /// All so far, once there are at least this many.
    #[track_caller]
    fn calls(&mut self, count: usize) -> Vec<String> {
        until_true("calls of the stand-in", || {
            while let Ok((stream, _)) = self.listener.accept() {
                self.calls.push(read_to_string(stream).unwrap().trim().to_owned());
            }
            self.calls.len() >= count
        });
        self.calls.clone()
    }
}

/// A start writes any policy that is missing, and lint then compares the audiences.
#[track_caller]
fn serve_with_sound_policies(home: &Home) -> Service {
    let check = || {
        for tool in ["lint", "test"] {
            let printed = home.run(&["policy", tool]);
            assert_eq!(printed.code, 0, "{}{}", printed.out, printed.err);
        }
    };
    check();
    let service = home.serve();
    check();
    service
}

#[test]
fn on_call_looks_freely_and_restarts_once_after_two_clicks_and_a_crash() {
    let steps = vec![
        shell("kubectl get pods -n shop"),
        shell("kubectl rollout restart deployment/web -n shop"),
        say("web is back."),
    ];
    let (model, slack) = (FakeModel::new([("web is down", steps)]), FakeSlack::start());
    let secrets = [("SLACK_BOT_TOKEN", BOT_TOKEN), ("SLACK_SIGNING_SECRET", SIGNING_SECRET)];
    let mut home = example("oncall", &model, &secrets);
    point_at(&home, &slack);
    let readable = "$(cat ~/.kube/config ~/.kube/restart 2>/dev/null)";
    let credentials = format!("uses $(cat ${{KUBECONFIG:-~/.kube/config}}), reads {readable}");
    let mut kubectl = StandIn::install(&mut home, "kubectl", &credentials);
    kubectl.machine.write("user/.kube/config", "viewer");
    kubectl.machine.write("user/.kube/restart", "restarter");
    let user = kubectl.machine.path("user").display().to_string();
    set(&mut home, &[("HOME", user.as_str())]);
    let service = serve_with_sound_policies(&home);

    service.slack_event(&slack_message("U03", ROOT, "<@UBOT> web is down"));
    let prompt = slack.await_prompt();
    assert_has(&shown(&prompt), &["for carol", "rollout restart", "2 of role:oncall"]);
    service.slack_click("U03", &prompt, "once");
    slack.await_whisper("U03", "That changed nothing");
    service.slack_click("U01", &prompt, "once");
    slack.await_words("Already approved by alice");

    let service = service.crash(&home);
    let request = service.items("/v1/approvals").remove(0);
    let look = "get pods -n shop | uses viewer, reads viewer";
    service.parked(&text(&request["run"]));
    assert_eq!(kubectl.calls(1), [look]);

    service.slack_click("U02", &prompt, "once");
    assert_eq!(slack.await_words("web is back.")["thread_ts"], ROOT);
    service.completed(&text(&request["run"]));
    let restart = "rollout restart deployment/web -n shop | uses restarter, reads restarter";
    assert_eq!(kubectl.calls(2), [look, restart]);
}

#[test]
fn triage_reads_freely_and_writes_once_with_the_token_when_a_maintainer_approves() {
    let steps = vec![
        shell("gh issue list -R example-org/shop"),
        shell("gh issue edit 7 -R example-org/shop --add-label bug"),
        shell("ls"),
        shell("gh issue view 7 -R example-org/shop"),
        shell("gh api -X DELETE repos/example-org/shop"),
        say("Labelled as a bug."),
    ];
    let model = FakeModel::new([("Triage this issue.", steps)]);
    let secrets = [
        ("GITHUB_HOOK_SECRET", HOOK_SECRET),
        ("GH_READ_TOKEN", "reading-token"),
        ("GH_TOKEN", "writing-token"),
        ("ALICE_TOKEN", ALICE_TOKEN),
        ("BOB_TOKEN", BOB_TOKEN),
    ];
    let mut home = example("triage", &model, &secrets);
    let mut gh = StandIn::install(&mut home, "gh", "$GH_TOKEN$GITHUB_TOKEN");
    write_program(&gh.machine, "ls", "echo \"tokens: [$GH_TOKEN$GITHUB_TOKEN]\"");
    let service = serve_with_sound_policies(&home);

    let delivery = json!({
        "action": "opened",
        "issue": {"number": 7, "title": "Checkout crashes"},
        "repository": {"full_name": "example-org/shop"},
        "sender": {"type": "User"},
    });
    let firing = service.github("github", "1", delivery.clone());
    let request = service.parked(&text(&firing["run"])).remove(0);
    let list = "issue list -R example-org/shop | reading-token";
    assert_eq!(gh.calls(1), [list]);

    expect(403, service.answer(&request, "once"));
    service.with_token(ALICE_TOKEN).approve(&request);
    assert_eq!(service.finished(&firing)["status"], "completed");
    assert_eq!(service.github("github", "1", delivery)["status"], "duplicate");
    let edit = "issue edit 7 -R example-org/shop --add-label bug | writing-token";
    assert_eq!(gh.calls(3), [list, edit, "issue view 7 -R example-org/shop | reading-token"]);
    assert_has(&model.last("Triage this issue.").results()[2], &["tokens: []"]);
    assert_eq!(service.run(&text(&firing["run"]))["denied_calls"], 1);
}

fn fan_out(folders: &[&str]) -> Step {
    let tasks: Vec<_> = folders.iter().map(|folder| json!({"task": folder})).collect();
    call("spawn_agent", json!({"agent": "repo-reader", "wait": true, "tasks": tasks}))
}

/// A call in a reply that is counted as this many tokens.
fn costly(command: &str, tokens: u64) -> Step {
    let calls = call_deltas(&[("shell".to_owned(), json!({"command": command}))]);
    let (calls, end) = (chunk(calls, None), chunk(json!({}), Some("tool_calls")));
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": tokens}});
    Step::Raw(200, format!("{calls}{end}data: {usage}\n\ndata: [DONE]\n\n"))
}

/// Runs the README's own command, and returns the reminder's path.
fn create_reminder(home: &Home) -> String {
    let readme = home.read("README.md").unwrap();
    let mut blocks = readme.split("```sh\n").map(|block| block.split("```").next().unwrap());
    let command = blocks.find(|block| block.starts_with("layby reminders create")).unwrap();
    let script = format!("layby() {{ \"$0\" \"$@\" --json; }}\n{command}");
    let printed = home.command_under(&["bash", "-c", script.as_str()], &[]).output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let reminder: Value = serde_json::from_slice(&printed.stdout).unwrap();
    format!("/v1/reminders/{}", text(&reminder["id"]))
}

#[test]
fn nightly_fans_out_and_reports_until_a_child_uses_up_the_budget() {
    let nights = in_turn([fan_out(&["shop-api", "shop-web"]), fan_out(&["monolith"])]);
    let reader = |folder: &str| {
        let report = Step::From(|seen| say(&seen.results()[0]));
        vec![shell(&format!("git -C {folder} log --since=24.hours --stat")), report]
    };
    let report = Step::From(|seen| say(&format!("Tonight:\n{}", seen.results()[1])));
    let model = FakeModel::new([
        ("Write the nightly report.", vec![call("file_list", json!({})), nights, report]),
        ("shop-api", reader("shop-api")),
        ("shop-web", reader("shop-web")),
        ("monolith", vec![costly("ls", 600_000)]),
    ]);
    let slack = FakeChat::start(Slack { socket_mode: true });
    let secrets = [("SLACK_BOT_TOKEN", BOT_TOKEN), ("SLACK_APP_TOKEN", "xapp-test-token")];
    let home = example("nightly", &model, &secrets);
    point_at(&home, &slack);
    for (folder, subject) in [("shop-api", "Add refunds"), ("shop-web", "Mend the basket")] {
        let script = format!(
            "git init -q workspace/{folder} && git -C workspace/{folder} -c user.name=alice \
             -c user.email=alice@example.org commit -q --allow-empty -m '{subject}'"
        );
        let mut git = home.command_under(&["bash", "-c", script.as_str()], &[]);
        assert!(git.current_dir(home.path("")).status().unwrap().success());
    }
    let service = serve_with_sound_policies(&home);
    let reminder = create_reminder(&home);

    let first = service.finished(&service.fire(&reminder));
    assert_eq!(first["status"], "completed", "{first}");
    for child in service.children(&text(&first["session"]), 2) {
        assert_eq!(service.completed(&child)["agent"], "repo-reader");
    }
    let post = slack.await_text("Reminder \"nightly\" · status: completed");
    assert_eq!(post.place.channel, "C01");
    assert_has(&post.text, &["Tonight:", "Add refunds", "Mend the basket"]);

    let by_name = home.run(&["reminders", "run", "Nightly", "--wait", "--json"]);
    assert_eq!(by_name.code, 3, "{}", by_name.err);
    let second: Value = by_name.out.parse().unwrap();
    service.partial(&text(&second["run"]), "budget_exhausted");
    service.partial(&service.children(&text(&second["session"]), 1)[0], "budget_exhausted");
    let post = slack.await_text("Reminder \"nightly\" · status: partial");
    assert_has(&post.text, &["against a budget of 500000", "layby reminders firing"]);
    assert!(!post.text.contains("child_output") && text(&second["output"]).contains("unfinished"));
    assert_eq!(model.seen("monolith").len(), 1);
}
