//! `layby policy diff` never passes an edit that lets more through.

use std::collections::BTreeMap;

use crate::support::*;

const TOOLS: &str = "[tools]\nshell = 'ask'\n'file_*' = 'allow'\nweb_fetch = 'deny'\n";

fn diff(home: &Home, old: &str, new: &str) -> Value {
    home.write("old.toml", old);
    home.write("new.toml", new);
    let [old, new] = ["old.toml", "new.toml"].map(|name| home.path(name).display().to_string());
    let printed = home.run(&["policy", "diff", &old, &new, "--json"]);
    let report: Value = printed.out.parse().unwrap();
    assert_eq!(printed.code, i32::from(report["widens"] != json!([])), "{}", printed.err);
    report
}

/// What `policy check` says of a diff's example.
fn checked(home: &Home, file: &str, example: &Value) -> Value {
    let mut words = vec!["--policy".to_owned(), home.path(file).display().to_string()];
    for key in ["tool", "arguments", "agent", "depth", "requester", "origin"] {
        let value = example.get(key).map(|it| it.as_str().map_or(it.to_string(), str::to_owned));
        words.extend(value.into_iter().flat_map(|value| [format!("--{key}"), value]));
    }
    for flag in ["orchestrator", "unattended"] {
        words.extend(example.get(flag).map(|_| format!("--{flag}")));
    }
    let words = ["policy", "check", "--json"].into_iter().chain(words.iter().map(String::as_str));
    let report: Value = home.run(&words.collect::<Vec<_>>()).out.parse().unwrap();
    json!({"effect": report["effect"], "rules": report["rules"]})
}

/// Rules are separated by `|`, and their keys by `;`.
fn with_rules(rules: &str) -> String {
    let rules = rules.split('|').filter(|rule| !rule.is_empty());
    rules.fold(TOOLS.to_owned(), |text, rule| text + "[[rule]]\n" + &rule.replace(';', "\n") + "\n")
}

#[test]
fn each_kind_of_widening_has_a_true_example_and_narrows_on_the_way_back() {
    let home = Home::empty();
    let push = |keys: &str| with_rules(&format!("command = 'git push'; effect = 'ask'; {keys}"));
    let oncall = |keys: &str| push(&format!("approvers = 'role:oncall'; {keys}"));
    let rule = |keys: &str| with_rules(keys);
    let top = |keys: &str| format!("{keys}\n{TOOLS}");
    let web = "tool = 'web_fetch'; effect = 'allow'; host =";
    let edits = [
        ("effect", rule(""), TOOLS.replace("'ask'", "'allow'")),
        ("effect", rule(""), format!("{TOOLS}'mcp__*' = 'ask'")),
        (
            "effect",
            format!(
                "{TOOLS}spawn_agent = 'allow'\n[[rule]]\ntool = 'spawn_agent'\ndepth = 1\neffect = 'deny'"
            ),
            format!("{TOOLS}spawn_agent = 'allow'"),
        ),
        ("effect", rule(""), rule("command = 'make'; effect = 'allow'")),
        (
            "effect",
            rule(""),
            rule("command = 'make'; effect = 'allow'; agent = 'a'; origin = 'chat'"),
        ),
        (
            "effect",
            rule("command = 'git push'; effect = 'deny'"),
            rule("command = 'git push --force'; effect = 'deny'"),
        ),
        (
            "effect",
            rule("path = ['.env', '*.pem']; effect = 'deny'"),
            rule("path = '.env'; effect = 'deny'"),
        ),
        (
            "effect",
            rule("tool = 'file_write'; effect = 'deny'"),
            rule("tool = 'file_write'; effect = 'deny'; requester = 'role:guest'"),
        ),
        (
            "effect",
            rule(&format!("{web} 'a.example.com'")),
            rule(&format!("{web} '*.example.com'")),
        ),
        (
            "effect",
            rule(""),
            rule("tool = 'web_fetch'; effect = 'ask'; arguments = { method = 'GET' }"),
        ),
        (
            "effect",
            rule("command = 'git'; effect = 'allow' | command = 'git push'; effect = 'ask'"),
            rule("command = 'git'; effect = 'allow'"),
        ),
        ("effect", oncall(""), oncall("unattended = 'escalate'")),
        ("approvers", oncall(""), push("approvers = ['role:oncall', 'bob']")),
        ("approvers", oncall(""), push("")),
        ("approvers", oncall("quorum = 2"), oncall("")),
        ("approvers", oncall("exclude_requester = true"), oncall("")),
        ("choices", push("choices = 'once'"), push("")),
        ("expires", oncall("expires = '1h'"), oncall("expires = '1d'")),
        ("grant_expires", top("ask.grant_expires = '1h'"), top("")),
        ("always_by", top("ask.always_by = 'admin'"), top("")),
        ("lent", oncall(""), oncall("lend.secrets = ['TOKEN']")),
        ("roots", top(""), top("roots = ['workspace', 'more']")),
        ("read_roots", top(""), top("read_roots = ['more']")),
        ("network", top("network = false"), top("")),
        ("sandbox", top("sandbox = 'required'"), top("")),
    ];
    for (what, old, new) in edits {
        let report = diff(&home, &old, &new);
        let first = &report["widens"][0];
        assert_eq!(first["shifts"][0]["what"], what, "{new}\n{report}");
        assert_eq!(checked(&home, "old.toml", &first["example"]), first["example"]["old"], "{new}");
        assert_eq!(checked(&home, "new.toml", &first["example"]), first["example"]["new"], "{new}");
        let back = diff(&home, &new, &old);
        assert_eq!(back["widens"], json!([]), "{new}");
        assert_eq!(back["narrows"][0]["direction"], "narrows", "{new}\n{back}");
    }
}

