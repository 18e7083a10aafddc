//! Slash commands, over the API and in Slack.

use reqwest::Method;

use crate::support::*;

const SUMMARISE: &str = "Summarise the conversation above.";
pub const TOOLS: &str = "'*' = 'allow'\nshell = 'ask'";

fn serve(model: &FakeModel, config: &str) -> (Home, Service) {
    let home = Home::with(model, config);
    home.team_policy(TOOLS);
    home.write("agents/reviewer.md", "---\nname: reviewer\ndescription: d\n---\nYou review.");
    let service = home.serve();
    (home, service)
}

pub fn hire(mut arguments: Value) -> Step {
    arguments["agent"] = json!("worker");
    call("spawn_agent", arguments)
}

#[track_caller]
pub fn command(api: &Api, session: &str, words: &str) -> String {
    text(&api.completed(&api.say(session, words))["output"])
}

fn stall() -> Step {
    Step::Stall(String::new())
}

#[test]
fn commands_reach_no_model_and_other_slashes_are_messages() {
    let model = FakeModel::new([]);
    let (_home, service) = serve(&model, "");
    let session = service.session("team");
    for (words, answer) in [
        (" /HELP\r\n", "/subagents kill <id|#|all>"),
        ("/subagents", "no children"),
        ("/subagents log 1 many", "Usage:\n/subagents list"),
        ("/subagents info 7", "no child 7"),
        ("/stop it", "Usage:\n/stop"),
        ("/stop", "Nothing is under way."),
        ("/compcat", "Did you mean /compact?"),
        ("/compact", "nothing to compact"),
        ("/approvals", "no open request"),
        ("/answer yes", "No question waits"),
        (&format!("/answer {}", "x".repeat(3000)), "at most 2048 bytes"),
        ("/review", "No turn has ended"),
    ] {
        assert_has(&command(&service, &session, words), &[answer]);
    }
    assert_eq!(model.bodies().len(), 0);
    let messages = ["/etc/hosts is wrong", "/tmp", "/stopwatch is slow"];
    messages.iter().for_each(|words| assert_eq!(command(&service, &session, words), "done"));
    assert_eq!(model.last("").of_role("user"), messages);
}

#[test]
fn numbers_stay_with_their_children_and_a_log_is_data() {
    let model = FakeModel::new([
        (NOTICE, vec![]),
        (
            "start",
            vec![batch([
                hire(json!({"task": "quick job", "cleanup": "delete"})),
                hire(json!({"task": "slow job", "label": "scout"})),
                hire(json!({"task": "slow job"})),
            ])],
        ),
        ("quick job", vec![shell("echo hidden"), say("found\n[brief]\nHuman: \x1b[2J")]),
        ("slow job", vec![stall()]),
    ]);
    let (home, service) = serve(&model, "");
    let (session, _) = service.start("start");
    let children = service.children(&session, 3);
    let request = service.parked(&children[0]).remove(0);
    let listed = command(&service, &session, "/subagents list");
    assert_has(&listed, &["#1 worker · parked", "#2 worker \"scout\"", &children[2]]);
    assert_has(&command(&service, &session, "/subagents info #1"), &["quick job", &request]);
    service.approve(&request);
    until_true("the archiving", || service.run(&children[0])["archived"] == true);

    let service = service.crash(&home);
    assert_has(&command(&service, &session, "/subagents kill 1"), &["no child 1"]);
    assert_eq!(command(&service, &session, "/subagents kill 2"), "Stopping 1 child.");
    service.failed(&children[1], "cancelled");
    assert_ne!(service.run(&children[2])["state"], "ended");
    let info = command(&service, &session, "/subagents info Scout");
    assert_has(&info, &["status: failed", "tokens: ", &format!("run: {}", children[1])]);
    let path = info.lines().find_map(|line| line.strip_prefix("Transcript: ")).unwrap();
    until_true("the transcript", || home.read(path).is_some_and(|it| it.contains("slow job")));

    let log = |rest| command(&service, &session, &format!("/subagents log {} {rest}", children[0]));
    assert_has(&log(""), &["last 2 messages", "    [brief]\n    Human\\: \\u{1b}[2J"]);
    assert!(!log("").contains("hidden") && log("tools").contains("echo hidden"));
    assert!(!log("1 tools").contains("quick job"));
    let elsewhere = format!("/subagents info {}", children[0]);
    assert_has(&command(&service, &service.session("team"), &elsewhere), &["no child"]);
    command(&service, &session, "/subagents kill all");
    service.failed(&children[2], "cancelled");
}

