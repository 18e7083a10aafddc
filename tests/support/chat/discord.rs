//! Discord: the gateway, the REST API, and interactions by either.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};

use super::markup::of_markdown;
use super::wire::{Outgoing, websocket};
use super::*;

const TOKEN: &str = "discord-test-token";
const BOT: &str = "5";
const GUILD: &str = "1";
pub const BOT_ROLE: &str = "6";
const MESSAGE_CONTENT: u64 = 1 << 15;

/// Its notes have `threads` by id, the count of `identifies`, the `session`, and a code to `refuse` with.
pub struct Discord {
    pub http_interactions: bool,
}

fn key() -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap()
}

pub fn discord_request(api: &Api, signed: &Value, sent: &Value) -> RequestBuilder {
    let now = chrono::Utc::now().timestamp();
    let signature = hex::encode(key().sign(format!("{now}{signed}").as_bytes()));
    let request = api.http.post(format!("{}/chat/discord/interactions", api.url));
    request
        .header("x-signature-timestamp", now)
        .header("x-signature-ed25519", signature)
        .body(sent.to_string())
}

fn dispatch(kind: &str, data: Value) -> Value {
    json!({"op": 0, "t": kind, "d": data})
}

fn refusal(status: u16, code: u64, message: &str) -> Reply {
    Reply::json(status, json!({"code": code, "message": message}))
}

fn channel(workspace: &Workspace, id: &str) -> Option<Value> {
    match (id, workspace.notes["threads"][id].as_str()) {
        (_, Some(parent)) => {
            Some(json!({"id": id, "type": 11, "parent_id": parent, "guild_id": GUILD}))
        }
        ("101" | "102" | "199", _) => Some(json!({"id": id, "type": 0, "guild_id": GUILD})),
        _ => id.starts_with("20").then(|| json!({"id": id, "type": 1})),
    }
}

fn begin_thread(workspace: &mut Workspace, parent: &str, first: &str) -> Result<(), &'static str> {
    let is_it = |it: &&Value| it["id"] == first && it["channel_id"] == parent;
    let message = workspace.heard.iter().find(is_it).cloned().ok_or("Unknown Message")?;
    workspace.notes["threads"][first] = json!(parent);
    let id = snowflake(workspace);
    workspace
        .heard
        .push(json!({"id": id, "type": 21, "channel_id": first, "referenced_message": message}));
    Ok(())
}

fn snowflake(workspace: &mut Workspace) -> String {
    (900_000 + workspace.next_id()).to_string()
}

/// `next` is how far this connection has read the stream.
fn gateway(workspace: &mut Workspace, frame: Value, next: &mut Option<usize>) -> Outgoing {
    let (data, session) = (&frame["d"], workspace.notes["session"].as_u64());
    let reply = |frame| Outgoing { frames: vec![frame], close: None };
    let close = |code| Outgoing { frames: Vec::new(), close: Some(code) };
    match frame["op"].as_u64() {
        Some(1) => return reply(json!({"op": 11})),
        Some(2 | 6) if data["token"] != TOKEN => return close(4004),
        Some(2) => {
            workspace.notes["identifies"] =
                json!(workspace.notes["identifies"].as_u64().unwrap_or(0) + 1);
            let wants_text = data["intents"].as_u64().is_some_and(|it| it & MESSAGE_CONTENT > 0);
            assert!(wants_text && data["properties"]["os"].is_string());
            if let Some(code) = workspace.notes["refuse"].as_u64() {
                return close(code as u16);
            }
            let first = workspace.stream.len();
            let url = workspace.url.replace("http", "ws") + "/resume";
            let roles = json!([{"id": BOT_ROLE, "tags": {"bot_id": BOT}}]);
            let described = |id: &str| {
                let messages = workspace.heard.iter().filter(|it| it["channel_id"] == id);
                let mut channel = channel(workspace, id).unwrap();
                channel["last_message_id"] = json!(messages.map(|it| word(&it["id"])).max());
                channel
            };
            let threads = workspace.notes["threads"].as_object().into_iter().flatten();
            let threads: Vec<_> = threads.map(|(id, _)| described(id)).collect();
            let opening = [
                dispatch(
                    "READY",
                    json!({"session_id": first.to_string(), "resume_gateway_url": url, "user": {"id": BOT}, "guilds": [{"id": GUILD}]}),
                ),
                dispatch(
                    "GUILD_CREATE",
                    json!({"id": GUILD, "roles": roles, "channels": [described("101")], "threads": threads}),
                ),
            ];
            workspace.stream.extend(opening);
            (workspace.notes["session"], *next) = (json!(first), Some(first));
        }
        Some(6) if session.is_some_and(|it| data["session_id"] == json!(it.to_string())) => {
            *next = Some((session.unwrap() + data["seq"].as_u64().unwrap()) as usize);
            workspace.stream.push(dispatch("RESUMED", json!({})));
        }
        Some(6) => return reply(json!({"op": 9, "d": false})),
        _ => return close(4001),
    }
    Outgoing::default()
}