#[test]
fn order_ids_comments_and_split_rules_change_nothing() {
    let old = with_rules(
        "id = 'a'; command = ['rm', 'mv']; effect = 'deny' | command = 'ls'; effect = 'allow'",
    );
    let new = with_rules(
        "# why; command = 'ls'; effect = 'allow' | id = 'b'; command = 'mv'; effect = 'deny' | command = 'rm'; effect = 'deny'",
    );
    assert_eq!(diff(&Home::empty(), &old, &new), json!({"ok": true, "widens": [], "narrows": []}));
}

#[test]
fn an_edit_with_no_example_may_widen() {
    let new = with_rules("tool = 'web_fetch'; effect = 'allow'; arguments = { mode = '[!_]' }");
    let report = diff(&Home::empty(), TOOLS, &new);
    assert_eq!(report["widens"][0]["direction"], "may_widen", "{report}");
}

#[test]
fn folders_are_compared_audience_by_audience() {
    let home = Home::empty();
    home.write("old/team.toml", TOOLS);
    home.write("new/team.toml", TOOLS);
    home.write(
        "new/public.toml",
        "roots = []\nnetwork = false\n[tools]\nfile_write = 'allow'\nweb_fetch = 'allow'",
    );
    let [old, new, none] = ["old", "new", ""].map(|name| home.path(name).display().to_string());
    let printed = home.run(&["policy", "diff", &old, &new]);
    assert_eq!(printed.code, 1);
    assert_has(
        &printed.out,
        &["widens public: tools.web_fetch", "narrows public: tools.file_read"],
    );
    assert_eq!(home.run(&["policy", "diff", &old, &new, "--audience", "team"]).code, 0);
    assert_eq!(home.run(&["policy", "diff", &none, &none]).code, 2);
}

#[test]
fn a_thousand_edited_rules_are_each_explained() {
    let rules = |effect| {
        let rule = |n| format!("tool = 'shell'; command = 'program{n} go'; effect = '{effect}'");
        with_rules(&(0..1000).map(rule).collect::<Vec<_>>().join("|"))
    };
    let report = diff(&Home::empty(), &rules("deny"), &rules("allow"));
    let widens = report["widens"].as_array().unwrap();
    assert_eq!(widens.iter().filter(|it| it["direction"] == "widens").count(), 1000);
}

const EFFECTS: [&str; 3] = ["allow", "ask", "deny"];
const CONDITIONS: [&[&str]; 4] = [
    &[
        "",
        "tool = 'shell'",
        "tool = 'shell'",
        "tool = 'file_*'",
        "tool = 'file_read'",
        "tool = 'file_write'",
        "tool = 'web_*'",
    ],
    &[
        "",
        "command = 'git'",
        "command = 'git push'",
        "command = ['git push --force', 'rm']",
        "command = 'timeout'",
        "command = 'cat'",
        "read_only = true",
        "read_only = false",
        "unknown = false",
        "path = 'a'",
        "path = 'a/b'",
        "path = ['*.key', 'a/**']",
        "host = '*.example.com'",
        "host = 'a.example.com'",
        "arguments.mode = 'x*'",
        "arguments.mode = 'xy'",
    ],
    &[
        "",
        "",
        "",
        "requester = 'role:ops'",
        "agent = 'worker'",
        "origin = ['chat', 'api']",
        "depth = 0",
    ],
    &[
        "effect = 'allow'",
        "effect = 'ask'",
        "effect = 'deny'",
        "effect = 'ask'; approvers = 'admin'",
        "effect = 'ask'; unattended = 'escalate'",
        "effect = 'ask'; approvers = 'admin'; unattended = 'escalate'",
    ],
];
const COMMANDS: [&str; 18] = [
    "git status",
    "git push",
    "git push --force",
    "/bin/git push",
    "git -C a push",
    "git $verb",
    "rm a/b",
    "cat a/b",
    "cat x.key",
    "cat < a/b",
    "cat *",
    "ls > a/b",
    "ls > out",
    "timeout 1 ls",
    "timeout 1 git push",
    "git push; rm x",
    "eval $x",
    "curl https://a.example.com",
];

