//! A Matrix server. A token is a position in the one stream of all rooms' events.

use super::markup::{bare_mentions, of_html};
use super::wire::long_poll;
use super::*;

const TOKEN: &str = "matrix-test-token";
const BOT: &str = "@bot:x";
const TAGS: [&str; 8] = ["b", "i", "del", "a", "code", "pre", "br", "blockquote"];
/// Less what the server adds.
const EVENT_BYTES: usize = 65_536 - 1000;
/// A server may give fewer than it is asked for, which leaves a gap.
const TIMELINE: usize = 3;

pub struct Matrix;

fn refusal(status: u16, code: &str) -> Reply {
    Reply::json(status, json!({"errcode": code, "error": code}))
}

fn relation(event: &Value) -> &Value {
    &event["content"]["m.relates_to"]
}

impl Matrix {
    pub fn event(
        workspace: &mut Workspace,
        room: &str,
        sender: &str,
        kind: &str,
        content: Value,
    ) -> Value {
        let id = format!("${}", workspace.next_id());
        json!({"event_id": id, "room_id": room, "sender": sender, "type": kind, "content": content})
    }
}

fn related<'a>(
    workspace: &'a Workspace,
    id: &'a str,
    kind: &'a str,
) -> impl DoubleEndedIterator<Item = &'a Value> {
    workspace
        .stream
        .iter()
        .filter(move |it| relation(it)["event_id"] == id && relation(it)["rel_type"] == kind)
}

fn sync(workspace: &Workspace, since: usize) -> Value {
    let mut rooms = json!({});
    for (position, event) in workspace.stream.iter().enumerate().skip(since).rev() {
        let timeline = &mut rooms[word(&event["room_id"])]["timeline"];
        if list(&timeline["events"]).len() == TIMELINE {
            timeline["limited"] = json!(true);
        } else {
            timeline["events"] =
                json!([std::slice::from_ref(event), list(&timeline["events"])].concat());
            timeline["prev_batch"] = json!(position.to_string());
        }
    }
    json!({"next_batch": workspace.stream.len().to_string(), "rooms": {"join": rooms}})
}

fn send(
    workspace: &mut Workspace,
    call: &Call,
    room: &str,
    kind: &str,
) -> Result<Reply, &'static str> {
    let (transaction, content) = (call.path.join("/"), &call.body);
    if let Some(id) = workspace.notes[&transaction].as_str() {
        return Ok(json!({"event_id": id}).into());
    }
    require(call.bytes.len() <= EVENT_BYTES, "M_TOO_LARGE")?;
    let event = Matrix::event(workspace, room, BOT, kind, content.clone());
    let (target, how) = (word(&relation(&event)["event_id"]), word(&relation(&event)["rel_type"]));
    let original =
        workspace.stream.iter().find(|it| it["event_id"] == target && it["room_id"] == room);
    require(how.is_empty() || original.is_some(), "the related event is not in the room")?;
    require(
        how != "m.thread" || original.is_some_and(|it| relation(it)["rel_type"].is_null()),
        "a thread needs its root",
    )?;
    if kind == "m.reaction" {
        if related(workspace, target, how)
            .any(|it| it["sender"] == BOT && relation(it) == relation(&event))
        {
            return Ok(refusal(400, "M_DUPLICATE_ANNOTATION"));
        }
    } else {
        let shown = if how == "m.replace" { &content["m.new_content"] } else { content };
        require(content["m.mentions"].is_object(), "it would ping by its words")?;
        require(
            shown["msgtype"] != "m.text" || word(&shown["body"]).contains("Request "),
            "other bots would answer it",
        )?;
        of_html(word(&shown["formatted_body"]), &TAGS)?;
        match workspace.messages.iter_mut().find(|it| it["event_id"] == target) {
            Some(original) if how == "m.replace" => original["shown"] = shown.clone(),
            None if how == "m.replace" => return Err("an edit must name the original"),
            _ => workspace.messages.push(json!({"event_id": event["event_id"], "room_id": room, "content": content, "shown": shown})),
        }
    }
    workspace.notes[&transaction] = event["event_id"].clone();
    workspace.stream.push(event.clone());
    Ok(json!({"event_id": event["event_id"]}).into())
}

