use reqwest::Method;

use crate::support::*;

#[test]
fn errors_are_problem_documents_that_name_the_cause() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let messages = format!("/v1/sessions/{}/messages", service.session("team"));
    let post = |path: &str, body: String| service.request(Method::POST, path).body(body);
    let get = |path: &str| service.request(Method::GET, path);
    let endless = reqwest::blocking::Body::new(std::io::Cursor::new(vec![b' '; (1 << 20) + 1]));
    for (request, status, code, detail) in [
        (service.http.get(format!("{}/v1/runs", service.url)), 401, "unauthorized", "Bearer"),
        (
            service.with_token("wrong").request(Method::GET, "/v1/runs"),
            401,
            "unauthorized",
            "Bearer",
        ),
        (
            service.with_token(BOB_TOKEN).request(Method::GET, "/v1/audit"),
            403,
            "forbidden",
            "admin",
        ),
        (get("/nowhere"), 404, "not_found", "route"),
        (get("/v1/runs/nonsense"), 404, "not_found", "run"),
        (get("/v1/sessions"), 405, "method_not_allowed", "POST"),
        (get("/v1/runs?state=asleep"), 400, "bad_request", "`asleep` is not one of"),
        (get("/v1/runs?limit=1001"), 400, "bad_request", "1000"),
        (
            post("/v1/sessions", r#"{"audience": "world"}"#.into()),
            400,
            "bad_request",
            "personal, team, public",
        ),
        (post(&messages, "{".into()), 400, "bad_request", "EOF"),
        (post(&messages, r#"{"text": " "}"#.into()), 400, "bad_request", "empty"),
        (post(&messages, " ".repeat((1 << 20) + 1)), 413, "body_too_large", "1048576"),
        (service.request(Method::POST, &messages).body(endless), 413, "body_too_large", "1048576"),
    ] {
        let response = request.send().unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
            (status, "application/problem+json")
        );
        let problem: Value = response.json().unwrap();
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)));
        assert_has(&text(&problem["detail"]), &[detail]);
    }
    expect(200, service.with_token("").get("/healthz"));
    expect(
        202,
        status_and_body(post(&messages, json!({"text": "x".repeat((1 << 20) - 11)}).to_string())),
    );
}

