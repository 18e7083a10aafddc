use serde_json::json;

use super::definition::{from_file, from_json};
use super::*;
use crate::domain::Mode;

fn with(fields: &str) -> Result<Agent, String> {
    from_file("a.md", &format!("\n---\nname: a\n{fields}\n---\nOne\n---\nTwo"))
        .map_err(|it| it.reason)
}

fn described(fields: &str) -> Agent {
    with(&format!("description: d\n{fields}")).unwrap()
}

#[test]
fn descriptions_are_read_whole_however_they_are_written() {
    for (written, read) in [
        (" Use when: tests fail. user: \"help\"", "Use when: tests fail. user: \"help\""),
        (" > \n  two  \n  lines", "two lines"),
        (" |-\n\ttwo\n\tlines", "two\nlines"),
        (" |\n  tools: Bash\n  ---\n  # kept", "tools: Bash\n---\n# kept"),
        (" >\n  two\nlines", "two lines"),
        ("\n  two\n  lines", "two lines"),
        ("\t\"say \\\"hi\\\"\"", "say \"hi\""),
        (" \"say \"hi\" in C:\\docs\"", "say \"hi\" in C:\\docs"),
        (" \"Fast\" is its word", "\"Fast\" is its word"),
        (" \"one\nwhen: two\"", "one when: two"),
        (" fixes bug #1\nand runs on", "fixes bug #1 and runs on"),
        (" see\nhttps://example.com/a\n#2 too", "see https://example.com/a #2 too"),
        (" Triggers\non: 'a', 'b'.", "Triggers on: 'a', 'b'."),
        (
            " Like:\n\n<example>\nContext: x\nuser: hi\n</example>",
            "Like:\n<example> Context: x user: hi </example>",
        ),
        (" one\n# a comment\nflavour: mint", "one"),
        (
            " one\nBackground: it knows us.\nTarget: all of it.",
            "one Background: it knows us. Target: all of it.",
        ),
        (
            " one\ntwo\nModel: any at all\nMemory: none needed",
            "one two Model: any at all Memory: none needed",
        ),
        (" one\n## Examples\ntwo\nModel: haiku", "one ## Examples two"),
        (" one\ntwo\ncolor: light blue", "one two"),
    ] {
        let agent = with(&format!("description:{written}\ntools: Read")).unwrap();
        assert_eq!((agent.description.as_str(), agent.prompt.as_str()), (read, "One\n---\nTwo"));
        assert_eq!(agent.tools.unwrap(), ["file_read"], "{written}");
    }
}

#[test]
fn tool_lists_are_translated_and_never_widened() {
    for (written, tools) in [
        ("tools: Read, Bash # no more", "file_read shell"),
        ("TOOLS:\n\t- read_file\n\t- 'terminal'", "file_read shell"),
        ("tools:\n- exec\n- group:web", "shell web_fetch web_search"),
        ("tools: [Read,\nGrep\n]", "file_read file_search"),
        ("allowed-tools: Read Glob Bash(git log:*)", "file_read file_list"),
        ("tools: [Bash(git:*), Read(./a, ./b), Edit(*)]", "file_edit"),
        ("tools: ['edit/editFiles', 'github/*']", "file_write file_edit mcp__github__*"),
        ("tools: mcp__a, mcp__b__c, mcp__*, file_*", "mcp__a__* mcp__b__c mcp__* file_*"),
        ("tools:\n  allow: [read, exec]\n  deny: [write]", "file_read shell"),
        ("  tools: Read", "file_read"),
        ("initialPrompt: |\n  Go\n tools: Read", "file_read"),
        ("skills: [a]\n tools: Read", "file_read"),
        ("tools: Read, Grep.", "file_read file_search"),
        ("tools: ['runCommands/runInTerminal']", "shell"),
        ("tools = Read", "file_read"),
        ("\"tools\":[\"Read\"]", "file_read"),
        ("tools: all but Bash", "all but Bash"),
        ("tools: []", ""),
        ("tools: None", ""),
        ("tools:", ""),
    ] {
        assert_eq!(described(written).tools.unwrap().join(" "), tools, "{written}");
    }
    assert_eq!((described("").tools, described("tools: '*'").tools), (None, None));
    assert_eq!(
        described("disallowed_tools: Bash(rm:*) Write").disallowed_tools,
        ["shell", "file_write"]
    );
    assert_eq!(described("tools: Agent(x, y)\nallowAgents: y, z").allow_agents.unwrap(), ["y"]);
    assert_eq!(described("disallowedTools: Bash.").disallowed_tools, ["shell"]);
    assert_eq!(described("readonly: true\npermissionMode: default").mode, Mode::Plan);
    assert_eq!(described("readonly: false").mode, Mode::Default);
    let copilot = from_file("b.agent.md", "---\ndescription: d\ntools: [edit]\n---\nP").unwrap();
    assert_eq!(
        (copilot.name, copilot.tools.unwrap().join(" ")),
        ("b".into(), "file_write file_edit".into())
    );
}

