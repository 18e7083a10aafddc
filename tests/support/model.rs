//! A fake of OpenAI's Chat Completions that refuses what the real one refuses.

use std::collections::HashSet;
use std::net::TcpStream;
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use super::server::{self, Request, respond};
use super::{text, until};

#[derive(Clone)]
pub enum Step {
    Say(String),
    Calls(Vec<(String, Value)>),
    /// A status and a body, sent as they are.
    Raw(u16, String),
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

/// One request that the model got.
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
            !content.starts_with("[layby]") || content.lines().next().unwrap().ends_with(NOTICE)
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
    seen: Mutex<Vec<Seen>>,
    refused: Mutex<Vec<String>>,
}

impl FakeModel {
    pub const KEY: &str = "sk-test-model-key";

    /// Plays the steps of the first turn whose words are in the run's opening message, and then says "done".
    pub fn new(turns: impl IntoIterator<Item = (&'static str, Vec<Step>)>) -> Self {
        let state = Arc::new(State {
            turns: turns.into_iter().collect(),
            seen: Mutex::default(),
            refused: Mutex::default(),
        });
        let shared = state.clone();
        Self { url: server::serve(move |request, stream| shared.handle(request, stream)), state }
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.url)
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

impl State {
    fn handle(&self, request: Request, stream: &mut TcpStream) {
        let seen = Seen(serde_json::from_slice(&request.body).unwrap_or_default());
        if let Err(problem) = check(&request, &seen.0) {
            self.refused.lock().unwrap().push(problem.to_owned());
            return respond(stream, 400, "", &json!({"error": {"message": problem}}).to_string());
        }
        self.seen.lock().unwrap().push(seen.clone());
        let (opening, replies) = seen.place();
        let steps =
            self.turns.iter().find(|(words, _)| opening.contains(words)).map(|(_, steps)| steps);
        let mut step =
            steps.and_then(|steps| steps.get(replies)).cloned().unwrap_or_else(|| say("done"));
        let (status, body) = loop {
            step = match step {
                Step::After(gate, step) => {
                    gate.pass();
                    *step
                }
                Step::From(make) => make(&seen),
                Step::Raw(status, body) => break (status, body),
                Step::Say(words) => break (200, streamed(json!({"content": words}), "stop")),
                Step::Calls(calls) => break (200, streamed(call_deltas(&calls), "tool_calls")),
            };
        };
        respond(stream, status, "content-type: text/event-stream\r\nretry-after-ms: 1\r\n", &body);
    }
}

/// The ids repeat in every reply, as some servers' do.
pub fn call_deltas(calls: &[(String, Value)]) -> Value {
    let delta = |(index, (tool, arguments)): (usize, &(String, Value))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": {"name": tool, "arguments": arguments}})
    };
    json!({"tool_calls": calls.iter().enumerate().map(delta).collect::<Vec<_>>()})
}

pub fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
    )
}

pub fn streamed(delta: Value, finish_reason: &str) -> String {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}});
    format!(
        "{}{}data: {usage}\n\ndata: [DONE]\n\n",
        chunk(delta, None),
        chunk(json!({}), Some(finish_reason))
    )
}

fn check(request: &Request, body: &Value) -> Result<(), &'static str> {
    let require = |holds: bool, problem| holds.then_some(()).ok_or(problem);
    require(request.method == "POST" && request.path == "/v1/chat/completions", "no such route")?;
    require(
        request.headers.get("authorization") == Some(&format!("Bearer {}", FakeModel::KEY)),
        "bad key",
    )?;
    require(body["model"] == "m1" && body["stream"] == true, "needs the model and streaming")?;
    require(body["tools"] != json!([]), "an empty list of tools")?;
    for function in body["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]) {
        let properties = function["parameters"]["properties"]
            .as_object()
            .ok_or("a schema without properties")?;
        require(
            properties.values().all(|property| property["type"].is_string()),
            "a property without a type",
        )?;
    }
    let (mut ids, mut unanswered) = (HashSet::new(), HashSet::new());
    for message in body["messages"].as_array().ok_or("no messages")? {
        if message["role"] == "tool" {
            require(unanswered.remove(&message["tool_call_id"]), "a result that answers no call")?;
        } else {
            require(unanswered.is_empty(), "a call without its result")?;
        }
        require(
            message["content"].is_string() || message["tool_calls"][0].is_object(),
            "an empty message",
        )?;
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            require(
                text(&call["id"]).len() <= 40 && ids.insert(&call["id"]),
                "a call id that is too long or repeats",
            )?;
            require(
                serde_json::from_str::<Value>(&text(&call["function"]["arguments"])).is_ok(),
                "arguments that are not JSON",
            )?;
            let name = text(&call["function"]["name"]);
            require(
                name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
                "a tool name that is not allowed",
            )?;
            unanswered.insert(&call["id"]);
        }
    }
    require(unanswered.is_empty(), "a call without its result")
}
