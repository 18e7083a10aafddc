//! A bare HTTP/1.1 client with kept connections, since it shares the cores with the service.

use std::cell::RefCell;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// It takes any of its nodes for each request, as the plainest load balancer would.
pub struct Client(Vec<Node>);

struct Node {
    address: String,
    token: String,
    idle: RefCell<Vec<TcpStream>>,
}

impl Client {
    pub fn of(service: &Service) -> Self {
        Self::of_any(std::slice::from_ref(service))
    }

    pub fn of_any(services: &[Service]) -> Self {
        let node = |service: &Service| {
            let address = service.url.trim_start_matches("http://").to_owned();
            Node { address, token: service.token.clone(), idle: RefCell::default() }
        };
        Self(services.iter().map(node).collect())
    }

    /// A POST if it has a body.
    pub async fn call(&self, path: &str, body: Option<Value>) -> Value {
        let Node { address, token, idle } = fastrand::choice(&self.0).unwrap();
        let method = if body.is_some() { "POST" } else { "GET" };
        let body = body.map(|body| serde_json::to_string(&body).unwrap()).unwrap_or_default();
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        loop {
            let kept = idle.borrow_mut().pop();
            let (is_kept, mut stream) = match kept {
                Some(stream) => (true, stream),
                None => (false, TcpStream::connect(address).await.unwrap()),
            };
            // The service closes a connection that has been idle.
            match exchange(&mut stream, &request).await {
                Some(reply) => {
                    idle.borrow_mut().push(stream);
                    return reply;
                }
                None => assert!(is_kept, "the service hung up"),
            }
        }
    }
}

async fn exchange(stream: &mut TcpStream, request: &str) -> Option<Value> {
    stream.write_all(request.as_bytes()).await.ok()?;
    let mut bytes = Vec::with_capacity(4096);
    loop {
        stream.read_buf(&mut bytes).await.ok().filter(|read| *read > 0)?;
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = reply.parse(&bytes).unwrap() else { continue };
        let length = reply.headers.iter().find(|it| it.name == "content-length").unwrap();
        if bytes.len() - start >= str::from_utf8(length.value).unwrap().parse().unwrap() {
            assert!(reply.code.unwrap() < 300, "{}", String::from_utf8_lossy(&bytes));
            return Some(serde_json::from_slice(&bytes[start..]).unwrap());
        }
    }
}