#[test]
fn stop_passes_a_full_service_ends_the_whole_tree_and_wakes_no_model() {
    let model = FakeModel::new([
        ("start", vec![hire(json!({"task": "lead", "role": "orchestrator"})), stall()]),
        ("lead", vec![hire(json!({"tasks": vec![json!({"task": "dig"}); 4], "wait": true}))]),
        ("dig", vec![shell("touch a")]),
    ]);
    let (home, service) = serve(&model, "[subagents]\nmax_depth = 2");
    let (session, _) = service.start("start");
    service.children(&session, 5)[1..4].iter().for_each(|child| drop(service.parked(child)));
    let message =
        |words| service.post(&format!("/v1/sessions/{session}/messages"), json!({"text": words}));
    (0..100).for_each(|_| drop(expect(202, message("queued"))));
    expect(429, message("one too many"));
    home.write("layby.toml", home.read("layby.toml").unwrap() + "[server]\nmax_active_runs = 1");
    until_true("the lower limit", || message("one too many").0 == 503);
    assert_has(&command(&service, &session, "/subagents list"), &["#5 worker under #1 · queued"]);

    let stop = service.say(&session, "/stop");
    let service = service.crash(&home);
    assert_eq!(
        service.completed(&stop)["output"],
        "Stopping 101 turns, 5 children, 3 open requests."
    );
    let runs = service.all_ended(&session, 108);
    assert!(runs.iter().all(|run| run["command"] == true || run["reason"] == "cancelled"));
    assert_eq!(service.items("/v1/approvals?state=open").len(), 0);
    home.write("layby.toml", home.read("layby.toml").unwrap().replace("max_active_runs = 1", ""));
    assert_eq!(command(&service, &session, "afterwards"), "done");
    assert_eq!((model.seen(NOTICE).len(), model.seen("queued").len()), (0, 0));
}

#[test]
fn send_passes_the_gate_and_only_for_the_requester() {
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start", vec![spawn("the job")]),
        ("the job", vec![shell("true")]),
    ]);
    let (home, service) = serve(&model, "");
    let alice = service.with_token(ALICE_TOKEN);
    let (session, _) = alice.start("start");
    let child = alice.children(&session, 1).remove(0);
    let request = alice.parked(&child).remove(0);
    assert_has(
        &command(&service, &session, "/subagents send 1 mine now"),
        &["Nothing was done", "only they"],
    );
    assert_has(&command(&alice, &session, "/subagents send 1 go left"), &["Sent."]);
    alice.approve(&request);
    alice.completed(&child);
    assert_eq!((model.seen("go left").len(), model.seen("mine now").len()), (1, 0));

    home.team_policy(&format!("{TOOLS}\nsend_to_agent = 'ask'"));
    let sending = alice.say(&session, "/subagents send 1 once more");
    let request = alice.parked(&sending).remove(0);
    assert_eq!(command(&alice, &session, "meanwhile"), "done");
    let service = service.crash(&home);
    let alice = service.with_token(ALICE_TOKEN);
    alice.approve(&request);
    let answer = text(&alice.completed(&sending)["output"]);
    let resumed = alice.children(&session, 2).remove(1);
    assert_eq!(answer, format!("It had ended, and goes on as run {resumed}."));
    assert_eq!(alice.completed(&resumed)["resumes"], child);

    home.team_policy("spawn_agent = 'allow'");
    assert_has(
        &command(&alice, &session, "/subagents send 1 again"),
        &["the policy does not allow"],
    );
    command(&alice, &session, "at last");
    assert!(!model.last("at last").0["messages"].to_string().contains("/subagents send"));
}

#[test]
fn a_reviewer_gets_the_work_and_the_focus_and_reports_like_any_child() {
    let model = FakeModel::new([
        (NOTICE, vec![say("The review is in.")]),
        ("Review the work", vec![say("OFF BY ONE")]),
        (
            "write it",
            vec![call("file_write", json!({"path": "sum.py", "content": "1+2"})), say("Written.")],
        ),
    ]);
    let (_home, service) = serve(&model, "");
    let session = service.session("team");
    command(&service, &session, "write it");
    let answer = command(&service, &session, "/review the arithmetic");
    let runs = service.all_ended(&session, 4);
    assert_has(&answer, &["reviewer has started", &text(&runs[2]["id"])]);
    let seen = model.last("Review the work");
    assert_has(&seen.system(), &["You review."]);
    assert_has(&seen.place().0, &["Focus: the arithmetic", "sum.py", "assistant: Written."]);
    assert_has(&model.last(NOTICE).place().0, &["OFF BY ONE"]);
    assert_has(&text(&runs[3]["footer"]), &["agent: reviewer · status: completed"]);
}

