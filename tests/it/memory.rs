use crate::support::*;

fn memory(action: &str, more: Value) -> Step {
    let key = if ["save", "search"].contains(&action) { "text" } else { "id" };
    call("memory", json!({"action": action, key: more}))
}

/// What the model was told of that call, made by that person in that session.
#[track_caller]
fn told(office: &Office, name: &str, session: &str, step: Step) -> String {
    let api = if name == "admin" { office.admin().clone() } else { office.person(name) };
    office.result(&api.say(session, &words_for(step)))
}

fn last_id(text: &str) -> Value {
    json!(text.trim_end_matches('.').rsplit(' ').next())
}

#[test]
fn notes_cross_to_no_less_trusted_audience_and_to_nobody_else() {
    let mut office = Office::prepared("", |home| {
        home.write("policies/public.toml", "[tools]\nmemory = 'allow'")
    });
    let open = |office: &Office, name: &str, audience| office.person(name).session(audience);
    let (own, team) = (open(&office, "alice", "personal"), open(&office, "alice", "team"));
    let private = last_id(&told(
        &office,
        "alice",
        &own,
        memory("save", json!("Her door code is on the fridge.")),
    ));
    let shared = last_id(&told(
        &office,
        "alice",
        &team,
        memory("save", json!("The deploy day is Tuesday.")),
    ));
    office.crash();

    let search = || memory("search", json!("what day is the door"));
    for (name, session, sees) in [
        ("alice", open(&office, "alice", "personal"), [true, true]),
        ("alice", open(&office, "alice", "team"), [false, true]),
        ("bob", open(&office, "bob", "personal"), [false, true]),
        ("admin", own.clone(), [false, true]),
        ("alice", open(&office, "alice", "public"), [false, false]),
    ] {
        let found = told(&office, name, &session, search());
        assert_eq!(["fridge", "Tuesday"].map(|it| found.contains(it)), sees, "{name}: {found}");
    }
    assert_has(&told(&office, "admin", &own, memory("save", json!("x"))), &["can only search"]);
    assert_has(
        &told(&office, "alice", &team, memory("forget", private.clone())),
        &["no such note"],
    );
    assert_eq!(office.person("bob").items("/v1/memory").len(), 0);
    expect(
        404,
        office.person("bob").post(&format!("/v1/memory/{}/forget", text(&private)), json!({})),
    );

    assert_has(&told(&office, "alice", &team, memory("forget", shared)), &["is gone"]);
    assert_has(&office.home.run(&["memory", "list"]).out, &["personal", "fridge"]);
    assert_eq!(office.home.json(&["memory", "show", &text(&private)])["by"], "alice");
    let backup = office.home.path("backup");
    office.home.json(&["export", backup.to_str().unwrap()]);
    office.home.json(&["memory", "forget", &text(&private)]);
    assert_eq!(
        (office.admin().items("/v1/memory").len(), office.admin().audit("note_forgotten").len()),
        (0, 2)
    );

    let restored = Home::with(&office.model, "");
    restored.run(&["import", backup.to_str().unwrap()]);
    assert_eq!(restored.serve().items("/v1/memory")[0]["id"], private);
}

#[test]
fn a_child_writes_no_note_and_reads_those_that_its_definition_picks() {
    let office = Office::prepared("", |home| {
        for scope in ["user", "project", "local"] {
            home.write(&format!("agents/{scope}.md"), format!("---\nname: {scope}\ndescription: d\ntools: Read\nmemory: {scope}\n---\nAs {scope}."));
        }
    });
    let [here, elsewhere, bobs] =
        ["alice", "alice", "bob"].map(|name| office.person(name).session("team"));
    for (name, session, fact) in
        [("alice", &here, "HERE"), ("alice", &elsewhere, "THERE"), ("bob", &bobs, "BOBS")]
    {
        told(&office, name, session, memory("save", json!(format!("fact {fact}."))));
    }
    for (agent, count) in [("local", 1), ("user", 2), ("project", 3), ("worker", 0)] {
        let task =
            words_for(batch([memory("search", json!("fact")), memory("save", json!(agent))]));
        told(
            &office,
            "alice",
            &here,
            call("spawn_agent", json!({"agent": agent, "task": task, "wait": true})),
        );
        let seen = office.model.seen("do [");
        let results = seen[seen.len() - 2].results();
        assert_eq!(results[0].matches("fact ").count(), count, "{agent}: {results:?}");
    }
    assert_eq!(office.admin().items("/v1/memory").len(), 3);
}

#[test]
fn a_successful_childs_findings_wait_for_its_session_to_accept_or_reject_them() {
    let report = "Done.\n\n## Findings\n- The cache is cold on Mondays (high)\n2. Nobody reads the log (low)\n\n## Next\n- nothing";
    let judge = Step::From(|seen| {
        let notice = seen.place().0;
        let id = |words| json!(notice.lines().rfind(|it| it.contains(words)).unwrap()[2..38]);
        batch([
            memory("search", json!("")),
            memory("accept", id("cache")),
            memory("reject", id("Nobody")),
        ])
    });
    let model = FakeModel::new([
        ("are candidates", vec![judge]),
        (NOTICE, vec![]),
        ("look into", vec![call("spawn_agent", json!({"agent": "scout", "task": "dig"}))]),
        ("try and fail", vec![call("spawn_agent", json!({"agent": "scout", "task": "give up"}))]),
        ("dig", vec![say(report)]),
        ("give up", vec![call("report_failure", json!({"reason": report}))]),
    ]);
    let home = Home::with(&model, "");
    home.write(
        "agents/scout.md",
        "---\nname: scout\ndescription: d\nemitStructuredFindings: true\n---\nScout.",
    );
    let service = home.serve();
    service.all_ended(&service.start("try and fail").0, 3);
    assert_eq!(service.items("/v1/memory").len(), 0);

    let runs = service.all_ended(&service.start("look into it").0, 3);
    assert!(!model.last("are candidates").results()[1].contains("cache"));
    let [note] = service.items("/v1/memory").try_into().unwrap();
    assert_eq!(
        [&note["text"], &note["book"], &note["found_by"]],
        [&json!("The cache is cold on Mondays (high)"), &json!("team"), &runs[1]["id"]]
    );
}
