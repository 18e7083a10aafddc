//! Retries, fallbacks, agents' own models and the watchdogs, through the real binary.

use std::time::Duration;

use crate::support::*;

const OWN_KEY: &str = "sk-test-agents-own-key";

fn error(status: u16, headers: &str, message: &str) -> Step {
    Step::Http(status, headers.to_owned(), json!({"error": {"message": message}}).to_string())
}

fn with_fallback(main: &FakeModel, spare: &FakeModel, more: &str) -> Home {
    let spare = spare.provider("spare", "kind = 'anthropic'");
    Home::with(main, &format!("fallback = 'spare/m2'\n{spare}{more}"))
}

#[test]
fn a_retry_waits_as_long_as_it_is_told_to_and_repeats_no_tool() {
    let dated =
        "date: Sun, 06 Nov 1994 08:49:37 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:39 GMT\r\n";
    let busy =
        in_turn([error(429, "Retry-After: 1\r\n", "slow"), error(503, dated, "busy"), say("ok")]);
    let model = FakeModel::new([("go", vec![shell("echo x >> n"), busy])]);
    let home = Home::with(&model, "");
    home.team_policy("shell = 'allow'");
    let service = home.serve();
    service.completed(&service.start("go").1);
    let [_, first, second, third] = model.arrivals().try_into().unwrap();
    assert!(second - first >= Duration::from_secs(1) && third - second >= Duration::from_secs(2));
    assert_eq!(home.read("workspace/n").unwrap(), "x\n");
}

#[test]
fn the_fallback_answers_when_the_main_model_cannot() {
    let cases = [
        ("down", error(500, "retry-after-ms: 1\r\n", "down"), 3),
        ("denied", error(401, "", "who?"), 1),
        ("later", error(429, "retry-after: 61\r\n", "tomorrow"), 1),
        ("told not to", error(500, "x-should-retry: false\r\n", "no use"), 1),
        ("told to", error(400, "x-should-retry: true\r\nretry-after-ms: 1\r\n", "odd"), 3),
    ];
    let main = FakeModel::new(
        cases.clone().map(|(words, step, _)| (words, vec![shell("echo x >> n"), step])),
    );
    let spare = FakeModel::new([]);
    let home = with_fallback(&main, &spare, "");
    home.team_policy("shell = 'allow'");
    let service = home.serve();
    for (words, _, tries) in &cases {
        assert_eq!(service.completed(&service.start(words).1)["model"]["name"], "m2");
        assert_eq!(
            (main.seen(words).len(), spare.last(words).results().len()),
            (1 + tries, 1),
            "{words}"
        );
    }
    assert_eq!(home.read("workspace/n").unwrap().lines().count(), cases.len());
}

#[test]
fn both_causes_are_reported_and_an_overflow_does_not_fail_over() {
    let main = FakeModel::new([
        ("go", vec![error(402, "", "no credit")]),
        ("long", vec![error(400, "", "This model's maximum context length is 8 tokens")]),
    ]);
    let spare = FakeModel::new([("go", vec![Step::Raw(200, anthropic_stream(&[], "refusal"))])]);
    let home = with_fallback(&main, &spare, "");
    let service = home.serve();
    assert_eq!(
        service.failed(&service.start("go").1, "model_error")["detail"],
        "fake/m1: the model's server answered HTTP 402: no credit; then spare/m2: the model refused to answer"
    );
    service.failed(&service.start("long").1, "context_overflow");
    assert_eq!(spare.bodies().len(), 1);
}

#[test]
fn a_stalled_stream_is_given_up_on_and_fails_over() {
    let stalls = || {
        let half = chunk(json!({"content": "half"}), None);
        [("mute", vec![Step::Stall(": ping\n\n".into())]), ("halts", vec![Step::Stall(half)])]
    };
    let watchdogs = "[watchdogs]\nfirst_token = '5s'\nstream_silence = '1s'";
    let (alone, main, spare) =
        (FakeModel::new(stalls()), FakeModel::new(stalls()), FakeModel::new([]));
    let homes = [Home::with(&alone, watchdogs), with_fallback(&main, &spare, watchdogs)];
    let [without, with] = homes.each_ref().map(Home::serve);
    let runs = ["mute", "halts"].map(|words| (without.start(words).1, with.start(words).1));
    let ends = [
        ("first_token_timeout", "no token for 5s"),
        ("stream_silence_timeout", "nothing more for 1s"),
    ];
    for ((fails, recovers), (reason, detail)) in runs.iter().zip(ends) {
        assert_has(&text(&without.failed(fails, reason)["detail"]), &[detail]);
        assert_eq!(with.completed(recovers)["output"], "done");
    }
    assert_eq!((alone.bodies().len(), main.bodies().len()), (2, 2));
}

#[test]
fn an_agent_has_its_own_endpoint_and_falls_back_to_the_shared_one_unless_it_is_isolated() {
    for (key, settings, falls_back) in [
        (OWN_KEY, format!("api_key = '{OWN_KEY}'"), true),
        (FakeModel::KEY, String::new(), true),
        (OWN_KEY, format!("api_key = '{OWN_KEY}'\nisolated = true"), false),
        ("", "isolated = true".to_owned(), false),
    ] {
        let shared = FakeModel::new([(NOTICE, vec![]), ("delegate", vec![spawn("job")])]);
        let refusal = error(403, "", &format!("not with {key}"));
        let own = FakeModel::with_key(key, [("job", vec![call("file_list", json!({})), refusal])]);
        let agent = format!(
            "[agents.WORKER]\nmodel = 'fake/m2'\nthinking = 'high'\nbase_url = '{}'\n{settings}",
            own.url()
        );
        let home = Home::with(&shared, &format!("fallback = 'fake/m1'\nthinking = 'low'\n{agent}"));
        let service = home.serve();
        let (session, _) = service.start("delegate");
        let child = service.ended(&service.children(&session, 1)[0]);
        assert_eq!(child["outcome"] == "completed", falls_back, "{child}");
        assert!(!child.to_string().contains(OWN_KEY) && !home.log().contains(OWN_KEY));

        let asked = |body: &Value| (text(&body["model"]), text(&body["reasoning_effort"]));
        assert_eq!(
            own.bodies().iter().map(asked).collect::<Vec<_>>(),
            vec![("m2".into(), "high".into()); 2]
        );
        assert_eq!(asked(&shared.bodies()[0]), ("m1".into(), "low".into()));
        let of_child = shared
            .bodies()
            .into_iter()
            .filter(|body| Seen(body.clone()).system().contains("You are the worker"));
        assert_eq!(of_child.count(), usize::from(falls_back));
    }
}
