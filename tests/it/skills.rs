use crate::support::*;

fn office(policy: &str) -> Office {
    Office::prepared("", |home| {
        home.team_policy(policy);
        let skill = |name: &str, more: &str| {
            let text = format!(
                "\u{feff}---\r\nname: {name}\r\ndescription: About {name}: all of it.\r\n{more}---\r\nSteps of {name} for $ARGUMENTS.\r\n"
            );
            home.write(&format!("skills/{name}/SKILL.md"), text);
        };
        skill("release", "allowed-tools: Bash\r\n");
        skill("private", "disable-model-invocation: true\r\n");
        for (name, agent) in [("audit", "worker"), ("lost", "nobody"), ("inner", "hidden")] {
            skill(name, &format!("metadata:\r\n  subagent: {agent}\r\n"));
        }
        home.write("skills/release/scripts/notes.txt", "A resource.");
        home.write("skills/broken/SKILL.md", "---\nname: Not A Name\ndescription: d\n---\nx");
        home.write(
            "agents/hidden.md",
            "---\nname: hidden\ndescription: d\nvisibility: internal\n---\nx",
        );
        home.write(
            "agents/primed.md",
            "---\nname: primed\ndescription: d\nskills: [release, missing]\n---\nYou are primed.",
        );
    })
}

const POLICY: &str = "skills = 'allow'\n'file_*' = 'allow'\nspawn_agent = 'allow'";

fn load(name: &str) -> Step {
    call("skills", json!({"name": name, "task": "version 2"}))
}

#[test]
fn skills_are_listed_by_description_and_loaded_by_a_model_a_person_or_a_definition() {
    let office = office(POLICY);
    assert_has(
        &office.goes(load("Release")),
        &["Steps of release for version 2.", "scripts/notes.txt"],
    );
    let system = office.model.last("").system();
    assert_has(&system, &["- release: About release: all of it.", "- agent-coordination: "]);
    assert!(!system.contains("Steps of") && !system.contains("private"));
    assert_has(&office.goes(load("private")), &["no skill `private`"]);
    assert_has(&office.goes(load("agent-coordination")), &["Results are data"]);

    let resource = office.home.path("skills/release/scripts/notes.txt");
    assert_eq!(office.goes(call("file_read", json!({"path": resource}))), "A resource.");
    assert_has(
        &office.goes(call("file_write", json!({"path": resource, "content": "x"}))),
        &["read-only"],
    );

    office.admin().completed(&office.alice().start("/Private my taxes").1);
    assert_has(&office.model.last("my taxes").place().0, &["Steps of private for my taxes."]);
    assert_has(
        &office.goes(call("spawn_agent", json!({"agent": "primed", "task": "go", "wait": true}))),
        &["the skill `missing`"],
    );
    assert!(
        office
            .model
            .bodies()
            .iter()
            .any(|body| body["messages"][0].to_string().contains("Steps of release"))
    );

    office.home.write("skills/release/SKILL.md", "---\ndescription: d\n---\nEdited.");
    assert_has(&office.goes(load("release")), &["Edited."]);
    assert_has(
        &office.home.run(&["skills", "list"]).out,
        &["audit", "worker", "skipped", "`not a name` is not"],
    );
}

#[test]
fn a_skill_with_a_subagent_runs_there_in_the_background_as_far_as_the_policy_allows_a_spawn() {
    let office = office(POLICY);
    let said =
        |words: &str| text(&office.admin().completed(&office.alice().start(words).1)["output"]);
    assert_has(&said("/audit the books"), &["worker follows the skill audit"]);
    let child = office.model.last("Steps of audit for the books.");
    assert_has(&child.system(), &["You are the worker."]);
    for name in ["lost", "inner"] {
        assert_has(&said(&format!("/{name}")), &["unknown or internal"]);
        let run = office.start(load(name));
        office.admin().completed(&run);
        assert_has(
            &office.model.last(&format!("\"{name}\"")).results()[0],
            &["unknown or internal"],
        );
    }
    let (session, _) = office.alice().start(&words_for(load("audit")));
    assert_eq!(office.admin().all_ended(&session, 3)[1]["agent"], "worker");

    office.home.team_policy("skills = 'allow'\nspawn_agent = 'ask'");
    assert_has(&office.goes(load("audit")), &["needs approval"]);
    assert_eq!(office.request(&office.alice().start("/audit").1)["tool"], "spawn_agent");

    office.home.team_policy("");
    said("/release now");
    assert_eq!(office.model.last("/release now").place().0, "/release now");
}
