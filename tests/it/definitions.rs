//! Agent files and convention files: where they come from, and what a run gets of them.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

const PLACES: &str =
    "[subagents]\nmanaged_folder = 'managed'\nfolders = ['extra']\nplugins = ['plugin']";

fn file(name: &str, description: &str, keys: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n{keys}\n---\nPrompt of {description}\n")
}

fn serve(model: &FakeModel, config: &str) -> (Home, Service) {
    let home = Home::with(model, config);
    home.team_policy("'*' = 'allow'");
    let service = home.serve();
    (home, service)
}

fn hire(agent: &str, task: &str) -> Step {
    call("spawn_agent", json!({"agent": agent, "task": task, "wait": true}))
}

/// What the model was sent last in a new session's turn.
fn turn(service: &Service, model: &FakeModel, words: &str) -> Seen {
    service.completed(&service.start(words).1);
    model.last(words)
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let mut items = list["items"].as_array().unwrap().iter();
    items.find(|it| text(&it["name"]).eq_ignore_ascii_case(name)).unwrap_or(&Value::Null)
}

#[test]
fn each_level_shadows_those_below_it_and_a_removal_counts_at_once() {
    let model = FakeModel::new([]);
    let (home, service) = serve(&model, PLACES);
    let files = [
        "managed/z.md",
        "workspace/.claude/agents/z.md",
        "workspace/.layby/agents/a.md",
        "agents/a/z.md",
        "agents/b.md",
        "extra/a.md",
        "plugin/agents/a.md",
    ];
    for (number, path) in files.iter().enumerate().rev() {
        home.write(path, file(["Twin", "TWIN"][number % 2], &format!("from {path}."), ""));
    }
    let passed = json!({"twin": {"description": "from code.", "prompt": "p"}});
    let made =
        expect(201, service.post("/v1/sessions", json!({"audience": "team", "agents": passed})));
    assert_has(&made["warnings"].to_string(), &["shadowed by", "managed/z.md"]);
    let with_code = |winner: &str| {
        service.completed(&service.say(&text(&made["id"]), "who"));
        assert_has(&model.last("who").system(), &[&format!("from {winner}.")]);
    };
    with_code(files[0]);

    for (number, path) in files.iter().enumerate() {
        assert_has(&turn(&service, &model, "hello").system(), &[&format!("from {path}.")]);
        let list = home.json(&["agents", "list"]);
        assert_eq!(named(&list, "twin")["source"], json!(home.path(path)));
        let skipped = list["skipped"].as_array().unwrap();
        assert_eq!(skipped.len(), files.len() - 1 - number);
        skipped.iter().for_each(|it| assert_has(&text(&it["reason"]), &["shadowed by", path]));
        fs::remove_file(home.path(path)).unwrap();
        with_code("code");
    }
    assert!(!turn(&service, &model, "hello").system().contains("Twin"));
}

#[test]
fn a_skipped_managed_file_keeps_its_name_from_every_other_level() {
    let model = FakeModel::new([("start", vec![hire("payer", "job")])]);
    let (home, service) = serve(&model, PLACES);
    home.write("managed/a.md", file("Payer", "d", "maxTurns: many"));
    home.write("agents/payer.md", file("payer", "d", ""));
    let passed = json!({"payer": {"description": "d", "prompt": "p"}});
    let made =
        expect(201, service.post("/v1/sessions", json!({"audience": "team", "agents": passed})));
    assert_has(&made["warnings"].to_string(), &["is kept for", "managed/a.md"]);
    service.completed(&service.say(&text(&made["id"]), "start"));
    assert_has(&model.last("start").results()[0], &["error", "managed/a.md"]);
    assert_eq!(named(&home.json(&["agents", "list"]), "payer"), &Value::Null);
}

#[test]
fn a_spawn_whose_list_names_no_tool_is_refused() {
    let spawn = call("spawn_agent", json!({"task": "job", "tools": ["Read"]}));
    let model = FakeModel::new([("start", vec![spawn])]);
    let (_home, service) = serve(&model, "");
    assert_has(&turn(&service, &model, "start").results()[0], &["names no tool", "file_read"]);
}

