//! A fake provider that speaks all three protocols, and refuses what the real ones refuse.
//!
//! The model's name picks its habits: `m1` and `m2` are plain, and each protocol names its others.

mod anthropic;
mod chat;
mod responses;

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::net::TcpStream;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

pub use self::anthropic::anthropic_stream;
pub use self::chat::{call_deltas, chunk, streamed};
use super::server::{self, Request, respond};
use super::{text, until};

#[derive(Clone)]
pub enum Step {
    Say(String),
    Calls(Vec<(String, Value)>),
    /// A status and a body, sent as they are.
    Raw(u16, String),
    /// A status, header lines and a body.
    Http(u16, String, String),
    /// The start of a stream, and then nothing until the client hangs up.
    Stall(String),
    /// One for each request. The last is repeated.
    InTurn(Arc<Mutex<VecDeque<Step>>>),
    /// Waits until the gate is open.
    After(Gate, Box<Step>),
    /// Made from the conversation so far.
    From(fn(&Seen) -> Step),
}

pub fn say(words: &str) -> Step {
    Step::Say(words.to_owned())
}

pub fn call(tool: &str, arguments: Value) -> Step {
    Step::Calls(vec![(tool.to_owned(), arguments)])
}

pub fn shell(command: &str) -> Step {
    call("shell", json!({"command": command}))
}

pub fn spawn(task: &str) -> Step {
    call("spawn_agent", json!({"agent": "worker", "task": task}))
}

pub fn in_turn(steps: impl IntoIterator<Item = Step>) -> Step {
    Step::InTurn(Arc::new(Mutex::new(steps.into_iter().collect())))
}

/// The calls of these steps, in one reply.
pub fn batch(steps: impl IntoIterator<Item = Step>) -> Step {
    let calls = |step| match step {
        Step::Calls(calls) => calls,
        _ => panic!("a batch holds calls"),
    };
    Step::Calls(steps.into_iter().flat_map(calls).collect())
}

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn then(&self, step: Step) -> Step {
        Step::After(self.clone(), Box::new(step))
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |open| !*open).unwrap());
    }
}

/// What a notice, and nothing else, contains.
pub const NOTICE: &str = "has ended.";

/// One request that the model got, in the shape of Chat Completions whichever protocol it came in.
#[derive(Clone, Debug)]
pub struct Seen(pub Value);

impl Seen {
    pub fn messages(&self) -> &[Value] {
        self.0["messages"].as_array().unwrap()
    }

    pub fn of_role(&self, role: &str) -> Vec<String> {
        let messages = self.messages().iter().filter(|message| message["role"] == role);
        messages.map(|message| message["content"].as_str().unwrap_or_default().to_owned()).collect()
    }

    pub fn system(&self) -> String {
        self.of_role("system").concat()
    }

    pub fn results(&self) -> Vec<String> {
        self.of_role("tool")
    }

    pub fn tools(&self) -> Vec<String> {
        self.0["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| text(&tool["function"]["name"]))
            .collect()
    }

    /// The message that opened the run, and how many replies have followed it.
    pub fn place(&self) -> (String, usize) {
        let opens = |content: &str| {
            let is_brief = ["[layby] You are a new run", "[layby] A message from"]
                .map(|it| content.starts_with(it));
            !content.starts_with("[layby]")
                || is_brief.contains(&true)
                || content.lines().next().unwrap().ends_with(NOTICE)
        };
        let start = self
            .messages()
            .iter()
            .rposition(|it| it["role"] == "user" && opens(&text(&it["content"])))
            .unwrap();
        let replies =
            self.messages()[start..].iter().filter(|it| it["role"] == "assistant").count();
        (text(&self.messages()[start]["content"]), replies)
    }
}

pub struct FakeModel {
    url: String,
    state: Arc<State>,
}

struct State {
    turns: Vec<(&'static str, Vec<Step>)>,
    key: &'static str,
    seen: Mutex<Vec<Seen>>,
    received: Mutex<Vec<(Instant, Value)>>,
    refused: Mutex<Vec<String>>,
}

impl FakeModel {
    pub const KEY: &str = "sk-test-model-key";

    /// Plays the steps of the first turn whose words are in the run's opening message, and then says "done".
    pub fn new(turns: impl IntoIterator<Item = (&'static str, Vec<Step>)>) -> Self {
        Self::with_key(Self::KEY, turns)
    }

    /// With an empty key, it refuses any.
    pub fn with_key(
        key: &'static str,
        turns: impl IntoIterator<Item = (&'static str, Vec<Step>)>,
    ) -> Self {
        let state = Arc::new(State {
            turns: turns.into_iter().collect(),
            key,
            received: Mutex::default(),
            seen: Mutex::default(),
            refused: Mutex::default(),
        });
        let shared = state.clone();
        Self { url: server::serve(move |request, stream| shared.handle(request, stream)), state }
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.url)
    }

    /// A `[providers]` table for it. `more` has at least the `kind`.
    pub fn provider(&self, name: &str, more: &str) -> String {
        format!(
            "[providers.{name}]\nbase_url = '{}'\napi_key = '{}'\n{more}\n",
            self.url(),
            self.state.key
        )
    }

    /// Every accepted request as it was sent.
    pub fn bodies(&self) -> Vec<Value> {
        self.state.received.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    pub fn arrivals(&self) -> Vec<Instant> {
        self.state.received.lock().unwrap().iter().map(|(at, _)| *at).collect()
    }

    /// Why it has refused requests. Any that a test does not take fail that test.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.state.refused.lock().unwrap())
    }

    /// The requests of runs whose opening message has these words.
    pub fn seen(&self, words: &str) -> Vec<Seen> {
        self.state
            .seen
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| seen.place().0.contains(words))
            .cloned()
            .collect()
    }

