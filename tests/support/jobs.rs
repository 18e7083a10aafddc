//! Reminders and routes through the API, and a receiver of outgoing webhooks.

use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::blocking::RequestBuilder;

use super::server::{self, Request, respond};
use super::*;

pub const HOOK_SECRET: &str = "test-hook-secret";
const RECEIVER_KEY: &[u8] = b"the key of the test's receiver";

pub fn hmac_sha256(key: &[u8], signed: &str) -> Vec<u8> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key).unwrap();
    mac.chain_update(signed).finalize().into_bytes().to_vec()
}

/// A `[hooks]` table for GitHub, of alice and the team.
pub fn github_route(name: &str, prompt: &str, more: &str) -> String {
    format!(
        "\n[hooks.{name}]\nverify = 'github'\nsecret = '{HOOK_SECRET}'\naudience = 'team'\nowner = 'alice'\nprompt = {}\n{more}\n",
        json!(prompt)
    )
}

impl Api {
    /// For the team, and far off unless `more` says otherwise. Returns its path.
    #[track_caller]
    pub fn remind(&self, prompt: &str, more: Value) -> String {
        let mut body = json!({"schedule": "every 30d", "prompt": prompt, "audience": "team"});
        body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        format!("/v1/reminders/{}", text(&expect(201, self.post("/v1/reminders", body))["id"]))
    }

    /// Fires the reminder now, and returns the firing.
    #[track_caller]
    pub fn fire(&self, reminder: &str) -> Value {
        expect(202, self.post(&format!("{reminder}/run"), json!({})))
    }

    #[track_caller]
    pub fn await_firing(&self, firing: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        let path = format!("/v1/firings/{}", text(firing.get("firing").unwrap_or(&firing["id"])));
        until("a firing", || Some(expect(200, self.get(&path))).filter(&holds))
    }

    #[track_caller]
    pub fn finished(&self, firing: &Value) -> Value {
        self.await_firing(firing, |it| it["status"] != "started")
    }

    /// Oldest first.
    #[track_caller]
    pub fn history(&self, job: &str) -> Vec<Value> {
        self.items(&format!("{job}/history")).into_iter().rev().collect()
    }

    /// The oldest entries of that status, once there are this many.
    #[track_caller]
    pub fn await_history(&self, job: &str, status: &str, count: usize) -> Vec<Value> {
        until(status, || {
            let alike = self.history(job).into_iter().filter(|it| it["status"] == status);
            Some(alike.take(count).collect::<Vec<_>>()).filter(|found| found.len() == count)
        })
    }

    pub fn hook_request(&self, route: &str, body: &str) -> RequestBuilder {
        self.http.post(format!("{}/hooks/{route}", self.url)).body(body.to_owned())
    }

    pub fn github_request(&self, route: &str, id: &str, event: &str, body: &str) -> RequestBuilder {
        let signature = hex::encode(hmac_sha256(HOOK_SECRET.as_bytes(), body));
        self.hook_request(route, body)
            .header("X-GitHub-Delivery", id)
            .header("X-GitHub-Event", event)
            .header("X-Hub-Signature-256", format!("sha256={signature}"))
    }

    /// An `issues` event, which must be taken.
    #[track_caller]
    pub fn github(&self, route: &str, id: &str, body: Value) -> Value {
        expect(202, status_and_body(self.github_request(route, id, "issues", &body.to_string())))
    }
}

/// It refuses what the Standard Webhooks libraries refuse.
pub struct Receiver {
    url: String,
    state: Arc<Mutex<Received>>,
}

#[derive(Default)]
pub struct Received {
    /// What it answers in place of 204.
    pub failure: Option<u16>,
    /// The id and the body of every try.
    pub tries: Vec<(String, Value)>,
    pub taken: Vec<(String, Value)>,
    forged: usize,
}

impl Received {
    fn take(&mut self, request: &Request) -> u16 {
        let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
        let (id, sent) = (header("webhook-id"), header("webhook-timestamp"));
        let signed = format!("{id}.{sent}.{}", String::from_utf8_lossy(&request.body));
        let expected = format!("v1,{}", STANDARD.encode(hmac_sha256(RECEIVER_KEY, &signed)));
        let age = sent.parse().unwrap_or(0_i64).abs_diff(chrono::Utc::now().timestamp());
        if age > 300 || !header("webhook-signature").split(' ').any(|it| it == expected) {
            self.forged += 1;
            return 401;
        }
        let delivery = (id.to_owned(), serde_json::from_slice(&request.body).unwrap());
        self.taken.extend(self.failure.is_none().then(|| delivery.clone()));
        self.tries.push(delivery);
        self.failure.unwrap_or(204)
    }
}

impl Receiver {
    pub fn start() -> Self {
        let state = Arc::<Mutex<Received>>::default();
        let shared = state.clone();
        let url = server::serve(move |request, stream| {
            let status = shared.lock().unwrap().take(&request);
            respond(stream, status, "", "");
        });
        Self { url, state }
    }

    /// `[webhooks.pager]`.
    pub fn config(&self, more: &str) -> String {
        let secret = STANDARD.encode(RECEIVER_KEY);
        format!("\n[webhooks.pager]\nurl = '{}/in'\nsecret = 'whsec_{secret}'\n{more}\n", self.url)
    }

    pub fn received(&self) -> MutexGuard<'_, Received> {
        self.state.lock().unwrap()
    }

    /// The `data` of the first of that type.
    #[track_caller]
    pub fn await_type(&self, kind: &str) -> Value {
        until(kind, || {
            let received = self.received();
            Some(received.taken.iter().find(|(_, body)| body["type"] == kind)?.1["data"].clone())
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.received().forged == 0, "a bad signature");
    }
}