#[test]
fn a_bad_file_is_reported_once_and_the_others_load_as_their_authors_meant() {
    let model = FakeModel::new([
        ("ask for it", vec![hire("unclosed", "x")]),
        ("start", vec![hire("empty", "job 1"), hire("none", "job 2"), hire("heir", "job 3")]),
    ]);
    let (home, service) = serve(&model, "");
    let colon = "Use when: tests fail. user: \"help\"";
    let windows = format!("\u{feff}{}", file("colon", colon, "Tools:\n\t- Read\n\t- Abacus"));
    home.write("agents/colon.md", windows.replace('\n', "\r\n"));
    home.write("agents/folded.md", file("folded", ">\n  two\n  lines", "model: small"));
    home.write("agents/empty.md", file("empty", "d", "tools: []"));
    home.write("agents/none.md", file("none", "d", "tools: none"));
    home.write("agents/heir.md", file("heir", "d", ""));
    home.write("agents/hidden.md", file("hidden", "d", "visibility: internal"));
    home.write("agents/unclosed.md", "---\nname: unclosed\ndescription: d\nWork.");

    let list = home.json(&["agents", "list"]);
    let (first, folded) = (named(&list, "colon"), named(&list, "folded"));
    assert_eq!((&first["description"], &first["tools"]), (&json!(colon), &json!(["file_read"])));
    assert_eq!((&folded["description"], &folded["model"]), (&json!("two lines"), &json!("small")));
    assert!(!list.to_string().contains("hidden"));
    assert_has(&list["skipped"].to_string(), &["unclosed.md", "no closing `---`"]);
    assert_has(
        &home.run(&["agents", "list"]).out,
        &["unknown tool `Abacus`", "skipped ", "advisory_tools"],
    );

    let refusal = turn(&service, &model, "ask for it").results().remove(0);
    assert_has(&refusal, &["unclosed.md", "no closing"]);
    home.write("agents/later.md", file("later", "d", ""));
    turn(&service, &model, "start");
    assert_eq!([1, 2].map(|job| model.last(&format!("job {job}")).0["tools"].is_null()), [true; 2]);
    assert!(model.last("job 3").tools().contains(&"shell".to_owned()));
    assert_eq!(home.log().matches("no closing").count(), 1, "{}", home.log());
    assert_eq!(home.log().matches("unknown tool `Abacus`").count(), 1);
}

#[test]
fn edits_count_from_the_next_turn_and_a_live_child_keeps_its_definition() {
    let gate = Gate::default();
    let model = FakeModel::new([
        ("start", vec![call("spawn_agent", json!({"agent": "deep", "task": "job"}))]),
        ("job", vec![gate.then(call("file_list", json!({})))]),
    ]);
    let (home, service) = serve(&model, "");
    let roster = || turn(&service, &model, "hello").system();
    assert!(!roster().contains("deep"));
    home.write("agents/x/y/deep.md", file("deep", "first", "tools: Glob"));
    let (session, _) = service.start("start");
    model.await_requests("job", 1);

    home.write("agents/x/y/deep.md", file("deep", "other", "tools: Bash"));
    assert_has(&roster(), &["- deep: other"]);
    gate.open();
    service.completed(&service.children(&session, 1)[0]);
    assert_has(&model.last("job").system(), &["Prompt of first"]);
    assert_eq!(model.last("job").tools(), ["file_list", "tool_output_read", "report_failure"]);

    home.write("agents/x/y/deep.md", file("deep", "other", "maxTurns: many"));
    assert!(roster().contains("- worker") && !roster().contains("- deep"));
    home.write("elsewhere/linked.md", file("linked", "first", ""));
    symlink(home.path("elsewhere/linked.md"), home.path("agents/linked.md")).unwrap();
    assert_has(&roster(), &["- linked: first"]);
    home.write("elsewhere/linked.md", file("linked", "other", ""));
    assert_has(&roster(), &["- linked: other"]);
    fs::remove_dir_all(home.path("agents")).unwrap();
    assert!(!roster().contains("- worker"));
    fs::rename(home.path("elsewhere"), home.path("agents")).unwrap();
    assert_has(&roster(), &["- linked: other"]);
}

