//! Fake chat platforms, each with its real one's limits, behind one set of verbs.

mod discord;
mod markup;
mod matrix;
mod mattermost;
mod slack;
mod telegram;
mod wire;

use std::collections::VecDeque;
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

pub use self::discord::*;
pub use self::matrix::*;
pub use self::mattermost::*;
pub use self::slack::*;
pub use self::telegram::*;
use self::wire::{Call, Reply};
use super::server::{self, Request};
use super::{Api, expect, status_and_body, until, until_true};

/// The service's public address. Nothing is sent there: a fake stands in for the proxy too.
pub const PUBLIC_URL: &str = "https://layby.example";
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Who {
    Alice = 1,
    Stranger = 2,
    /// Another bot.
    Robot = 3,
    Olga = 11,
    Omar = 21,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Team,
    /// Only alice may talk there.
    Second,
    Unlisted,
    Direct(Who),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub channel: String,
    /// Empty outside a thread.
    pub thread: String,
}

/// Someone's message. With no thread it is at the top of its channel.
#[derive(Clone)]
pub struct Speech {
    pub who: Who,
    pub place: Place,
    pub text: String,
    pub mentions_bot: bool,
    pub file: Option<(&'static str, Vec<u8>)>,
}

/// A message of the bot's as a reader now sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    pub id: String,
    pub place: Place,
    pub text: String,
    /// Each one's label, and what the platform keeps of it.
    pub buttons: Vec<(String, Value)>,
    /// User ids, and words such as `here`.
    pub notified: Vec<String>,
    pub file: Option<(String, String)>,
    pub raw: Value,
}

pub enum Mishap {
    RateLimit,
    /// The post is made, and the connection closes before the reply.
    LostReply,
    /// One of Slack's.
    Error(&'static str),
}

#[derive(Default)]
pub struct Workspace {
    /// The bot's posts as they now stand, in the platform's shape.
    pub messages: Vec<Value>,
    /// Everyone else's.
    pub heard: Vec<Value>,
    /// `{user, text}` of what one user alone was shown.
    pub ephemerals: Vec<Value>,
    /// The channel of each signal that the bot is at work.
    pub typing: Vec<String>,
    pub down: bool,
    /// Channels in which the bot may not post.
    pub closed: Vec<String>,
    pub requests: usize,
    /// How many WebSockets were ever opened.
    pub sockets: usize,
    /// What befalls the next posts.
    pub mishaps: VecDeque<Mishap>,
    /// Whatever else a platform remembers.
    pub notes: Value,
    pub violations: Vec<String>,
    /// What the bot reads over a connection of its own.
    stream: Vec<Value>,
    files: Vec<(String, Vec<u8>)>,
    /// Connections from before its last change are cut.
    line: usize,
    is_connected: bool,
    quiet_until: Option<Instant>,
    last_id: u64,
    url: String,
}

impl Workspace {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn keep_file(&mut self, name: &str, bytes: &[u8]) -> usize {
        self.files.push((name.to_owned(), bytes.to_vec()));
        self.files.len() - 1
    }

    fn file(&self, number: &Value) -> Option<(String, String)> {
        let (name, bytes) = &self.files[number.as_u64()? as usize];
        Some((name.clone(), String::from_utf8_lossy(bytes).into_owned()))
    }

    fn whisper(&mut self, user: &Value, text: &Value) {
        self.ephemerals.push(json!({"user": user, "text": text}));
    }
}

/// How a platform tells the service of something.
pub enum Event {
    Streamed(Value),
    Request(Box<dyn Fn(&Api) -> RequestBuilder>),
}

pub trait Protocol: Send + Sync {
    fn name(&self) -> &'static str;

    /// Its table's own keys.
    fn settings(&self, url: &str) -> String;

    fn user(&self, who: Who) -> String;

    fn channel(&self, room: Room) -> String;

    /// The service holds a connection to it.
    fn has_stream(&self) -> bool {
        true
    }

