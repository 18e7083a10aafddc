//! Runs that loop, fail, run long or give up.

use crate::support::*;

const TOOLS: &str = "shell = 'allow'\n'file_*' = 'allow'\nspawn_agent = 'allow'\nreport_failure = 'allow'\ntool_output_read = 'allow'";

fn serve(model: &FakeModel, config: &str) -> (Home, Service) {
    let home = Home::with(model, config);
    home.team_policy(TOOLS);
    let service = home.serve();
    (home, service)
}

#[test]
fn a_repeated_call_runs_twice_and_its_sixth_refusal_ends_the_run() {
    let again = |why: usize| {
        call(
            "shell",
            json!({"command": "echo x >> n.txt; echo same", "_rationale": why.to_string()}),
        )
    };
    let model = FakeModel::new([("go", (0..20).map(again).collect())]);
    let (home, service) = serve(&model, "");
    let run = service.partial(&service.start("go").1, "tool_cycle_stopped");
    assert_eq!(
        (home.read("workspace/n.txt").unwrap(), &run["rounds"]),
        ("x\nx\n".into(), &json!(8))
    );
    assert_has(&model.last("go").results()[2], &["not run", "same result"]);
    assert_has(&text(&run["output"]), &["unfinished", "same"]);
    let refusals =
        service.audit("decision").into_iter().filter(|it| it["rules"] == json!(["repeated_call"]));
    assert_eq!(refusals.count(), 6);
}

#[test]
fn failing_calls_bring_two_nudges_and_then_the_end() {
    let missing = |n: usize| call("file_read", json!({"path": format!("missing{n}")}));
    let broken = |n: usize| shell(&format!("exit {}", n + 1));
    let model = FakeModel::new([
        ("broken", (0..20).map(broken).collect()),
        ("missing", (0..20).map(missing).collect()),
    ]);
    let (_home, service) = serve(&model, "");
    for (words, rounds) in [("broken", 8), ("missing", 16)] {
        assert_eq!(
            service.partial(&service.start(words).1, "tool_cycle_stopped")["rounds"],
            rounds
        );
        let first_with = |nudge: &str| {
            model.seen(words).iter().position(|it| it.of_role("user").concat().contains(nudge))
        };
        assert_eq!(
            (first_with("in a row"), first_with("keep failing")),
            (Some(rounds / 2), Some(rounds * 3 / 4))
        );
    }
}

#[test]
fn max_turns_is_an_agents_own_or_the_configs_and_the_owner_gets_what_there_was() {
    let steps = || (0..9).map(|n| shell(&format!("echo finding {n}"))).collect();
    let model =
        FakeModel::new([(NOTICE, vec![]), ("delegate", vec![spawn("dig")]), ("dig", steps())]);
    let (home, service) = serve(&model, "[runs]\nmax_turns = 4");
    home.write("agents/worker.md", "---\nname: worker\ndescription: d\nmaxTurns: 2\n---\nWork.");
    let (session, _) = service.start("delegate");
    assert_eq!(service.partial(&service.children(&session, 1)[0], "max_turns")["rounds"], 2);
    assert_has(&model.last(NOTICE).place().0, &["Outcome: partial", "max_turns", "finding 1"]);

    let printed = home.run(&["chat", "--audience", "team", "-p", "dig"]);
    assert_eq!(printed.code, 3, "{}", printed.err);
    assert_has(&printed.out, &["finding 3"]);
}

#[test]
fn a_run_that_is_out_of_time_has_its_tool_killed_or_its_model_dropped() {
    let gate = Gate::default();
    let model = FakeModel::new([
        ("tool", vec![shell("sleep 600")]),
        ("model", vec![gate.then(say("late"))]),
    ]);
    let (_home, service) = serve(&model, "[runs]\ntimeout = '1s'");
    for run in ["tool", "model"].map(|words| service.start(words).1) {
        assert_has(&text(&service.partial(&run, "run_timeout")["detail"]), &["1s"]);
    }
    gate.open();
}

#[test]
fn a_parent_can_end_as_failed_when_its_only_child_has() {
    let give_up = |reason: &str| {
        batch([call("report_failure", json!({"reason": reason})), shell("touch after")])
    };
    let model = FakeModel::new([
        (NOTICE, vec![give_up("The worker could not.")]),
        ("delegate", vec![spawn("dig")]),
        ("dig", vec![give_up("No spade.")]),
    ]);
    let (home, service) = serve(&model, "");
    let (session, _) = service.start("delegate");
    let runs = service.all_ended(&session, 3);
    assert_eq!(service.failed(&text(&runs[1]["id"]), "gave_up")["output"], "No spade.");
    assert_eq!(service.failed(&text(&runs[2]["id"]), "gave_up")["failed_children"], 1);
    assert_eq!(home.read("workspace/after"), None);
}

