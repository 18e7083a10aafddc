//! Mattermost, whose WebSocket replays nothing.

use super::markup::{bare_mentions, of_markdown};
use super::wire::{Outgoing, websocket};
use super::*;

const TOKEN: &str = "mattermost-test-token";
pub const COMMAND_TOKEN: &str = "mattermost-command-token";
const PEOPLE: [Who; 5] = [Who::Alice, Who::Stranger, Who::Robot, Who::Olga, Who::Omar];
const EPOCH: u64 = 1_800_000_000_000;

pub struct Mattermost {
    /// Without it people type their answers.
    pub has_callback: bool,
}

fn everything(workspace: &Workspace) -> impl Iterator<Item = &Value> {
    workspace.heard.iter().chain(&workspace.messages)
}

fn page<'a>(posts: impl Iterator<Item = &'a Value>) -> Value {
    json!({"posts": posts.map(|it| (word(&it["id"]), it.clone())).collect::<Value>()})
}

fn kind(channel: &str) -> &'static str {
    if channel.starts_with("direct") { "D" } else { "O" }
}

/// Gives it its id and time, and returns its event.
fn stamp(workspace: &mut Workspace, post: &mut Value) -> Value {
    let number = workspace.next_id();
    (post["id"], post["create_at"]) =
        (json!(format!("post{number}")), json!(EPOCH + 1000 * number));
    post["root_id"] = json!(word(&post["root_id"]));
    json!({"event": "posted", "data": {"channel_type": kind(word(&post["channel_id"])), "post": post.to_string()}})
}

fn actions(post: &Value) -> &[Value] {
    list(&post["props"]["attachments"][0]["actions"])
}

fn check(post: &Value) -> Result<(), &'static str> {
    require(word(&post["message"]).chars().count() <= 16_383, "the message is too long")?;
    let is_valid = |it: &Value| {
        word(&it["id"]).chars().all(|it| it.is_ascii_alphanumeric())
            && actions(post).iter().filter(|other| other["id"] == it["id"]).count() == 1
            && word(&it["integration"]["url"]).starts_with(PUBLIC_URL)
    };
    require(actions(post).iter().all(is_valid), "bad action")
}

impl Mattermost {
    fn name_of(&self, who: Who) -> String {
        format!("{who:?}").to_lowercase() + "_m"
    }

    fn create(&self, workspace: &mut Workspace, mut post: Value) -> Result<Value, &'static str> {
        check(&post)?;
        let is_root = |it: &Value| {
            it["id"] == post["root_id"]
                && it["root_id"] == ""
                && it["channel_id"] == post["channel_id"]
        };
        require(
            post["root_id"].is_null() || everything(workspace).any(is_root),
            "Invalid RootId parameter",
        )?;
        let is_twin = |it: &&Value| {
            it["pending_post_id"].is_string() && it["pending_post_id"] == post["pending_post_id"]
        };
        if let Some(twin) = workspace.messages.iter().find(is_twin) {
            return Ok(twin.clone());
        }
        post["user_id"] = json!("bot");
        post["file"] = json!(word(&post["file_ids"][0]).parse::<usize>().ok());
        let event = stamp(workspace, &mut post);
        workspace.stream.push(event);
        workspace.messages.push(post.clone());
        Ok(post)
    }
}

