//! Requests, replies and lasting connections, as the fakes need them.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Error, Message, WebSocket, handshake};

use super::{Request, Workspace};

const TICK: Duration = Duration::from_millis(10);

pub struct Call {
    pub method: String,
    /// Its segments, decoded.
    pub path: Vec<String>,
    pub query: Value,
    /// Its JSON, or its form's fields with `{name, text}` for a file.
    pub body: Value,
    pub bytes: Vec<u8>,
    headers: HashMap<String, String>,
}

impl Call {
    pub fn new(Request { method, path, headers, body: bytes }: Request) -> Self {
        let (path, query) = path.split_once('?').unwrap_or((&path, ""));
        let decoded = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let kind = headers.get("content-type").map_or("", String::as_str);
        let body = match kind.strip_prefix("multipart/form-data; boundary=") {
            Some(boundary) => form(&String::from_utf8_lossy(&bytes), boundary),
            None if kind.starts_with("application/json") => serde_json::from_slice(&bytes).unwrap(),
            None => Value::Null,
        };
        let query: Vec<(String, String)> = serde_urlencoded::from_str(query).unwrap();
        let path = path.split('/').skip(1).map(decoded).collect();
        Self { method, path, query: query.into_iter().collect(), body, bytes, headers }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Its method and then its segments, to be matched.
    pub fn route(&self) -> Vec<&str> {
        [&self.method].into_iter().chain(&self.path).map(String::as_str).collect()
    }
}

fn form(body: &str, boundary: &str) -> Value {
    let field = |part: &str| {
        let (head, content) = part.strip_suffix("\r\n")?.split_once("\r\n\r\n")?;
        let quoted = |key| Some(head.split_once(key)?.1.split_once('"')?.0.to_owned());
        let file = quoted("filename=\"").map(|name| json!({"name": name, "text": content}));
        Some((quoted(" name=\"")?, file.unwrap_or(json!(content))))
    };
    body.split(&format!("--{boundary}")).filter_map(field).collect()
}

pub struct Reply {
    status: u16,
    headers: &'static str,
    body: Vec<u8>,
}

impl Reply {
    pub fn text(status: u16, body: impl AsRef<[u8]>) -> Self {
        Self { status, headers: "", body: body.as_ref().to_vec() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string())
    }

    pub fn with(self, headers: &'static str) -> Self {
        Self { headers, ..self }
    }

    pub fn send(self, stream: &mut TcpStream) {
        let head =
            format!("HTTP/1.1 {} X\r\nconnection: close\r\n{}\r\n", self.status, self.headers);
        let _ = stream.write_all(&[head.as_bytes(), &self.body].concat());
    }
}

impl From<Value> for Reply {
    fn from(body: Value) -> Self {
        Self::json(200, body)
    }
}

/// What one turn of a WebSocket sends.
#[derive(Default)]
pub struct Outgoing {
    pub frames: Vec<Value>,
    pub close: Option<u16>,
}

/// Calls `turn` with each frame of the client's, and often with none, until either side hangs up.
pub fn websocket(
    shared: &Mutex<Workspace>,
    call: &Call,
    stream: &mut TcpStream,
    hello: Value,
    mut turn: impl FnMut(&mut Workspace, Option<Value>) -> Outgoing,
) {
    shared.lock().unwrap().sockets += 1;
    let line = shared.lock().unwrap().line;
    let accept = handshake::derive_accept_key(call.header("sec-websocket-key").as_bytes());
    let head =
        "HTTP/1.1 101 X\r\nupgrade: websocket\r\nconnection: Upgrade\r\nsec-websocket-accept";
    let _ = write!(stream, "{head}: {accept}\r\n\r\n");
    stream.set_read_timeout(Some(TICK)).unwrap();
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    let mut outgoing = Outgoing { frames: vec![hello], close: None };
    loop {
        for frame in outgoing.frames {
            let _ = socket.send(Message::text(frame.to_string()));
        }
        if let Some(code) = outgoing.close {
            let _ = socket.close(Some(CloseFrame { code: code.into(), reason: "".into() }));
            return;
        }
        let frame = match socket.read() {
            Ok(Message::Text(text)) => Some(serde_json::from_str(&text).unwrap()),
            Ok(_) => None,
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => None,
            Err(_) => return,
        };
        let mut workspace = shared.lock().unwrap();
        if workspace.line != line {
            return;
        }
        outgoing = turn(&mut workspace, frame);
    }
}

/// Replies once `news` has some. It is told when the time is up, and must then reply.
pub fn long_poll(
    shared: &Mutex<Workspace>,
    stream: &mut TcpStream,
    patience: Duration,
    mut news: impl FnMut(&mut Workspace, bool) -> Option<Reply>,
) {
    let (line, began) = (shared.lock().unwrap().line, Instant::now());
    stream.set_read_timeout(Some(TICK)).unwrap();
    loop {
        let mut workspace = shared.lock().unwrap();
        if workspace.line != line {
            return;
        } else if let Some(reply) = news(&mut workspace, began.elapsed() >= patience) {
            return reply.send(stream);
        }
        drop(workspace);
        if !stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return;
        }
    }
}