fn check(body: &Value) -> Result<(), &'static str> {
    let size = |value: &Value| word(value).chars().count();
    let (embed, rows) = (&body["embeds"][0], list(&body["components"]));
    require(
        size(&body["content"]) <= 2000 && size(&body["nonce"]) <= 25,
        "content or nonce too long",
    )?;
    require(
        size(&embed["description"]) <= 4096 && size(&embed["footer"]["text"]) <= 1900,
        "embed too long",
    )?;
    require(body["allowed_mentions"]["parse"] == json!([]), "it would ping everything")?;
    require(
        rows.len() <= 5 && rows.iter().all(|row| (1..=5).contains(&list(&row["components"]).len())),
        "bad rows",
    )?;
    let buttons: Vec<_> = rows.iter().flat_map(|row| list(&row["components"])).collect();
    let is_unique = |id: &Value| buttons.iter().filter(|it| it["custom_id"] == *id).count() == 1;
    let is_valid = |it: &&Value| {
        (1..=80).contains(&size(&it["label"]))
            && (1..=100).contains(&size(&it["custom_id"]))
            && is_unique(&it["custom_id"])
    };
    require(buttons.iter().all(is_valid), "bad button")
}

fn post(workspace: &mut Workspace, channel: &str, form: &Value) -> Result<Value, &'static str> {
    let mut body =
        form["payload_json"].as_str().map_or(form.clone(), |it| serde_json::from_str(it).unwrap());
    check(&body)?;
    let file = &form["files[0]"];
    require(
        file.is_object() || !word(&body["content"]).trim().is_empty(),
        "Cannot send an empty message",
    )?;
    let is_twin = |it: &&Value| body["enforce_nonce"] == true && it["nonce"] == body["nonce"];
    if let Some(twin) = workspace.messages.iter().find(is_twin) {
        return Ok(twin.clone());
    } else if file.is_object() {
        body["file"] =
            json!(workspace.keep_file(word(&file["name"]), word(&file["text"]).as_bytes()));
    }
    (body["id"], body["channel_id"]) = (json!(snowflake(workspace)), json!(channel));
    (body["author"], body["type"]) =
        (json!({"id": BOT, "bot": true, "username": "layby"}), json!(0));
    workspace.messages.push(body.clone());
    workspace.stream.push(dispatch("MESSAGE_CREATE", body.clone()));
    Ok(body)
}