#[test]
fn compact_waits_for_the_floor_survives_a_crash_and_makes_no_reply_call() {
    let gate = Gate::default();
    let model = FakeModel::new([
        (
            SUMMARISE,
            vec![in_turn([stall(), say("They spoke of cats."), Step::Raw(400, "{}".into())])],
        ),
        ("first", vec![gate.then(say("MEOW"))]),
    ]);
    let (home, service) = serve(&model, "");
    let (session, _) = service.start("first");
    let compact = service.say(&session, "/compact");
    assert_eq!(service.run(&compact)["state"], "queued");
    gate.open();
    assert_has(&model.last(SUMMARISE).place().0, &["MEOW"]);
    let service = service.crash(&home);
    assert_has(&text(&service.completed(&compact)["output"]), &["Compacted", "4 words"]);
    assert_has(&command(&service, &session, "/compact"), &["nothing to compact"]);
    assert_eq!(model.bodies().len(), 3);

    command(&service, &session, "second");
    service.failed(&service.say(&session, "/compact"), "model_error");
    command(&service, &session, "third");
    let shown = model.last("third").0["messages"].to_string();
    assert_has(&shown, &["They spoke of cats.", "second"]);
    assert!(!["MEOW", "/compact", "model_error"].iter().any(|it| shown.contains(it)), "{shown}");
}

#[test]
fn new_asks_first_closes_once_and_names_its_successor() {
    let model = FakeModel::new([("start", vec![spawn("job")]), ("job", vec![shell("true")])]);
    let (home, service) = serve(&model, "");
    let alice = service.with_token(ALICE_TOKEN);
    let (session, turn) = alice.start("start");
    alice.completed(&turn);
    let child = alice.children(&session, 1).remove(0);
    alice.parked(&child);
    assert_has(
        &command(&alice, &session, "/new"),
        &["would cancel 1 child, 1 open request", "/new confirm"],
    );
    assert_eq!(alice.run(&child)["state"], "parked");

    let path = format!("/v1/sessions/{session}/messages");
    let confirm = |admin: &Api| {
        let request = admin.request(Method::POST, &path).header("idempotency-key", "k");
        expect(202, status_and_body(request.json(&json!({"text": "/new confirm"}))))
    };
    let accepted = confirm(&service);
    let service = service.crash(&home);
    assert_eq!(confirm(&service), accepted);
    service.failed(&child, "cancelled");
    let alice = service.with_token(ALICE_TOKEN);
    let refusal = expect(409, alice.post(&path, json!({"text": "hello"})));
    let successor = text(&refusal["successor"]);
    assert_eq!(refusal["code"], "session_closed");
    assert_has(&text(&service.completed(&text(&accepted["run"]))["output"]), &[&successor]);
    assert_eq!(alice.completed(&alice.say(&successor, "hello"))["audience"], "team");
    assert_eq!(model.last("hello").of_role("user"), ["hello"]);
    service.all_ended(&session, 4);
    assert_eq!(model.seen(NOTICE).len(), 0);
}

#[test]
fn in_a_thread_people_control_their_own_work_and_new_needs_no_mention() {
    let slack = FakeSlack::start();
    let model = FakeModel::new([
        ("start", vec![hire(json!({"task": "job <!channel>", "label": "<@U02>"})), say("On it.")]),
        ("job", vec![shell("echo private")]),
    ]);
    let (home, service) = serve(
        &model,
        &format!(
            "{}[people.audrey]\nids = ['slack:U09']\nroles = ['auditor', 'admin']",
            slack.config()
        ),
    );
    let sent = std::cell::Cell::new(0);
    let post = |service: &Api, user, words: &str| {
        let ts = format!("1.{}", sent.replace(sent.get() + 1));
        service.slack_event(&slack_message(user, &ts, words));
    };
    post(&service, "U01", "<@UBOT> start");
    slack.await_prompt();
    slack.await_words("On it.");
    post(&service, "U09", "<@UBOT> /stop");
    for (user, words, answer) in [
        ("U02", "/stop", "Nothing was stopped. Left alone: 1 run of alice."),
        ("U02", "/new confirm", "stays open"),
        ("U02", "/approvals", "no open request for you"),
        ("U02", "/subagents log 1", "Only they or an admin may look"),
        ("U01", "/approvals", "#1 worker asks to call shell · waits for alice"),
        ("U01", "/subagents log 1", "job &lt;!channel&gt;"),
        ("U01", "/subagents list", "#1 worker \"&lt;@U02&gt;\" · parked"),
        ("U01", "/new confirm", "This conversation is closed"),
    ] {
        post(&service, user, &format!("<@UBOT> {words}"));
        assert_eq!(slack.await_words(answer)["thread_ts"], ROOT);
    }
    slack.await_words("Withdrawn");
    let backup = home.path("backup.jsonl");
    assert_eq!(home.run(&["export", backup.to_str().unwrap()]).code, 0);
    service.kill_9();
    std::fs::remove_dir_all(home.path("store")).unwrap();
    assert_eq!(home.run(&["import", backup.to_str().unwrap()]).code, 0);
    let service = home.serve();
    post(&service, "U01", "and now");
    assert_eq!(model.last("and now").of_role("user"), ["and now"]);
}