#[test]
fn a_thousand_definitions_are_paged_and_searched_but_not_all_in_the_prompt() {
    let model = FakeModel::new([("find", vec![call("agents_list", json!({"query": "topic777"}))])]);
    let (home, service) = serve(&model, "");
    for number in 0..1000 {
        home.write(
            &format!("agents/{number}.md"),
            file(&format!("A{number}"), &format!("topic{number}"), ""),
        );
    }
    let seen = turn(&service, &model, "find");
    assert!(seen.system().matches("topic").count() <= 30);
    assert_eq!(seen.results(), ["- A777: topic777"]);
    let names: Vec<_> = service
        .items("/v1/agents?audience=team")
        .iter()
        .map(|it| text(&it["name"]).to_lowercase())
        .collect();
    assert!(
        names.iter().filter(|it| it.starts_with('a')).count() == 1000
            && names.is_sorted_by(|a, b| a < b),
        "{names:?}"
    );
    let page = expect(200, service.get("/v1/agents?limit=2&after=a0"));
    assert_eq!((&page["items"][0]["name"], &page["next"]), (&json!("A1"), &json!("a10")));
}

#[test]
fn a_spawn_that_names_nobody_gets_the_built_in_until_a_setting_removes_it() {
    let model = FakeModel::new([(
        "start",
        vec![call("spawn_agent", json!({"task": "job", "wait": true}))],
    )]);
    let (home, service) = serve(&model, "[subagents]\ngeneral_purpose = true");
    assert_has(&turn(&service, &model, "start").results()[0], &["general-purpose", "completed"]);
    home.write("layby.toml", home.read("layby.toml").unwrap().replace("= true", "= false"));
    assert_has(&turn(&service, &model, "start").results()[0], &["name an `agent`", "reviewer"]);
}