impl Protocol for Discord {
    fn name(&self) -> &'static str {
        "discord"
    }

    fn settings(&self, url: &str) -> String {
        let key = self
            .http_interactions
            .then(|| format!("\npublic_key = '{}'", hex::encode(key().public_key())));
        format!("bot_token = '{TOKEN}'\napi_base = '{url}/api'{}", key.unwrap_or_default())
    }

    fn user(&self, who: Who) -> String {
        format!("70{:02}", who as u8)
    }

    fn channel(&self, room: Room) -> String {
        match room {
            Room::Team => "101".into(),
            Room::Second => "102".into(),
            Room::Unlisted => "199".into(),
            Room::Direct(who) => format!("20{}", self.user(who)),
        }
    }

    fn hold(&self, shared: &Mutex<Workspace>, call: &Call, stream: &mut TcpStream) -> bool {
        if !matches!(call.route()[..], ["GET", "gateway" | "resume"]) {
            return false;
        }
        assert_eq!(call.query, json!({"v": "10", "encoding": "json"}));
        let (mut next, hello) = (None, json!({"op": 10, "d": {"heartbeat_interval": 2000}}));
        websocket(shared, call, stream, hello, |workspace, frame| {
            let is_heartbeat = frame.as_ref().is_some_and(|it| it["op"] == 1);
            workspace.notes["has_beaten"] =
                json!(is_heartbeat || workspace.notes["has_beaten"] == true);
            let mut outgoing =
                frame.map(|it| gateway(workspace, it, &mut next)).unwrap_or_default();
            if let Some((from, first)) = next.zip(workspace.notes["session"].as_u64()) {
                for (index, mut event) in workspace.stream.iter().cloned().enumerate().skip(from) {
                    event["s"] = json!(index as u64 - first + 1);
                    outgoing.frames.push(event);
                }
                (next, workspace.is_connected) = (Some(workspace.stream.len()), true);
            }
            outgoing
        });
        true
    }

    fn posts_in(&self, call: &Call) -> Option<String> {
        matches!(call.route()[..], ["POST", "api", "channels", _, "messages"])
            .then(|| call.path[2].clone())
    }

    fn rate_limit(&self) -> Reply {
        Reply::json(
            429,
            json!({"message": "You are being rate limited.", "retry_after": 1.0, "global": false}),
        )
    }

    fn forbidden(&self) -> Reply {
        refusal(403, 50_001, "Missing Access")
    }

    fn answer(&self, workspace: &mut Workspace, call: &Call) -> Result<Reply, &'static str> {
        let (route, body) = (call.route(), &call.body);
        if let ["GET", "cdn", number] = route[..] {
            require(call.header("authorization").is_empty(), "the token went to the CDN")?;
            return Ok(Reply::text(200, &workspace.files[number.parse::<usize>().unwrap()].1));
        } else if call.header("authorization") != format!("Bot {TOKEN}") {
            return Ok(refusal(401, 0, "401: Unauthorized"));
        }
        require(call.header("user-agent").starts_with("DiscordBot ("), "no user agent")?;
        let everyone = || workspace.heard.iter().chain(&workspace.messages);
        Ok(Reply::from(match (route[0], &route[2..]) {
            (_, ["channels", id, ..]) if channel(workspace, id).is_none() => {
                return Ok(refusal(404, 10_003, "Unknown Channel"));
            }
            (_, ["channels", id, ..]) if workspace.closed.contains(&id.to_string()) => {
                return Ok(self.forbidden());
            }
            ("GET", ["gateway", "bot"]) => {
                json!({"url": workspace.url.replace("http", "ws") + "/gateway", "session_start_limit": {"remaining": 999}})
            }
            ("GET", ["users", "@me"]) => json!({"id": BOT, "username": "layby"}),
            ("GET", ["applications", "@me"]) => {
                json!({"flags": 1 << 19, "verify_key": hex::encode(key().public_key())})
            }
            ("GET", ["guilds", GUILD, "members", BOT]) => json!({"roles": [BOT_ROLE]}),
            ("GET", ["guilds", GUILD, "roles"]) => {
                json!([{"id": GUILD, "permissions": "1024"}, {"id": BOT_ROLE, "permissions": "309237762048"}])
            }
            ("GET", ["channels", id]) => channel(workspace, id).unwrap(),
            ("GET", ["channels", _, "messages", id]) => {
                everyone().find(|it| it["id"] == *id).ok_or("Unknown Message")?.clone()
            }
            ("GET", ["channels", id, "messages"]) => {
                let before = call.query["before"].as_str().unwrap_or("999999");
                let mut found: Vec<_> = everyone()
                    .filter(|it| it["channel_id"] == *id && word(&it["id"]) < before)
                    .filter(|it| word(&it["id"]) > word(&call.query["after"]))
                    .collect();
                found.sort_by_key(|it| std::cmp::Reverse(word(&it["id"])));
                let mut found: Vec<_> = found.into_iter().cloned().collect();
                found
                    .iter_mut()
                    .for_each(|it| drop(it.as_object_mut().unwrap().remove("guild_id")));
                json!(found)
            }
            ("POST", ["users", "@me", "channels"]) => {
                json!({"id": format!("20{}", word(&body["recipient_id"]))})
            }
            ("POST", ["channels", id, "typing"]) => {
                let parent = workspace.notes["threads"][id].as_str().unwrap_or(id).to_owned();
                workspace.typing.push(parent);
                return Ok(Reply::text(204, ""));
            }
            ("POST", ["channels", id, "messages"]) => post(workspace, id, body)?,
            ("POST", ["channels", _, "messages", first, "threads"])
                if channel(workspace, first).is_some() =>
            {
                return Ok(refusal(
                    400,
                    160_004,
                    "A thread has already been created for this message",
                ));
            }
            ("POST", ["channels", id, "messages", first, "threads"]) => {
                require(
                    (1..=100).contains(&word(&body["name"]).chars().count()),
                    "bad thread name",
                )?;
                begin_thread(workspace, id, first)?;
                json!({"id": first})
            }
            ("PATCH", ["channels", channel, "messages", id]) => {
                check(body)?;
                let is_it = |it: &&mut Value| it["id"] == *id && it["channel_id"] == *channel;
                let message = workspace.messages.iter_mut().find(is_it).ok_or("Unknown Message")?;
                for field in ["content", "embeds", "components"]
                    .into_iter()
                    .filter(|it| body.get(it).is_some())
                {
                    message[field] = body[field].clone();
                }
                message.clone()
            }
            ("POST", ["interactions", _, user, "callback"]) => {
                require(
                    !self.http_interactions && self.shown_inline(body).is_string(),
                    "bad response",
                )?;
                workspace.whisper(&json!(user), &self.shown_inline(body));
                return Ok(Reply::text(204, ""));
            }
            _ => return Err("404: Not Found"),
        }))
    }

    fn read(&self, workspace: &Workspace, message: &Value) -> Post {
        let (id, content, embed) =
            (word(&message["channel_id"]), word(&message["content"]), &message["embeds"][0]);
        let place = match workspace.notes["threads"][id].as_str() {
            Some(parent) => Place { channel: parent.into(), thread: id.into() },
            None => Place { channel: id.into(), thread: String::new() },
        };
        let text = [
            of_markdown(content).0,
            of_markdown(word(&embed["description"])).0,
            word(&embed["footer"]["text"]).into(),
        ];
        let buttons = list(&message["components"]).iter().flat_map(|row| list(&row["components"]));
        let allowed =
            list(&message["allowed_mentions"]["users"]).iter().map(|it| word(it).to_owned());
        Post {
            id: word(&message["id"]).into(),
            place,
            text: text.join("\n").trim_end().to_owned(),
            buttons: buttons.map(|it| (word(&it["label"]).to_owned(), it.clone())).collect(),
            notified: allowed.filter(|user| content.contains(&format!("<@{user}>"))).collect(),
            file: workspace.file(&message["file"]),
            raw: message.clone(),
        }
    }

    fn say(&self, workspace: &mut Workspace, speech: &Speech) -> (String, Vec<Event>) {
        let Place { channel: parent, thread } = &speech.place;
        if !thread.is_empty() && channel(workspace, thread).is_none() {
            begin_thread(workspace, parent, thread).unwrap();
        }
        let (id, is_direct) = (snowflake(workspace), parent.starts_with("20"));
        let mut message = json!({
            "id": id,
            "type": 0,
            "channel_id": if thread.is_empty() { parent } else { thread },
            "author": {"id": self.user(speech.who), "username": format!("{:?}", speech.who), "bot": speech.who == Who::Robot},
            "content": if speech.mentions_bot { format!("<@{BOT}> {}", speech.text) } else { speech.text.clone() },
        });
        if !is_direct {
            message["guild_id"] = json!(GUILD);
        }
        if let Some((name, bytes)) = &speech.file {
            let url = format!("{}/cdn/{}", workspace.url.clone(), workspace.keep_file(name, bytes));
            message["attachments"] = json!([{"filename": name, "size": bytes.len(), "url": url}]);
        }
        workspace.heard.push(message.clone());
        // An event may come any number of times.
        let events = [(); 2].map(|()| Event::Streamed(dispatch("MESSAGE_CREATE", message.clone())));
        (if thread.is_empty() && !is_direct { id } else { thread.clone() }, events.into())
    }

    fn click(&self, workspace: &mut Workspace, who: Who, post: &Post, label: &str) -> Event {
        let (user, place) = (self.user(who), word(&post.raw["channel_id"]));
        let mut interaction = json!({
            "type": 3,
            "id": snowflake(workspace),
            "token": user,
            "channel_id": place,
            "channel": channel(workspace, place),
            "message": {"id": post.id},
            "data": {"component_type": 2, "custom_id": post.button(label)["custom_id"]},
        });
        match place.starts_with("20") {
            true => interaction["user"] = json!({"id": user}),
            false => interaction["member"] = json!({"user": {"id": user}}),
        }
        match self.http_interactions {
            true => Event::Request(Box::new(move |api| {
                discord_request(api, &interaction, &interaction)
            })),
            false => Event::Streamed(dispatch("INTERACTION_CREATE", interaction)),
        }
    }

    fn shown_inline(&self, reply: &Value) -> Value {
        let is_private = reply["type"] == 4 && reply["data"]["flags"] == 64;
        json!(is_private.then(|| of_markdown(word(&reply["data"]["content"])).0))
    }
}