/// Every call expects `deny`, so the failures of `policy test` are all the other decisions.
fn all_calls() -> String {
    let commands = COMMANDS.map(|line| format!("command = '{line}'"));
    let on_paths = ["file_read", "file_write"].into_iter().flat_map(|tool| {
        ["a/b", "a/c", "c/a/b", "x.key", "c"]
            .map(|path| format!("tool = '{tool}'\narguments.path = '{path}'"))
    });
    let on_hosts = ["a.example.com", "b.example.com", "example.org"].into_iter().flat_map(|host| {
        ["xy", "xz", "y"].map(|mode| {
            format!("tool = 'web_fetch'\narguments = {{ url = 'https://{host}', mode = '{mode}' }}")
        })
    });
    let callers = ["", "requester = 'role:ops'\nagent = 'worker'", "origin = 'reminder'"];
    let calls = commands.into_iter().chain(on_paths).chain(on_hosts);
    calls
        .flat_map(|call| {
            callers.map(|caller| format!("[[case]]\n{call}\n{caller}\neffect = 'deny'\n"))
        })
        .collect()
}

fn effects(home: &Home, name: &str) -> BTreeMap<String, String> {
    let path = home.path(name).display().to_string();
    let report: Value = home.run(&["policy", "test", &path, "--json"]).out.parse().unwrap();
    let failures = report["items"].as_array().unwrap().iter();
    failures.map(|it| (it["call"].to_string(), text(&it["got"]["effect"]))).collect()
}

/// `LAYBY_DIFF_SEEDS` sets how many edits are tried.
#[test]
fn a_random_edit_that_passes_decides_no_call_more_leniently() {
    let home = Home::empty();
    home.write("old.test.toml", all_calls());
    home.write("new.test.toml", all_calls());
    let seeds = std::env::var("LAYBY_DIFF_SEEDS").map_or(60, |count| count.parse().unwrap());
    let mut passed = 0;
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pick = |count: usize| random.usize(..count);
        // A policy is a row of numbers: four baselines, and five for each rule that it may have.
        let old: Vec<_> = (0..24).map(|_| pick(usize::MAX)).collect();
        let mut new = old.clone();
        (0..=pick(3)).for_each(|_| new[pick(24)] = pick(usize::MAX));
        let [old, new] = [old, new].map(|genes| {
            let (baselines, rules) = genes.split_at(4);
            let baseline = |(tool, gene): (&str, &usize)| {
                Some(format!("{tool} = '{}'\n", EFFECTS.get(gene % 4)?))
            };
            let tools =
                ["shell", "file_read", "file_write", "web_fetch"].into_iter().zip(baselines);
            let rule = |genes: &[usize]| {
                let keys: Vec<_> =
                    CONDITIONS.iter().zip(genes).map(|(all, gene)| all[gene % all.len()]).collect();
                format!("[[rule]]\n{}\n", keys.join("\n").replace(';', "\n"))
            };
            let rules = rules.chunks(5).filter(|genes| genes[4] % 3 > 0).map(rule);
            ["[tools]\n".to_owned()]
                .into_iter()
                .chain(tools.filter_map(baseline))
                .chain(rules)
                .collect::<String>()
        });
        let passes_back = diff(&home, &new, &old)["ok"] == true;
        let report = diff(&home, &old, &new);
        if report["ok"] == false && !passes_back {
            continue;
        }
        passed += 1;
        let [before, after] = ["old.toml", "new.toml"].map(|name| effects(&home, name));
        let ways = [(report["ok"] == true, &before, &after), (passes_back, &after, &before)];
        for (_, from, to) in ways.into_iter().filter(|(passes, ..)| *passes) {
            for (call, effect) in to {
                // The three words sort from the most lenient to the strictest.
                let was = from.get(call).map_or("deny", String::as_str);
                assert!(
                    was <= effect.as_str(),
                    "seed {seed}: {call}: {was} -> {effect}\n{old}\n{new}\n{report}"
                );
            }
        }
    }
    assert!(passed > seeds / 4, "only {passed} edits passed, so little was checked");
}