    #[track_caller]
    pub fn last(&self, words: &str) -> Seen {
        until("a request to the model", || self.seen(words).pop())
    }

    #[track_caller]
    pub fn await_requests(&self, words: &str, count: usize) {
        until("requests to the model", || (self.seen(words).len() >= count).then_some(()));
    }
}

impl Drop for FakeModel {
    fn drop(&mut self) {
        let refused = self.state.refused.lock().unwrap().clone();
        assert!(
            refused.is_empty() || std::thread::panicking(),
            "the model refused requests: {refused:?}"
        );
    }
}

type Checked<T = ()> = Result<T, &'static str>;
type Calls = [(String, Value)];

/// One protocol.
struct Speech {
    /// Gives the request in the shape of Chat Completions.
    accept: fn(&Request, &Value) -> Checked<Value>,
    reply: fn(&Request, &Value, &str, &Calls) -> String,
}

impl State {
    fn accept(&self, request: &Request, body: &Value) -> Checked<(Speech, Seen)> {
        let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
        let bearer = header("authorization").trim_start_matches("Bearer ");
        let (speech, key, stray_key) = match (request.method.as_str(), request.path.as_str()) {
            ("POST", "/v1/chat/completions") => (chat::SPEECH, bearer, header("x-api-key")),
            ("POST", "/v1/responses") => (responses::SPEECH, bearer, header("x-api-key")),
            ("POST", "/v1/messages") => (anthropic::SPEECH, header("x-api-key"), bearer),
            _ => return Err("no such route"),
        };
        require(key == self.key && stray_key.is_empty(), "bad key")?;
        require(body["stream"] == true, "needs streaming")?;
        require(body["tools"] != json!([]), "an empty list of tools")?;
        let seen = (speech.accept)(request, body)?;
        chat::check_conversation(&seen)?;
        Ok((speech, Seen(seen)))
    }

    fn handle(&self, request: Request, stream: &mut TcpStream) {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let (speech, seen) = match self.accept(&request, &body) {
            Ok(accepted) => accepted,
            Err(problem) => {
                self.refused.lock().unwrap().push(problem.to_owned());
                let error = json!({"error": {"type": "invalid_request_error", "message": problem}});
                return respond(stream, 400, "", &error.to_string());
            }
        };
        self.received.lock().unwrap().push((Instant::now(), body.clone()));
        self.seen.lock().unwrap().push(seen.clone());
        let (opening, replies) = seen.place();
        let steps =
            self.turns.iter().find(|(words, _)| opening.contains(words)).map(|(_, steps)| steps);
        let mut step =
            steps.and_then(|steps| steps.get(replies)).cloned().unwrap_or_else(|| say("done"));
        let usual = "content-type: text/event-stream\r\nretry-after-ms: 1\r\n";
        loop {
            step = match step {
                Step::After(gate, step) => {
                    gate.pass();
                    *step
                }
                Step::InTurn(steps) => {
                    let mut steps = steps.lock().unwrap();
                    if steps.len() > 1 { steps.pop_front().unwrap() } else { steps[0].clone() }
                }
                Step::From(make) => make(&seen),
                Step::Say(words) => Step::Raw(200, (speech.reply)(&request, &body, &words, &[])),
                Step::Calls(calls) => Step::Raw(200, (speech.reply)(&request, &body, "", &calls)),
                Step::Raw(status, body) => Step::Http(status, usual.to_owned(), body),
                Step::Http(status, headers, body) => {
                    return respond(stream, status, &headers, &body);
                }
                Step::Stall(start) => {
                    respond(stream, 200, usual, &start);
                    return drop(stream.read(&mut [0]));
                }
            };
        }
    }
}

fn require(holds: bool, problem: &'static str) -> Checked {
    holds.then_some(()).ok_or(problem)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_one_of(value: &Value, words: &str) -> bool {
    words.split(' ').any(|word| value == word)
}

fn has_only(object: &Value, keys: &str) -> Checked {
    let is_known = |key: &String| keys.split(' ').any(|known| known == key);
    require(object.as_object().is_some_and(|it| it.keys().all(is_known)), "an unknown field")
}

fn is_plain(word: &Value) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    word.as_str().is_some_and(|word| (1..=64).contains(&word.len()) && word.chars().all(is_allowed))
}

/// Only this server and this model make the same one.
fn signature(request: &Request, body: &Value, signed: Value) -> String {
    let mut hasher = DefaultHasher::new();
    (&request.headers["host"], body["model"].to_string(), signed.to_string()).hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

/// A string stands for arguments that are not JSON.
fn arguments_text(arguments: &Value) -> String {
    arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned)
}

fn events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|it| format!("event: {}\ndata: {it}\n\n", text(&it["type"]))).collect()
}
