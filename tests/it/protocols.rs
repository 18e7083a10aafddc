//! Each protocol through the real binary, against fakes that refuse what the real ones refuse.

use crate::support::*;

const ANTHROPIC: &str = "kind = 'anthropic'";
const RESPONSES: &str = "kind = 'openai'\napi = 'responses'";
/// A provider's settings, its model, and a part of what it wants back.
const PROVIDERS: [(&str, &str, &str); 6] = [
    (ANTHROPIC, "m1", "redacted_thinking"),
    (ANTHROPIC, "claude-haiku-4-5", "redacted_thinking"),
    (RESPONSES, "m1", "encrypted_content"),
    ("kind = 'openai'\ndialect = 'gemini'", "gemini", "thought_signature"),
    ("kind = 'openai'\ndialect = 'deepseek'", "deepseek", "hmm"),
    ("kind = 'openai'", "m2", "tool_calls"),
];

fn config(model: &FakeModel, settings: &str, name: &str) -> String {
    model.provider("p", settings) + &format!("[models]\nmain = 'p/{name}'\nthinking = 'low'\n")
}

fn conversation(body: &Value) -> &Vec<Value> {
    body.get("messages").unwrap_or(&body["input"]).as_array().unwrap()
}

#[test]
fn reasoning_goes_back_after_a_park_and_kill_9_and_each_request_extends_the_last() {
    for (settings, name, wanted_back) in PROVIDERS {
        let odd = [call("no such.tool", json!({})), call("file_read", json!("{broken"))];
        let first = batch([shell("echo 你好 >> n")].into_iter().chain(odd));
        let model =
            FakeModel::new([("go", vec![first, call("file_list", json!({})), say("Done.")])]);
        let home = Home::configured(&config(&model, settings, name));
        let service = home.serve();
        let (session, run) = service.start("go");
        let requests = service.parked(&run);
        let service = service.crash(&home);
        service.approve(&requests[0]);
        assert_eq!(service.completed(&run)["output"], "Done.");
        service.completed(&service.say(&session, "more"));
        assert_eq!(home.read("workspace/n").unwrap(), "你好\n");
        assert_eq!(model.last("more").results().len(), 4);

        // The next turn is shown the park too, so its request does not extend these.
        let bodies = &model.bodies()[..3];
        let last = bodies[2].to_string();
        assert!(last.matches(wanted_back).count() >= 2 && !last.contains("skip_thought"), "{last}");
        for pair in bodies.windows(2) {
            assert!(conversation(&pair[1]).starts_with(conversation(&pair[0])), "{settings}");
            let rest = |body: &Value| {
                let mut rest = body.as_object().unwrap().clone();
                rest.retain(|key, _| key != "messages" && key != "input");
                rest
            };
            assert_eq!(rest(&pair[0]), rest(&pair[1]));
        }
    }
}

#[test]
fn every_provider_accepts_a_round_of_calls_that_any_other_began() {
    let steps =
        (0..).map(|round| batch([shell(&format!("touch a{round}")), call("file_list", json!({}))]));
    // Each takes over from one other, and then from the rest of the history.
    let order: Vec<_> = PROVIDERS.iter().chain(PROVIDERS.iter().rev().skip(1)).collect();
    let model = FakeModel::new([("go", steps.take(order.len()).collect())]);
    let home = Home::configured(&config(&model, order[0].0, order[0].1));
    let mut service = home.serve();
    let (_, run) = service.start("go");
    for (settings, name, _) in order.iter().cycle().skip(1).take(order.len()) {
        let requests = service.parked(&run);
        home.write("layby.toml", config(&model, settings, name));
        service = service.crash(&home);
        service.approve(&requests[0]);
    }
    service.completed(&run);
    assert_eq!(model.last("go").results().len(), 2 * order.len());
}

#[test]
fn thinking_is_left_out_once_what_preceded_it_has_changed() {
    let model = FakeModel::new([]);
    let home = Home::configured(&config(&model, ANTHROPIC, "m1"));
    let service = home.serve();
    let (session, run) = service.start("one");
    service.completed(&run);
    service.completed(&service.say(&session, "two"));
    home.write("AGENTS.md", "Newer rules.");
    for words in ["three", "four"] {
        service.completed(&service.say(&session, words));
    }
    let thoughts = |body: &Value| body.to_string().matches("\"signature\"").count();
    assert_eq!(model.bodies().iter().map(thoughts).collect::<Vec<_>>(), [0, 1, 0, 1]);
}