#[test]
fn a_file_and_json_give_the_same_agent_in_any_spelling() {
    let fields = json!({
        "description": "d", "modelRole": "Compaction", "effort": "max", "tools": ["Read"],
        "disallowedTools": ["Bash"], "permissionMode": "dontAsk", "maxTurns": 7, "background": true,
        "skills": ["a", "b"], "memory": "project", "mcpServers": ["c"], "initialPrompt": "Go: now",
        "omitClaudeMd": true, "visibility": "internal", "prefillTimeoutSeconds": 30,
        "emitStructuredFindings": true, "allowAgents": ["*"], "isolation": "worktree",
    });
    let mut whole = fields.clone();
    whole["prompt"] = "One\n---\nTwo".into();
    let (agent, warnings) = from_json("a", &whole).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(
        serde_json::to_value(&agent).unwrap(),
        json!({
            "name": "a", "description": "d", "prompt": "One\n---\nTwo", "level": "code", "file": null,
            "model": "compaction", "plan": {"thinking": "high", "first_token": "30s", "max_turns": 7},
            "tools": ["file_read"], "disallowed_tools": ["shell"], "mode": "dontAsk",
            "allow_agents": ["*"], "background": true, "internal": true, "omit_conventions": true,
            "emit_findings": true, "initial_prompt": "Go: now", "skills": ["a", "b"],
            "memory": "project", "mcp_servers": ["c"], "isolation": "worktree",
        })
    );
    let snake = |key: &str| {
        let word = |it: char| if it.is_uppercase() { format!("_{it}") } else { it.into() };
        key.chars().map(word).collect::<String>().to_lowercase()
    };
    for spell in [str::to_owned, str::to_uppercase, snake] {
        let line =
            |(key, value): (&String, &serde_json::Value)| format!("{}: {value}\n", spell(key));
        let lines: String = fields.as_object().unwrap().iter().map(line).collect();
        assert_eq!(with(&lines).unwrap(), agent, "{lines}");
    }
}

#[test]
fn what_has_no_effect_is_warned_of() {
    for (written, warning) in [
        ("timeoutSeconds: 60", "`timeoutSeconds` is ignored"),
        ("color: red\nhooks:\n  a:\n    - b: c", "no effect: `color`, `hooks`"),
        ("tools: Read, Abacus", "unknown tool `Abacus`"),
        ("tools: Read, Bash(git:*)", "`Bash(git:*)` gives no tool"),
        ("tools: Read\ndisallowedTools: file_read", "[subagents] advisory_tools"),
        ("permissionMode: bypassPermissions", "can only tighten"),
        ("mcpServers:\n  - db:\n      command: x", "cannot start one"),
    ] {
        let Agent { warnings, mode, .. } = described(written);
        assert!(matches!(&*warnings, [only] if only.contains(warning)), "{warnings:?}");
        assert_eq!(mode, Mode::Default);
    }
}

#[test]
fn a_file_that_cannot_be_used_says_why() {
    for (text, why) in [
        ("Just words", "does not begin"),
        ("---\nname: a\ndescription: b\nPrompt", "no closing"),
        ("---\ndescription: b\nname: a\n\nPrompt\n---\nMore", "line 5 is neither"),
        ("---\nname: a\n---\nPrompt", "no `description`"),
        ("---\ndescription: b\n---\nPrompt", "no `name`"),
        ("---\nname: a\nNAME: b\ndescription: b\n---\nPrompt", "two `name`"),
        ("---\nname: a\ndescription: b\n---\n \n", "no prompt"),
    ] {
        assert!(from_file("a.md", text).unwrap_err().reason.contains(why), "{text}");
    }
    for (written, why) in [
        ("maxTurns: many", "`maxTurns` must be a whole number from 1"),
        ("permission_mode: readonly", "must be one of default, dontAsk, plan"),
        ("background: maybe", "must be one of true, false, not `maybe`"),
        ("disallowedTools: Bash(rm, Write", "do not pair"),
        ("tool: Read", "Did you mean `tools`?"),
        ("disalowedTools: Bash", "Did you mean `disallowedTools`?"),
        ("Disallowed: Bash", "Did you mean `disallowedTools`?"),
        (" deniedTools: Bash", "Did you mean `disallowedTools`?"),
        ("permission:\n  edit: deny", "Did you mean `permissionMode`?"),
        ("tools: Read\nallowedTools: Bash", "both `tools` and `allowedTools`"),
        ("tools: '*', !Bash", "under `disallowedTools`"),
        ("tools:\n  deny: [Bash, Write", "a list of names"),
        ("tools:\n  bash: false", "a list of names"),
    ] {
        let reason = with(&format!("description: d\n{written}")).unwrap_err();
        assert!(reason.contains(why), "{written}: {reason}");
    }
}

#[test]
fn a_definition_from_code_beats_the_homes_and_an_unchanged_catalog_is_not_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(Some(folder.path().into())).unwrap();
    std::fs::create_dir(home.agents()).unwrap();
    std::fs::write(home.agents().join("a.md"), "---\nname: A\ndescription: filed\n---\nP").unwrap();
    let library = Library::load(&home).with_agents(vec![described("")]);
    let sources = AgentSources { managed: home.root().join("managed"), ..AgentSources::default() };

    let catalog = library.catalog(&sources, &home.workspace());
    assert_eq!(catalog.agents["a"].description, "d");
    assert!(catalog.skipped[0].reason.contains("passed in code"), "{:?}", catalog.skipped);
    assert!(Arc::ptr_eq(&catalog, &library.catalog(&sources, &home.root().join("another"))));
}