impl Protocol for Matrix {
    fn name(&self) -> &'static str {
        "matrix"
    }

    fn settings(&self, url: &str) -> String {
        format!("bot_token = '{TOKEN}'\napi_base = '{url}'")
    }

    fn user(&self, who: Who) -> String {
        format!("@{who:?}:x").to_lowercase()
    }

    fn channel(&self, room: Room) -> String {
        match room {
            Room::Direct(who) => format!("!{}", self.user(who)),
            room => format!("!{room:?}:x"),
        }
    }

    fn hold(&self, shared: &Mutex<Workspace>, call: &Call, stream: &mut TcpStream) -> bool {
        if call.route() != ["GET", "_matrix", "client", "v3", "sync"]
            || call.header("authorization") != format!("Bearer {TOKEN}")
        {
            return false;
        }
        let since = word(&call.query["since"]).parse().ok();
        let patience = Duration::from_millis(word(&call.query["timeout"]).parse().unwrap());
        long_poll(shared, stream, patience, |workspace, is_over| {
            workspace.is_connected |= since.is_some();
            (is_over || since < Some(workspace.stream.len()))
                .then(|| sync(workspace, since.unwrap_or(0)).into())
        });
        true
    }

    fn posts_in(&self, call: &Call) -> Option<String> {
        let is_post = call.path.get(5..7)? == ["send", "m.room.message"]
            && call.body["m.new_content"].is_null();
        is_post.then(|| call.path[4].clone())
    }

    fn rate_limit(&self) -> Reply {
        Reply::json(429, json!({"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 1000}))
    }

    fn forbidden(&self) -> Reply {
        refusal(403, "M_FORBIDDEN")
    }

    fn answer(&self, workspace: &mut Workspace, call: &Call) -> Result<Reply, &'static str> {
        if call.header("authorization") != format!("Bearer {TOKEN}") {
            return Ok(refusal(401, "M_UNKNOWN_TOKEN"));
        }
        let (route, body) = (call.route(), &call.body);
        let is_v1 = route.contains(&"relations") || route.contains(&"download");
        let area = if route.contains(&"upload") { "media" } else { "client" };
        require(
            route[1..4] == ["_matrix", area, if is_v1 { "v1" } else { "v3" }],
            "M_UNRECOGNIZED",
        )?;
        Ok(Reply::from(match (route[0], &route[4..]) {
            (_, ["rooms", room, ..]) if workspace.closed.contains(&room.to_string()) => {
                return Ok(self.forbidden());
            }
            ("GET", ["account", "whoami"]) => json!({"user_id": BOT}),
            ("GET", ["profile", BOT]) => json!({"displayname": "Layby"}),
            ("GET", ["user", BOT, "account_data", kind]) if workspace.notes[kind].is_null() => {
                return Ok(refusal(404, "M_NOT_FOUND"));
            }
            ("GET", ["user", BOT, "account_data", kind]) => workspace.notes[kind].clone(),
            ("PUT", ["user", BOT, "account_data", kind]) => {
                workspace.notes[kind] = body.clone();
                json!({})
            }
            ("POST", ["rooms", room, "join"]) => json!({"room_id": room}),
            ("GET", ["rooms", _, "event", "$faraway"]) => return Ok(refusal(502, "M_UNKNOWN")),
            ("POST", ["createRoom"]) if body["is_direct"] == true => {
                json!({"room_id": format!("!{}", word(&body["invite"][0]))})
            }
            ("POST", ["upload"]) => {
                json!({"content_uri": format!("mxc://x/{}", workspace.keep_file(word(&call.query["filename"]), &call.bytes))})
            }
            ("GET", ["media", "download", "x", number]) => {
                return Ok(Reply::text(200, &workspace.files[number.parse::<usize>().unwrap()].1));
            }
            ("GET", ["rooms", _, "state"]) => json!([{"type": "m.room.create"}]),
            ("GET", ["rooms", room, "members"]) => {
                let others = if room.starts_with("!@") {
                    vec![room.trim_start_matches('!')]
                } else {
                    vec!["@alice:x", "@stranger:x"]
                        .into_iter()
                        .take(if *room == "!Second:x" { 1 } else { 2 })
                        .collect()
                };
                let member = |id: &str| json!({"state_key": id, "content": {"membership": "join"}});
                json!({"chunk": others.into_iter().chain([BOT]).map(member).collect::<Value>()})
            }
            ("GET", ["rooms", room, "event", id]) => workspace
                .stream
                .iter()
                .find(|it| it["event_id"] == *id && it["room_id"] == *room)
                .ok_or("M_NOT_FOUND")?
                .clone(),
            ("GET", ["rooms", _, "relations", id, kind]) => {
                json!({"chunk": related(workspace, id, kind).rev().collect::<Vec<_>>()})
            }
            ("GET", ["rooms", room, "messages"]) if call.query["dir"] == "b" => {
                let [from, to] = ["from", "to"].map(|it| word(&call.query[it]).parse().ok());
                let events =
                    &workspace.stream[to.unwrap_or(0)..from.unwrap_or(workspace.stream.len())];
                json!({"chunk": events.iter().rev().filter(|it| it["room_id"] == *room).collect::<Vec<_>>()})
            }
            ("PUT", ["rooms", room, "typing", BOT]) => {
                workspace.typing.push(room.to_string());
                json!({})
            }
            ("PUT", ["rooms", _, "redact", id, _]) => {
                let own = workspace
                    .stream
                    .iter_mut()
                    .find(|it| it["event_id"] == *id && it["sender"] == BOT);
                own.ok_or("M_FORBIDDEN")?["content"] = json!({});
                json!({"event_id": "$redaction"})
            }
            ("PUT", ["rooms", room, "send", kind, _]) => return send(workspace, call, room, kind),
            _ => return Err("M_UNRECOGNIZED"),
        }))
    }

    fn read(&self, workspace: &Workspace, message: &Value) -> Post {
        let (id, shown) = (word(&message["event_id"]), &message["shown"]);
        let (text, prose) = of_html(word(&shown["formatted_body"]), &TAGS).unwrap();
        let legend =
            text.lines().find_map(|line| line.strip_prefix("React with ")).unwrap_or_default();
        let button = |reaction: &Value| {
            let key = &relation(reaction)["key"];
            let label = legend.split(" · ").find_map(|entry| entry.strip_prefix(word(key)));
            (label.unwrap_or_default().trim().to_owned(), key.clone())
        };
        let named = list(&message["content"]["m.mentions"]["user_ids"])
            .iter()
            .map(|it| word(it).to_owned());
        Post {
            id: id.into(),
            place: Place {
                channel: word(&message["room_id"]).into(),
                thread: word(&relation(message)["event_id"]).into(),
            },
            buttons: related(workspace, id, "m.annotation")
                .filter(|it| it["sender"] == BOT)
                .map(button)
                .collect(),
            // A default push rule silences notices.
            notified: named
                .filter(|_| message["content"]["msgtype"] != "m.notice")
                .chain(bare_mentions(&prose))
                .collect(),
            file: workspace.file(&json!(
                word(&shown["url"]).rsplit('/').next().and_then(|it| it.parse::<usize>().ok())
            )),
            raw: message.clone(),
            text,
        }
    }

    fn say(&self, workspace: &mut Workspace, speech: &Speech) -> (String, Vec<Event>) {
        let Place { channel, thread } = &speech.place;
        let mut content = json!({
            "msgtype": if speech.who == Who::Robot { "m.notice" } else { "m.text" },
            "body": if speech.mentions_bot { format!("Layby: {}", speech.text) } else { speech.text.clone() },
            "m.mentions": {"user_ids": Vec::from_iter(speech.mentions_bot.then_some(BOT))},
        });
        if !thread.is_empty() {
            content["m.relates_to"] = json!({"rel_type": "m.thread", "event_id": thread, "is_falling_back": true, "m.in_reply_to": {"event_id": thread}});
        }
        if let Some((name, bytes)) = &speech.file {
            (content["msgtype"], content["filename"]) = (json!("m.file"), json!(name));
            content["url"] = json!(format!("mxc://x/{}", workspace.keep_file(name, bytes)));
        }
        let event =
            Self::event(workspace, channel, &self.user(speech.who), "m.room.message", content);
        let begins = thread.is_empty() && !channel.starts_with("!@");
        (
            if begins { word(&event["event_id"]).to_owned() } else { thread.clone() },
            vec![Event::Streamed(event)],
        )
    }

    /// Clients add a selector to a key.
    fn click(&self, workspace: &mut Workspace, who: Who, post: &Post, label: &str) -> Event {
        let key = word(post.button(label)).to_owned() + "\u{fe0f}";
        let content =
            json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": post.id, "key": key}});
        Event::Streamed(Self::event(
            workspace,
            &post.place.channel,
            &self.user(who),
            "m.reaction",
            content,
        ))
    }
}