    /// Serves a connection that lasts. It says whether the request was for one.
    fn hold(&self, shared: &Mutex<Workspace>, call: &Call, stream: &mut TcpStream) -> bool;

    /// The channel, if the call makes a post.
    fn posts_in(&self, call: &Call) -> Option<String>;

    fn rate_limit(&self) -> Reply;

    fn forbidden(&self) -> Reply;

    /// An error is a request that the real one would refuse, which fails the test.
    fn answer(&self, workspace: &mut Workspace, call: &Call) -> Result<Reply, &'static str>;

    fn read(&self, workspace: &Workspace, message: &Value) -> Post;

    /// Also returns the thread in which the bot should answer.
    fn say(&self, workspace: &mut Workspace, speech: &Speech) -> (String, Vec<Event>);

    fn click(&self, workspace: &mut Workspace, who: Who, post: &Post, label: &str) -> Event;

    /// What the service's reply to a click's request shows the one who clicked.
    fn shown_inline(&self, _reply: &Value) -> Value {
        Value::Null
    }
}

pub struct FakeChat {
    pub protocol: Arc<dyn Protocol>,
    state: Arc<Mutex<Workspace>>,
}

impl FakeChat {
    pub fn start(protocol: impl Protocol + 'static) -> Self {
        let (protocol, state) = (Arc::new(protocol), Arc::<Mutex<Workspace>>::default());
        let (own, shared) = (protocol.clone(), state.clone());
        let url = server::serve(move |request, stream| handle(&*own, &shared, request, stream));
        state.lock().unwrap().url = url;
        Self { protocol, state }
    }

    pub fn config(&self) -> String {
        let (name, settings) =
            (self.protocol.name(), self.protocol.settings(&self.workspace().url));
        let [team, second] = [Room::Team, Room::Second].map(|room| self.protocol.channel(room));
        format!(
            "[chat.{name}]\n{settings}\ndirect = {{ alice = 'personal' }}\n\
             channels = {{ '{team}' = 'team', '{second}' = {{ audience = 'team', people = ['alice'] }} }}\n"
        )
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.state.lock().unwrap()
    }

    pub fn top(&self, room: Room) -> Place {
        Place { channel: self.protocol.channel(room), thread: String::new() }
    }

    pub fn hang_up(&self) {
        let mut workspace = self.workspace();
        (workspace.line, workspace.is_connected) = (workspace.line + 1, false);
    }

    #[track_caller]
    pub fn await_connection(&self) {
        until_true("a connection", || !self.protocol.has_stream() || self.workspace().is_connected);
    }

    /// Returns where the bot should answer, and the requests that tell of it.
    pub fn utter(&self, speech: &Speech) -> (Place, Vec<Event>) {
        let mut workspace = self.workspace();
        let (thread, mut events) = self.protocol.say(&mut workspace, speech);
        for event in events.extract_if(.., |it| matches!(it, Event::Streamed(_))) {
            let Event::Streamed(event) = event else { unreachable!() };
            workspace.stream.push(event);
        }
        (Place { thread, ..speech.place.clone() }, events)
    }

    /// Returns the body of the reply to a request.
    #[track_caller]
    pub fn deliver(&self, api: &Api, event: &Event) -> Value {
        match event {
            Event::Request(request) => expect(200, status_and_body(request(api))),
            Event::Streamed(event) => {
                self.workspace().stream.push(event.clone());
                Value::Null
            }
        }
    }

    pub fn clicking(&self, who: Who, post: &Post, label: &str) -> Event {
        self.protocol.click(&mut self.workspace(), who, post, label)
    }

    #[track_caller]
    pub fn click(&self, api: &Api, who: Who, post: &Post, label: &str) {
        let shown =
            self.protocol.shown_inline(&self.deliver(api, &self.clicking(who, post, label)));
        if shown.is_string() {
            self.workspace().whisper(&json!(self.protocol.user(who)), &shown);
        }
    }