#[test]
fn a_cut_off_call_goes_back_to_the_model_and_a_cut_off_text_is_saved() {
    let token = format!("ghp_{}", "a1".repeat(18));
    let cut_text =
        Step::Raw(200, streamed(json!({"content": format!("Half of it, {token} and")}), "length"));
    let cut_call = Step::Raw(
        200,
        streamed(call_deltas(&[("shell".into(), json!({"command": "touch ran"}))]), "length"),
    );
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("delegate", vec![spawn("write")]),
        ("write", vec![cut_text]),
        ("once", vec![cut_call.clone()]),
        ("twice", vec![cut_call; 2]),
    ]);
    let (home, service) = serve(&model, "");
    service.completed(&service.start("once").1);
    assert_has(&model.last("once").results()[0], &["output limit"]);
    service.failed(&service.start("twice").1, "output_truncated");
    assert_eq!(home.read("workspace/ran"), None);

    let (session, _) = service.start("delegate");
    let child = service.children(&session, 1).remove(0);
    service.all_ended(&session, 3);
    for (run, folder) in [(child, "subagents"), (service.say(&session, "write"), "turns")] {
        service.failed(&run, "output_truncated");
        let saved = home.await_file(&format!(
            "sessions/{session}/{folder}/{run}/artifacts/truncated-output.md"
        ));
        assert_has(&saved, &["Partial", "Half of it, [redacted] and"]);
    }
}

#[test]
fn a_large_result_is_shown_cut_and_can_be_read_whole_in_its_session_alone() {
    fn read_on(seen: &Seen) -> Step {
        let results = seen.results();
        let id = results[0].split("call_id \"").nth(1).unwrap().split('"').next().unwrap();
        let place = results
            .last()
            .unwrap()
            .rsplit_once("\n[bytes ")
            .map(|(_, it)| it.trim_end_matches(']').split(' ').collect::<Vec<_>>());
        match place {
            Some(place) if place[2] == place[4] => say(id),
            place => call(
                "tool_output_read",
                json!({"call_id": id, "offset": place.map_or(0, |it| it[2].parse().unwrap())}),
            ),
        }
    }
    fn pry(seen: &Seen) -> Step {
        call("tool_output_read", json!({"call_id": seen.place().0.trim_start_matches("pry ")}))
    }
    let steps = [shell("seq -f 'é%g' 20000")].into_iter().chain(vec![Step::From(read_on); 9]);
    let model = FakeModel::new([("go", steps.collect()), ("pry", vec![Step::From(pry)])]);
    let (home, service) = serve(&model, "");
    let id = text(&service.completed(&service.start("go").1)["output"]);
    let results = model.last("go").results();
    assert!(results.iter().all(|it| it.len() < 33_000) && results[0].contains("é20000"));
    let pages: String =
        results[1..].iter().map(|it| it.rsplit_once("\n[bytes").unwrap().0).collect();
    assert!(pages.starts_with(&(1..=20_000).map(|n| format!("é{n}\n")).collect::<String>()));

    let service = service.crash(&home);
    service.completed(&service.start(&format!("pry {id}")).1);
    assert_has(&model.last("pry").results()[0], &["no cut result"]);
}

#[test]
fn commands_that_only_read_run_side_by_side() {
    // Each ends only when the test writes to its pipe, and the test takes the second one first.
    let model = FakeModel::new([("go", vec![batch([shell("cat first"), shell("cat second")])])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    for pipe in ["first", "second"] {
        let made =
            std::process::Command::new("mkfifo").arg(home.path("workspace").join(pipe)).status();
        assert!(made.unwrap().success());
    }
    let (_, run) = service.start("go");
    until("both to start", || (service.audit("call_started").len() == 2).then_some(()));
    home.write("workspace/second", "two");
    until("one to end", || service.audit("call_ended").pop());
    home.write("workspace/first", "one");
    service.completed(&run);
    let results = model.last("go").results();
    assert!(results[0].starts_with("one") && results[1].starts_with("two"), "{results:?}");
}
