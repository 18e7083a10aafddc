//! A client of the HTTP API.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{PATIENCE, text, until};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    pub http: Client,
}

pub fn status_and_body(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap_or_default())
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        let http =
            Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE * 2).build().unwrap();
        Self { url: url.to_owned(), token: token.to_owned(), http }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        status_and_body(self.request(Method::GET, path))
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        status_and_body(self.request(Method::POST, path).json(&body))
    }

    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let joint = if path.contains('?') { '&' } else { '?' };
            let page = expect(200, self.get(&format!("{path}{joint}limit=1000&after={after}")));
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            match page["next"].as_str() {
                Some(next) => after = next.to_owned(),
                None => return items,
            }
        }
    }

    #[track_caller]
    pub fn session(&self, audience: &str) -> String {
        text(&expect(201, self.post("/v1/sessions", json!({"audience": audience})))["id"])
    }

    #[track_caller]
    pub fn say(&self, session: &str, words: &str) -> String {
        text(
            &expect(
                202,
                self.post(&format!("/v1/sessions/{session}/messages"), json!({"text": words})),
            )["run"],
        )
    }

    /// Says something in a new `team` session. Returns the session and the run.
    #[track_caller]
    pub fn start(&self, words: &str) -> (String, String) {
        let session = self.session("team");
        let run = self.say(&session, words);
        (session, run)
    }

    #[track_caller]
    pub fn run(&self, run: &str) -> Value {
        expect(200, self.get(&format!("/v1/runs/{run}")))
    }

    #[track_caller]
    fn rests(&self, run: &str, state: &str) -> Value {
        let run = expect(200, self.get(&format!("/v1/runs/{run}?wait={}s", PATIENCE.as_secs())));
        assert_eq!(run["state"], state, "{run}");
        run
    }

    /// Waits for the park and returns its requests.
    #[track_caller]
    pub fn parked(&self, run: &str) -> Vec<String> {
        self.rests(run, "parked")["approvals"].as_array().unwrap().iter().map(text).collect()
    }

    #[track_caller]
    pub fn ended(&self, run: &str) -> Value {
        until("the run to end", || Some(self.run(run)).filter(|run| run["state"] == "ended"))
    }

    #[track_caller]
    pub fn completed(&self, run: &str) -> Value {
        let run = self.rests(run, "ended");
        assert_eq!(run["outcome"], "completed", "{run}");
        run
    }

    #[track_caller]
    pub fn failed(&self, run: &str, reason: &str) -> Value {
        self.ended_as(run, "failed", reason)
    }

    #[track_caller]
    pub fn partial(&self, run: &str, reason: &str) -> Value {
        self.ended_as(run, "partial", reason)
    }

    #[track_caller]
    fn ended_as(&self, run: &str, outcome: &str, reason: &str) -> Value {
        let run = self.ended(run);
        assert_eq!((&run["outcome"], &run["reason"]), (&json!(outcome), &json!(reason)), "{run}");
        run
    }

    pub fn answer(&self, approval: &str, choice: &str) -> (u16, Value) {
        self.post(&format!("/v1/approvals/{approval}/answer"), json!({"choice": choice}))
    }

    #[track_caller]
    pub fn approve(&self, approval: &str) {
        expect(200, self.answer(approval, "once"));
    }

    #[track_caller]
    pub fn cancel(&self, run: &str) {
        expect(202, self.post(&format!("/v1/runs/{run}/cancel"), json!({})));
    }

    /// Waits until the session has this many children, and returns their ids.
    #[track_caller]
    pub fn children(&self, session: &str, count: usize) -> Vec<String> {
        until("children", || {
            let runs = self.items(&format!("/v1/runs?session={session}"));
            let children: Vec<_> = runs
                .iter()
                .filter(|run| !run["agent"].is_null())
                .map(|run| text(&run["id"]))
                .collect();
            (children.len() == count).then_some(children)
        })
    }

    /// Waits until the session has exactly this many runs, all ended.
    #[track_caller]
    pub fn all_ended(&self, session: &str, count: usize) -> Vec<Value> {
        until("every run to end", || {
            let runs = self.items(&format!("/v1/runs?session={session}"));
            assert!(runs.len() <= count, "too many runs: {runs:#?}");
            (runs.len() == count && runs.iter().all(|run| run["state"] == "ended")).then_some(runs)
        })
    }

    #[track_caller]
    pub fn audit(&self, kind: &str) -> Vec<Value> {
        self.items("/v1/audit").into_iter().filter(|record| record["kind"] == kind).collect()
    }

    /// `(id, event)`, without end.
    pub fn events(
        &self,
        session: &str,
        last_seen: &str,
    ) -> impl Iterator<Item = (String, Value)> + use<> {
        let request = self.request(Method::GET, &format!("/v1/sessions/{session}/events"));
        let response = request.header("last-event-id", last_seen).send().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut id = String::new();
        BufReader::new(response).lines().map_while(Result::ok).filter_map(move |line| {
            line.strip_prefix("id: ").into_iter().for_each(|new| id = new.to_owned());
            Some((id.clone(), serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
        })
    }
}

#[track_caller]
pub fn expect(status: u16, (got, body): (u16, Value)) -> Value {
    assert_eq!(got, status, "{body}");
    body
}
