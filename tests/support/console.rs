//! The console without a browser, and a service with something on every page.

use regex::Regex;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};

use super::*;

/// Markup, a remote image and a turn of direction, none of which may take effect.
pub const HOSTILE: &str = "</pre></textarea></title>'><script>document.title=1</script><img src=//127.0.0.1:9/x onerror=alert(1)> ![a](//127.0.0.1:9/y) \u{202e}z";

#[derive(Clone)]
pub struct Tab {
    pub url: String,
    pub cookie: String,
    http: Client,
}

pub fn found(text: &str, pattern: &str) -> String {
    let captures = Regex::new(pattern).unwrap().captures(text);
    captures.unwrap_or_else(|| panic!("no {pattern} in {text}"))[1].to_owned()
}

pub fn status_and_text(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

impl Tab {
    pub fn new(url: &str) -> Self {
        let http = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Self { url: url.to_owned(), cookie: String::new(), http: http.build().unwrap() }
    }

    pub fn of(admin: &Api, person: &str) -> Self {
        let link = expect(201, admin.post("/v1/logins", json!({"person": person})));
        Self::new(&admin.url).signed_in(&text(&link["url"]))
    }

    pub fn signed_in(self, link: &str) -> Self {
        let response =
            self.form("/sign-in", &[("code", &found(link, "code=([0-9a-f]+)"))]).send().unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        assert_has(cookie, &["; HttpOnly", "; SameSite=Lax"]);
        Self { cookie: found(cookie, "^([^;]+)"), ..self }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).header("cookie", &self.cookie)
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        status_and_text(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let (status, page) = self.get(path);
        assert_eq!(status, 200, "{path}: {page}");
        page
    }

    pub fn proof(&self) -> String {
        found(&self.page("/spend"), r#"name="proof" value="(\w+)""#)
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.request(Method::POST, path).body(serde_urlencoded::to_string(fields).unwrap())
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> (u16, String) {
        status_and_text(self.form(path, &[fields, &[("proof", &self.proof())]].concat()))
    }
}

/// Has `odd` wherever a person, a model or a tool can put text. Returns the paths of its pages.
pub fn furnished(odd: &str) -> (Office, Vec<String>) {
    let with = |words: &str| format!("{words} {odd}").trim().to_owned();
    let route = github_route("triage", &with("Triage {issue.title}"), "");
    let base = "'file_*' = 'ask'\nshell = 'ask'\nspawn_agent = 'allow'\nask_user = 'allow'";
    let mut office = Office::prepared(&route, |home| {
        home.team_policy("shell = 'ask'");
        home.write("workspace/deploy.yaml", "service: checkout\nreplicas: 2\ntimeout: 30s\n");
        home.write(
            "agents/odd.md",
            format!(
                "---\nname: release-notes\ndescription: {}\n---\nHi.",
                json!(with("Drafts release notes."))
            ),
        );
        home.write(
            "agents/broken.md",
            format!("---\nname: broken\nmaxTurns: {}\n---\nHi.", json!(with("many"))),
        );
    });
    let production = format!(
        "command = 'kubectl'; approvers = ['role:oncall', 'alice']; quorum = 2; reason = {}",
        json!(with("It changes production."))
    );
    office.home.team_policy(&format!(
        "{base}\n{}{}",
        rule("waits", "allow", "command = 'sleep'"),
        rule("production", "ask", &production)
    ));
    let why = |tool, mut arguments: Value, reason: &str| {
        arguments["_rationale"] = with(reason).into();
        call(tool, arguments)
    };
    let command = |line: &str, reason| {
        why(
            "shell",
            json!({"command": if odd.is_empty() { line.to_owned() } else { format!("{line} {odd:?}") }}),
            reason,
        )
    };

    let cut_off = office.start(shell("sleep 600"));
    until_true("the call", || office.home.tool_processes() > 0);
    office.crash();
    office.admin().ended(&cut_off);
    let granted = office.asks(command("touch done", "To mark it done."));
    office.settle(&granted, json!({"choice": "always", "note": with("Fine.")}));

    let restart = command(
        "kubectl rollout restart deployment/checkout -n prod",
        "Checkout has leaked connections since the 14:02 deploy.",
    );
    let task = json!({"agent": "worker", "label": with("Restart checkout").chars().take(60).collect::<String>(), "task": words_for(restart)});
    let (session, _) = office.alice().start(&words_for(call("spawn_agent", task)));
    let child = office.admin().children(&session, 1).remove(0);
    let quorum = office.request(&child);
    expect(200, office.answer("olga", &quorum, json!("once")));
    office.home.write(
        &format!(
            "sessions/{session}/subagents/{child}/artifacts/report {}.html",
            odd.replace('/', "")
        ),
        "<b>Found</b>",
    );
    let content = format!("service: checkout\nreplicas: 4\ntimeout: 30s\n{odd}");
    office.asks(why(
        "file_write",
        json!({"path": "deploy.yaml", "content": content}),
        "Two replicas cannot carry the evening peak.",
    ));
    office.asks(call("ask_user", json!({"question": with("Which region goes first?"), "options": [with("eu-west"), "us-east"]})));

    let prompt = words_for(command("rm -r cache", "To free the disk."));
    let reminder = office
        .alice()
        .remind(&prompt, json!({"name": "Clear the build cache", "schedule": "0 3 * * 1-5"}));
    office.alice().finished(&office.alice().fire(&reminder));
    office.alice().finished(&office.admin().github(
        "triage",
        "1",
        json!({"issue": {"title": with("Checkout is slow")}}),
    ));

    let tried =
        serde_urlencoded::to_string([("command", with("ls && kubectl delete pod x"))]).unwrap();
    let paths = format!(
        "/ /requests/{request} /requests/{} /conversations /conversations/{session} /runs /runs?session={session} /runs/{child} \
         /runs/{cut_off} /policies /policies/tool?audience=team&tool=shell /policies/versions /policies/try?{tried} /policies/draft \
         /grants /audit /audit/verify /audit/calls/{request} /jobs {} /jobs/hooks/triage /agents /spend",
        text(&granted["id"]),
        reminder.replace("/v1", "/jobs"),
        request = text(&quorum["id"]),
    );
    (office, paths.split(' ').map(str::to_owned).collect())
}
