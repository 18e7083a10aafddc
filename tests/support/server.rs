//! A bare HTTP server on loopback, so that a fake controls every byte and when it is sent.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

/// Returns its URL. One thread and one request for each connection.
pub fn serve(handle: impl Fn(Request, &mut TcpStream) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let handle = Arc::new(handle);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || read(&stream).map(|request| handle(request, &mut stream)));
        }
    });
    url
}

/// `None` if the client was killed midway.
fn read(stream: &TcpStream) -> Option<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        reader.read_until(b'\n', &mut head).ok().filter(|read| *read > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).unwrap();
    let headers: HashMap<_, _> = parsed
        .headers
        .iter()
        .map(|header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        })
        .collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Request {
        method: parsed.method?.to_owned(),
        path: parsed.path?.to_owned(),
        headers,
        body,
    })
}

/// The body ends when the connection closes.
pub fn respond(stream: &mut TcpStream, status: u16, headers: &str, body: &str) {
    let _ = stream.write_all(
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}").as_bytes(),
    );
}