    pub fn posts(&self) -> Vec<Post> {
        let workspace = self.workspace();
        workspace.messages.iter().map(|it| self.protocol.read(&workspace, it)).collect()
    }

    pub fn posts_with(&self, words: &str) -> Vec<Post> {
        self.posts().into_iter().filter(|post| post.text.contains(words)).collect()
    }

    #[track_caller]
    pub fn await_post(&self, what: &str, is_it: impl Fn(&Post) -> bool) -> Post {
        until(what, || self.posts().into_iter().rfind(&is_it))
    }

    #[track_caller]
    pub fn await_text(&self, words: &str) -> Post {
        self.await_post(words, |post| post.text.contains(words))
    }

    /// Privately or, where the platform cannot, in a post that names them.
    #[track_caller]
    pub fn await_told(&self, who: Who, words: &str) -> String {
        let user = self.protocol.user(who);
        until(words, || {
            let whispers = self.workspace().ephemerals.clone().into_iter();
            let whispers =
                whispers.filter(|it| it["user"] == user).map(|it| super::text(&it["text"]));
            let posts = self
                .posts()
                .into_iter()
                .filter(|it| it.notified.contains(&user) || it.text.starts_with(&user));
            whispers.chain(posts.map(|it| it.text)).find(|text| text.contains(words))
        })
    }
}

impl Drop for FakeChat {
    fn drop(&mut self) {
        let workspace = self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if std::thread::panicking() {
            let posts = workspace.messages.iter().map(|it| format!("{:.900}\n", it.to_string()));
            eprintln!("--- posts ---\n{}{:?}", posts.collect::<String>(), workspace.ephemerals);
            eprintln!("refused: {:?}", workspace.violations);
        } else {
            assert_eq!(workspace.violations, [""; 0], "{} refused requests", self.protocol.name());
        }
    }
}

impl Post {
    #[track_caller]
    pub fn button(&self, label: &str) -> &Value {
        let button = self.buttons.iter().find(|(own, _)| own == label);
        &button.unwrap_or_else(|| panic!("no {label} among {:?}", self.buttons)).1
    }

    pub fn request(&self) -> String {
        self.text.rsplit_once("Request ").unwrap().1.chars().take(36).collect()
    }
}

fn handle(
    protocol: &dyn Protocol,
    shared: &Mutex<Workspace>,
    request: Request,
    stream: &mut TcpStream,
) {
    let call = Call::new(request);
    let mut workspace = shared.lock().unwrap();
    workspace.requests += 1;
    if workspace.down {
        return Reply::text(503, "down").send(stream);
    }
    drop(workspace);
    if protocol.hold(shared, &call, stream) {
        return;
    }
    let (mut workspace, mut mishap) = (shared.lock().unwrap(), None);
    if let Some(channel) = protocol.posts_in(&call) {
        if workspace.closed.contains(&channel) {
            return protocol.forbidden().send(stream);
        } else if workspace.quiet_until.is_some_and(|end| Instant::now() < end) {
            workspace.violations.push("a post came before the rate limit was over".into());
        }
        mishap = workspace.mishaps.pop_front();
    }
    let reply = match mishap {
        Some(Mishap::RateLimit) => {
            workspace.quiet_until = Some(Instant::now() + RETRY_AFTER);
            protocol.rate_limit()
        }
        Some(Mishap::Error(error)) => json!({"ok": false, "error": error}).into(),
        None | Some(Mishap::LostReply) => {
            protocol.answer(&mut workspace, &call).unwrap_or_else(|error| {
                workspace.violations.push(format!(
                    "{} {}: {error}",
                    call.method,
                    call.path.join("/")
                ));
                Reply::json(400, json!({"ok": false, "error": error}))
            })
        }
    };
    if !matches!(mishap, Some(Mishap::LostReply)) {
        reply.send(stream);
    }
}

fn require(holds: bool, error: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(error)
}

/// A missing string reads as empty, and a missing list likewise.
fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