#[test]
fn people_see_only_their_own_and_admin_sees_all() {
    let model = FakeModel::new([("go", vec![shell("touch a")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (alice, bob) = (service.with_token(ALICE_TOKEN), service.with_token(BOB_TOKEN));
    let (session, run) = alice.start("go");
    let request = alice.parked(&run).remove(0);
    for list in ["/v1/runs?state=parked", "/v1/approvals?state=open"] {
        assert_eq!([&alice, &service.api, &bob].map(|person| person.items(list).len()), [1, 1, 0]);
    }
    for path in [
        format!("/v1/runs/{run}"),
        format!("/v1/approvals/{request}"),
        format!("/v1/sessions/{session}/events"),
    ] {
        expect(404, bob.get(&path));
    }
    expect(404, bob.post(&format!("/v1/runs/{run}/cancel"), json!({})));
    expect(404, bob.post(&format!("/v1/sessions/{session}/messages"), json!({"text": "hi"})));
}

#[test]
fn a_post_with_an_idempotency_key_happens_once_even_across_a_crash() {
    let model = FakeModel::new([("go", vec![shell("touch a"), shell("touch a")])]);
    let home = Home::with(&model, "");
    let keyed = |api: &Api, path: &str, body: &Value| {
        status_and_body(api.request(Method::POST, path).header("idempotency-key", "k").json(body))
    };
    let twice = |service: Service, status, path: &str, body: Value| {
        let [first, racing] = std::thread::scope(|scope| {
            [(); 2]
                .map(|()| scope.spawn(|| keyed(&service, path, &body)))
                .map(|it| it.join().unwrap())
        });
        let service = service.crash(&home);
        assert_eq!([&racing, &keyed(&service, path, &body)], [&first; 2]);
        (service, expect(status, first))
    };
    let (service, session) = twice(home.serve(), 201, "/v1/sessions", json!({"audience": "team"}));
    let reused = expect(422, keyed(&service, "/v1/sessions", &json!({"audience": "public"})));
    assert_eq!(reused["code"], "idempotency_key_reused");
    let (service, run) = twice(
        service,
        202,
        &format!("/v1/sessions/{}/messages", text(&session["id"])),
        json!({"text": "go"}),
    );
    let run = text(&run["run"]);
    let answer = format!("/v1/approvals/{}/answer", service.parked(&run)[0]);
    let (service, _) = twice(service, 200, &answer, json!({"choice": "once"}));
    let (service, _) = twice(service, 202, &format!("/v1/runs/{run}/cancel"), json!({}));
    assert_eq!(
        (
            service.items("/v1/runs").len(),
            service.audit("approval_answered").len(),
            service.audit("cancel_requested").len()
        ),
        (1, 1, 1)
    );
}

#[test]
fn lists_are_paged_and_filtered() {
    let never = Gate::default();
    let model = FakeModel::new([("hang", vec![never.then(say("never"))])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let session = service.session("team");
    let runs = ["a", "b", "c", "hang"].map(|words| service.say(&session, words));
    service.completed(&service.start("elsewhere").1);
    model.await_requests("hang", 1);
    let ids = |page: &Value| {
        page["items"].as_array().unwrap().iter().map(|run| text(&run["id"])).collect::<Vec<_>>()
    };

    let first = expect(200, service.get(&format!("/v1/runs?session={session}&limit=2")));
    let second = expect(
        200,
        service.get(&format!("/v1/runs?session={session}&limit=2&after={}", text(&first["next"]))),
    );
    assert_eq!(
        ([ids(&first), ids(&second)].concat(), &second["next"]),
        (runs.to_vec(), &Value::Null)
    );
    assert_eq!(ids(&expect(200, service.get("/v1/runs?session=&state=running"))), runs[3..]);
    assert_eq!(service.items(&format!("/v1/runs?session={session}&state=ended")).len(), 3);
    assert_eq!(
        expect(200, service.get(&format!("/v1/runs/{}?wait=20ms", runs[3])))["state"],
        "running"
    );
}

#[test]
fn events_resume_from_the_last_id_after_a_crash_and_the_audit_tells_the_calls_story() {
    let model = FakeModel::new([("go", vec![shell("touch a")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let session = service.session("team");
    let live = service.events(&session, "");
    service.say(&session, "go");
    let [(_, created), (last, parked)] = live.take(2).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!((&created["type"], &parked["type"]), (&json!("run.created"), &json!("run.parked")));

    let service = service.crash(&home);
    service.approve(&text(&parked["approvals"][0]));
    let rest: Vec<_> =
        service.events(&session, &last).take(4).map(|(_, event)| text(&event["type"])).collect();
    assert_eq!(rest, ["approval.settled", "call.started", "call.ended", "run.ended"]);

    let audit = service.items(&format!("/v1/audit?session={session}"));
    let kinds: Vec<_> = audit.iter().map(|record| text(&record["kind"])).collect();
    assert_eq!(
        kinds,
        [
            "decision",
            "approval_opened",
            "approval_answered",
            "decision",
            "call_started",
            "call_ended",
            "run_ended"
        ]
    );
    assert_eq!(
        (&audit[0]["arguments"], &audit[2]["person"]),
        (&json!({"command": "touch a"}), &json!("admin"))
    );
    assert_eq!(
        (&audit[0]["commit"], &audit[3]["commit"]),
        (&audit[1]["commit"], &audit[4]["commit"])
    );
}

#[test]
fn a_misspelt_filter_is_refused_and_routes_are_paged() {
    let routes = ["a", "b"].map(|name| github_route(name, "Look.", "")).join("\n");
    let home = Home::scripted("[[turn]]\nsteps = [{ say = 'hi' }]", &routes);
    let service = home.serve();
    for list in ["runs", "approvals", "grants", "agents", "audit", "usage"] {
        let refusal = expect(400, service.get(&format!("/v1/{list}?limit=1&sate=open")));
        assert_has(&text(&refusal["detail"]), &["sate"]);
    }
    assert_eq!(service.get("/v1/hooks?limit=1").1["next"], "a");
    assert_eq!(service.get("/v1/hooks?after=a").1["items"][0]["name"], "b");
}