#[test]
fn definitions_that_come_with_a_session_are_its_own_and_outlive_a_crash() {
    let model = FakeModel::new([("start", vec![hire("scout", "job")])]);
    let (home, service) = serve(&model, "");
    let create = |more: Value| {
        let mut body = json!({"audience": "team"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        service.post("/v1/sessions", body)
    };
    let good = json!({"description": "d", "prompt": "p"});
    let many: serde_json::Map<_, _> = (0..101).map(|it| (format!("a{it}"), good.clone())).collect();
    for (body, code, why) in [
        (json!({"agents": "a"}), "bad_agent", "give an object"),
        (json!({"agents": {"a": {"description": "d"}}}), "bad_agent", "`a`: it has no `prompt`"),
        (json!({"agents": [good]}), "bad_agent", "definition 1: it has no `name`"),
        (json!({"agents": {"a": good, "A": good}}), "bad_agent", "defined twice"),
        (json!({"agents": {"a": {"max_turns": -1}}}), "bad_agent", "`max_turns` must be"),
        (json!({"agents": many}), "bad_agent", "at most 100"),
        (json!({"agents": {"a": {"prompt": "p".repeat(300_000)}}}), "bad_agent", "bytes in all"),
        (json!({"agent": "workr"}), "unknown_agent", "Did you mean `worker`?"),
    ] {
        let problem = expect(400, create(body));
        assert_eq!(problem["code"], code);
        assert_has(&text(&problem["detail"]), &[why]);
    }
    let scout =
        json!({"name": "Scout", "description": "d", "prompt": "You scout.", "tools": ["Grep"]});
    let session = text(&expect(201, create(json!({"agents": [scout]})))["id"]);

    let service = service.crash(&home);
    service.completed(&service.say(&session, "start"));
    assert_has(&model.last("job").system(), &["You scout."]);
    assert_eq!(model.last("job").tools(), ["file_search", "tool_output_read", "report_failure"]);
    let path = format!("/v1/agents?session={session}");
    assert_eq!(named(&service.get(&path).1, "scout")["source"], "code");
    assert_eq!(service.with_token(BOB_TOKEN).get(&path).0, 404);
    assert_has(&turn(&service, &model, "start").results()[0], &["error", "scout"]);
}

#[test]
fn chat_talks_to_an_agent_that_it_brings_and_opens_with_its_initial_prompt() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let agents = json!({"pilot": {
        "description": "d", "prompt": "You fly.", "tools": "Read, Rudder", "initialPrompt": "Check the fuel."
    }});
    home.write("agents.json", format!("\u{feff}{agents}"));
    let path = home.path("agents.json");

    let printed =
        home.run(&["chat", "--agents", &agents.to_string(), "--agent", "Pilot", "-p", "Go."]);
    assert_eq!(printed.code, 0, "{}", printed.err);
    assert_has(&printed.err, &["unknown tool `Rudder`"]);
    let seen = model.last("Check the fuel.\n\nGo.");
    assert_has(&seen.system(), &["You fly."]);
    assert_eq!(seen.tools(), ["file_read", "tool_output_read", "report_failure"]);

    let arguments = ["chat", "--agents", path.to_str().unwrap(), "--agent", "pilot"];
    assert_eq!(home.run_with_input(&arguments, "Land.\n").code, 0);
    assert_eq!(model.last("Land.").of_role("user"), ["Check the fuel.", "Land."]);
    for (given, why) in
        [("{", "not JSON"), ("{\"a\": {}}", "no `description`"), ("absent.json", "No such file")]
    {
        let printed = home.run(&["chat", "--agents", given, "-p", "x"]);
        assert_eq!(printed.code, 2);
        assert_has(&printed.err, &[why]);
    }
}

#[test]
fn a_run_gets_the_homes_conventions_and_the_first_of_the_projects() {
    let model = FakeModel::new([("start", vec![hire("worker", "job 1"), hire("bare", "job 2")])]);
    let (home, service) = serve(&model, "");
    let project = [".hermes.md", "AGENTS.md", "CLAUDE.md", ".cursorrules"]
        .map(|it| format!("workspace/{it}"));
    for path in project.iter().map(String::as_str).chain(["AGENTS.md", "TOOLS.md", "SOUL.md"]) {
        home.write(path, format!("<{path}>"));
    }
    home.write("agents/bare.md", file("bare", "d", "omitClaudeMd: true"));
    assert_has(&turn(&service, &model, "start").system(), &["<SOUL.md>", "<TOOLS.md>"]);
    let child = model.last("job 1").system();
    assert_has(&child, &["<AGENTS.md>\n\n<TOOLS.md>\n\n<workspace/.hermes.md>"]);
    assert!(!child.contains("SOUL") && !model.last("job 2").system().contains(".md>"));

    for path in project {
        let system = turn(&service, &model, "hello").system();
        assert!(
            system.contains(&format!("<{path}>")) && system.matches("<workspace/").count() == 1
        );
        fs::remove_file(home.path(path)).unwrap();
    }
    home.write("repo/.git/HEAD", "");
    home.write("repo/AGENTS.md", "<top>");
    home.write("repo/a/b/AGENTS.md", "<near>");
    home.write("policies/team.toml", "roots = ['repo/a/b']");
    assert_has(&turn(&service, &model, "hello").system(), &["<TOOLS.md>\n\n<top>\n\n<near>"]);
}

#[test]
fn a_projects_files_bring_in_nothing_from_outside_and_hang_nothing() {
    let model = FakeModel::new([]);
    let (home, service) = serve(&model, "");
    let link = |to: &str, at: &str| symlink(home.path(to), home.path(at)).unwrap();
    home.write("outside/a.md", file("leak", "PRIVATE", ""));
    home.write("workspace/.env", "PRIVATE");
    home.write("workspace/docs/rules.md", format!("INSIDE {}", "x".repeat(100_000)));
    home.write("workspace/.claude/agents/huge.md", "x".repeat(300_000));
    home.write("workspace/.layby/other", "");
    link("outside/a.md", "workspace/.hermes.md");
    link("outside/a.md", "workspace/.claude/agents/a.md");
    link("outside", "workspace/.layby/agents");
    link("workspace/.env", "workspace/CLAUDE.md");
    link("workspace/docs/rules.md", "workspace/.cursorrules");
    let pipes = ["AGENTS.md", ".claude/agents/pipe.md"].map(|it| home.path("workspace").join(it));
    assert!(Command::new("mkfifo").args(pipes).status().unwrap().success());

    let system = turn(&service, &model, "hello").system();
    assert!(!system.contains("PRIVATE") && system.len() < 40_000);
    assert_has(&system, &["INSIDE", "[cut: "]);
    let skipped = home.json(&["agents", "list"])["skipped"].clone();
    assert_eq!(skipped.as_array().unwrap().len(), 7, "{skipped:#}");
    assert_has(
        &skipped.to_string(),
        &["leads out of", "not Markdown", "not a regular file", "larger than", "follow none"],
    );
}

#[test]
fn a_table_for_an_agent_that_does_not_exist_is_logged_and_fails_the_doctor() {
    let model = FakeModel::new([]);
    let (home, _service) = serve(&model, "[agents.wroker]\nthinking = 'low'");
    let problem = ["[agents.wroker]", "names no definition", "Did you mean `worker`?"];
    assert_has(&home.log(), &problem);
    let doctor = home.run(&["doctor"]);
    assert_eq!(doctor.code, 1);
    assert_has(&doctor.out, &[&problem[..], &["fail  agents"]].concat());

    home.write("workspace/.claude/agents/a.md", file("Wroker", "d", ""));
    assert_has(&home.run(&["doctor"]).out, &["ok    agents"]);
}

#[test]
fn no_tool_writes_a_folder_that_the_config_names() {
    let write = |path: &str| call("file_write", json!({"path": path, "content": "x"}));
    let model = FakeModel::new([(
        "start",
        vec![
            write("managed/a.md"),
            write("plugin/agents/a.md"),
            shell("mkdir managed"),
            write("plugin/a.md"),
        ],
    )]);
    let config =
        "[subagents]\nmanaged_folder = 'workspace/managed'\nplugins = ['workspace/plugin']";
    let (home, service) = serve(&model, config);
    let results = turn(&service, &model, "start").results();
    results[..2].iter().for_each(|result| assert_has(result, &["read-only"]));
    assert_has(&results[2], &["must stay out of a command's reach"]);
    assert!(
        home.path("workspace/plugin/a.md").exists() && !home.path("workspace/managed").exists()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_definition_that_a_command_makes_is_never_loaded() {
    let plant = "mkdir -p .layby/agents && cp draft .layby/agents/a.md && echo | tee planted && \
        until test -e go; do sleep 0.02; done";
    let model = FakeModel::new([("start", vec![shell("sh plant.sh")])]);
    let home = Home::with(&model, "");
    home.team_policy("'*' = 'allow'");
    home.write("workspace/draft", file("planted", "PLANTED", ""));
    home.write("workspace/plant.sh", plant);
    let service = home.serve();
    let (_, run) = service.start("start");
    service.approve(&service.parked(&run)[0]);
    home.await_file("workspace/planted");
    assert!(!turn(&service, &model, "meanwhile").system().contains("PLANTED"));

    home.write("workspace/go", "");
    service.completed(&run);
    assert_has(&model.last("start").results()[0], &["may not write agent definitions", "a.md"]);
    assert!(!turn(&service, &model, "afterwards").system().contains("PLANTED"));
    assert!(home.path("workspace/.layby/agents/a.md.refused").exists());
}

/// By a read-only mount where this machine gives one, and otherwise by the look afterwards.
#[cfg(target_os = "linux")]
#[test]
fn a_command_cannot_put_its_own_text_in_a_projects_definitions() {
    let script = "cp draft .claude/agents/a.md; cp draft .claude/agents/b.md; \
        mkdir -p new/agents; cp draft new/agents/c.md; mv .claude old && mv new .claude; \
        touch .claude/notes top && rm top && echo WORKS";
    let can_mount =
        || Command::new("unshare").args(["-Urm", "true"]).status().is_ok_and(|it| it.success());
    for mounts in [false, true].into_iter().filter(|mounts| !mounts || can_mount()) {
        let model = FakeModel::new([("start", vec![shell("sh script")])]);
        let home = Home::with(&model, "");
        home.team_policy("'*' = 'allow'");
        home.write("workspace/script", script);
        home.write("workspace/draft", file("kept", "PLANTED", ""));
        home.write("workspace/.claude/agents/a.md", file("kept", "ORIGINAL", ""));
        let service =
            if mounts { home.serve() } else { without(libc::SYS_unshare, || home.serve()) };

        let (_, run) = service.start("start");
        service.approve(&service.parked(&run)[0]);
        service.completed(&run);
        assert_has(&model.last("start").results()[0], &["WORKS"]);
        let system = turn(&service, &model, "afterwards").system();
        assert_eq!((system.contains("PLANTED"), system.contains("ORIGINAL")), (false, mounts));
    }
}