impl Protocol for Mattermost {
    fn name(&self) -> &'static str {
        "mattermost"
    }

    fn settings(&self, url: &str) -> String {
        let callback = self.has_callback.then(|| {
            format!("\ncallback_url = '{PUBLIC_URL}'\ncommand_tokens = ['{COMMAND_TOKEN}']")
        });
        format!("bot_token = '{TOKEN}'\napi_base = '{url}'{}", callback.unwrap_or_default())
    }

    fn user(&self, who: Who) -> String {
        format!("user{:022}", who as u8)
    }

    fn channel(&self, room: Room) -> String {
        match room {
            Room::Direct(who) => format!("direct{}", self.user(who)),
            room => format!("{room:?}").to_lowercase(),
        }
    }

    fn hold(&self, shared: &Mutex<Workspace>, call: &Call, stream: &mut TcpStream) -> bool {
        if call.route() != ["GET", "api", "v4", "websocket"]
            || call.header("authorization") != format!("Bearer {TOKEN}")
        {
            return false;
        }
        let mut next = shared.lock().unwrap().stream.len();
        websocket(shared, call, stream, json!({"event": "hello"}), |workspace, _| {
            let frames = workspace.stream[next..].to_vec();
            next = workspace.stream.len();
            Outgoing { frames, close: None }
        });
        true
    }

    fn posts_in(&self, call: &Call) -> Option<String> {
        (call.route() == ["POST", "api", "v4", "posts"])
            .then(|| word(&call.body["channel_id"]).to_owned())
    }

    fn rate_limit(&self) -> Reply {
        Reply::text(429, "limit exceeded").with("x-ratelimit-reset: 1\r\n")
    }

    fn forbidden(&self) -> Reply {
        Reply::json(
            403,
            json!({"message": "You do not have the appropriate permissions.", "status_code": 403}),
        )
    }

    fn answer(&self, workspace: &mut Workspace, call: &Call) -> Result<Reply, &'static str> {
        if call.header("authorization") != format!("Bearer {TOKEN}") {
            return Ok(Reply::json(401, json!({"message": "Invalid or expired session"})));
        }
        let (route, body) = (call.route(), &call.body);
        require(route[1..3] == ["api", "v4"], "not found")?;
        Ok(Reply::from(match (route[0], &route[3..]) {
            (_, ["channels", id, ..]) if workspace.closed.contains(&id.to_string()) => {
                return Ok(self.forbidden());
            }
            ("GET", ["users", "me"]) => json!({"id": "bot", "username": "layby", "is_bot": true}),
            ("GET", ["users", id]) => {
                let who =
                    PEOPLE.into_iter().find(|who| self.user(*who) == *id).ok_or("no such user")?;
                json!({"id": id, "username": self.name_of(who), "is_bot": who == Who::Robot})
            }
            // The service asks this once its socket is open.
            ("GET", ["users", "me", "channels"]) => {
                workspace.is_connected = true;
                let rooms = [Room::Team, Room::Second, Room::Unlisted]
                    .into_iter()
                    .chain(PEOPLE.map(Room::Direct));
                let describe = |id: String| {
                    let times = everything(workspace)
                        .filter(|it| it["channel_id"] == id)
                        .map(|it| it["create_at"].as_u64());
                    json!({"id": id, "type": kind(&id), "last_post_at": times.max().flatten().unwrap_or(0)})
                };
                rooms.map(|room| describe(self.channel(room))).collect()
            }
            ("GET", ["channels", _, "members", "me"]) => json!({"user_id": "bot"}),
            ("GET", ["channels", id, "posts"]) => {
                let since = word(&call.query["since"]).parse().ok();
                page(
                    everything(workspace)
                        .filter(|it| it["channel_id"] == *id && it["create_at"].as_u64() > since),
                )
            }
            ("GET", ["posts", root, "thread"]) => {
                page(everything(workspace).filter(|it| it["id"] == *root || it["root_id"] == *root))
            }
            ("GET", ["files", number]) => {
                return Ok(Reply::text(200, &workspace.files[number.parse::<usize>().unwrap()].1));
            }
            ("POST", ["channels", "direct"]) if body[0] == "bot" => {
                json!({"id": format!("direct{}", word(&body[1]))})
            }
            ("POST", ["users", "me", "typing"]) => {
                workspace.typing.push(word(&body["channel_id"]).to_owned());
                json!({"status": "OK"})
            }
            ("POST", ["files"]) if body["channel_id"].is_string() => {
                let number = workspace.keep_file(
                    word(&body["files"]["name"]),
                    word(&body["files"]["text"]).as_bytes(),
                );
                json!({"file_infos": [{"id": number.to_string()}]})
            }
            ("POST", ["posts"]) => {
                return Ok(Reply::json(201, self.create(workspace, body.clone())?));
            }
            ("PUT", ["posts", id, "patch"]) => {
                check(body)?;
                let post = workspace
                    .messages
                    .iter_mut()
                    .find(|it| it["id"] == *id)
                    .ok_or("no such post")?;
                for field in ["message", "props"].into_iter().filter(|it| body.get(it).is_some()) {
                    post[field] = body[field].clone();
                }
                post.clone()
            }
            _ => return Err("not found"),
        }))
    }

    fn read(&self, workspace: &Workspace, post: &Value) -> Post {
        let [message, attachment] = [&post["message"], &post["props"]["attachments"][0]["text"]]
            .map(|it| of_markdown(word(it)));
        let id_of = |name: String| {
            PEOPLE
                .into_iter()
                .find(|who| self.name_of(*who) == name)
                .map_or(name, |who| self.user(who))
        };
        Post {
            id: word(&post["id"]).into(),
            place: Place {
                channel: word(&post["channel_id"]).into(),
                thread: word(&post["root_id"]).into(),
            },
            text: format!("{}\n{}", message.0, attachment.0).trim_end().to_owned(),
            buttons: actions(post)
                .iter()
                .map(|it| (word(&it["name"]).to_owned(), it.clone()))
                .collect(),
            notified: bare_mentions(&format!("{} {}", message.1, attachment.1))
                .into_iter()
                .map(id_of)
                .collect(),
            file: workspace.file(&post["file"]),
            raw: post.clone(),
        }
    }

    fn say(&self, workspace: &mut Workspace, speech: &Speech) -> (String, Vec<Event>) {
        let Place { channel, thread } = &speech.place;
        let text = if speech.mentions_bot {
            format!("@layby {}", speech.text)
        } else {
            speech.text.clone()
        };
        let mut post = json!({"user_id": self.user(speech.who), "channel_id": channel, "root_id": thread, "message": text, "type": ""});
        if let Some((name, bytes)) = &speech.file {
            let id = workspace.keep_file(name, bytes).to_string();
            post["metadata"] = json!({"files": [{"id": id, "name": name, "size": bytes.len()}]});
        }
        let event = stamp(workspace, &mut post);
        let begins = thread.is_empty() && kind(channel) != "D";
        let thread = word(&post[if begins { "id" } else { "root_id" }]).to_owned();
        workspace.heard.push(post);
        (thread, vec![Event::Streamed(event)])
    }

    fn click(&self, workspace: &mut Workspace, who: Who, post: &Post, label: &str) -> Event {
        if !self.has_callback {
            let text = match label {
                "Approve" => "approve ID".to_owned(),
                "Always" => "approve ID always".to_owned(),
                "Deny" => "deny ID".to_owned(),
                option => format!("answer ID {}", option.split_once('.').unwrap().0),
            };
            let text = text.replace("ID", &post.request());
            let speech =
                Speech { who, place: post.place.clone(), text, mentions_bot: true, file: None };
            return self.say(workspace, &speech).1.remove(0);
        }
        let integration = &post.button(label)["integration"];
        let path = word(&integration["url"]).strip_prefix(PUBLIC_URL).unwrap().to_owned();
        let body = json!({"user_id": self.user(who), "channel_id": post.place.channel, "post_id": post.id, "context": integration["context"]});
        Event::Request(Box::new(move |api| api.http.post(format!("{}{path}", api.url)).json(&body)))
    }

    fn shown_inline(&self, reply: &Value) -> Value {
        json!(reply["ephemeral_text"].as_str().map(|it| of_markdown(it).0))
    }
}