#[test]
fn what_a_server_refuses_of_thinking_is_left_out_and_the_run_goes_on() {
    let forged = [
        json!({"type": "thinking", "thinking": "hm", "signature": "from before a key change"}),
        json!({"type": "tool_use", "id": "t1", "name": "file_list", "input": {}}),
    ];
    for (settings, name, steps, refusal, logged) in [
        (
            ANTHROPIC,
            "m1",
            vec![Step::Raw(200, anthropic_stream(&forged, "tool_use"))],
            "signature",
            "earlier reasoning",
        ),
        (
            "kind = 'openai'",
            "no-thinking",
            vec![],
            "reasoning_effort",
            "refuses thinking = \"low\"",
        ),
    ] {
        let model = FakeModel::new([("go", steps)]);
        let home = Home::configured(&config(&model, settings, name));
        let service = home.serve();
        service.completed(&service.start("go").1);
        let [refused] = model.take_refusals().try_into().unwrap();
        assert_has(&refused, &[refusal]);
        assert_has(&home.log(), &[logged]);
    }
}

#[test]
fn a_paused_reply_is_sent_back_to_go_on_but_not_for_ever() {
    let search =
        json!({"type": "server_tool_use", "id": "s1", "name": "search", "input": {"q": 1}});
    let blocks = [json!({"type": "text", "text": "One, "}), search];
    let pause = Step::Raw(200, anthropic_stream(&blocks, "pause_turn"));
    let model =
        FakeModel::new([("go", vec![pause.clone(), say("two.")]), ("stuck", vec![pause; 2])]);
    let home = Home::configured(&config(&model, ANTHROPIC, "m1"));
    let service = home.serve();
    assert_eq!(service.completed(&service.start("go").1)["output"], "One, two.");
    assert_eq!(model.bodies()[1]["messages"][1], json!({"role": "assistant", "content": blocks}));
    let stuck = service.failed(&service.start("stuck").1, "model_error");
    assert_has(&text(&stuck["detail"]), &["paused the reply 9 times"]);
}

#[test]
fn anthropic_needs_only_its_key_and_is_asked_to_cache() {
    let model = FakeModel::new([]);
    let mut home = Home::empty();
    let url = model.url().replace("/v1", "");
    let variables = [
        ("ANTHROPIC_API_KEY", FakeModel::KEY),
        ("ANTHROPIC_BASE_URL", &url),
        ("LAYBY_MODEL", "m1"),
    ];
    home.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let service = home.serve();
    let usage = &service.completed(&service.start("hi").1)["usage"];
    let counts = ["input_tokens", "cached_tokens", "output_tokens"].map(|name| usage[name].clone());
    assert_eq!(counts, [1110, 1000, 20]);
    let [body] = model.bodies().try_into().unwrap();
    assert_eq!(
        [&body["cache_control"], &body["system"][0]["cache_control"]],
        [&json!({"type": "ephemeral"}); 2]
    );
    assert_eq!(body.get("thinking"), None);
}

#[test]
fn a_price_makes_a_cost_and_missing_counts_are_estimated() {
    let uncounted = chunk(json!({"content": "12345678"}), Some("stop"));
    let model = FakeModel::new([("uncounted", vec![Step::Raw(200, uncounted)])]);
    let home =
        Home::with(&model, "[providers.fake.models.M1]\nprice = { input = 1000, output = 0.5 }");
    let service = home.serve();
    let usage = |words| service.completed(&service.start(words).1)["usage"].clone();
    let (counted, uncounted) = (usage("hi"), usage("uncounted"));
    assert_eq!((&counted["cost"], &counted["estimated"]), (&json!(0.010001), &json!(false)));
    assert_eq!((&uncounted["output_tokens"], &uncounted["estimated"]), (&json!(2), &json!(true)));
    assert!(uncounted["input_tokens"].as_u64() > Some(500));
}

#[test]
fn the_fakes_refuse_unpaired_calls() {
    let model = FakeModel::new([]);
    let user = |content: Value| json!({"type": "message", "role": "user", "content": content});
    let words = json!({"type": "text", "text": "go"});
    let tool_use = json!({"type": "tool_use", "id": "c", "name": "t", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": "late"});
    let function = json!({"id": "c", "function": {"name": "t", "arguments": "{}"}});
    for (path, mut body) in [
        (
            "chat/completions",
            json!({"messages": [{"role": "assistant", "tool_calls": [function]}]}),
        ),
        (
            "responses",
            json!({"store": false, "instructions": "", "input": [
            {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"}, user(json!("go"))]}),
        ),
        (
            "messages",
            json!({"max_tokens": 9, "messages": [
            {"role": "user", "content": [words]},
            {"role": "assistant", "content": [tool_use]},
            {"role": "user", "content": [words, result]}]}),
        ),
    ] {
        (body["model"], body["stream"]) = (json!("m1"), json!(true));
        let header = if path == "messages" { "x-api-key" } else { "authorization" };
        let request = Api::new("", "").http.post(format!("{}/{path}", model.url())).json(&body);
        expect(
            400,
            status_and_body(
                request.header(header, FakeModel::KEY).header("anthropic-version", "x"),
            ),
        );
        assert_eq!(model.take_refusals(), ["a call without its result"], "{path}");
    }
}
