//! A relay to the database that can drop a connection at the moment of a commit.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// The commit never arrives.
    Before,
    /// It is stored, and its reply never arrives.
    After,
    /// It arrives only once the node has gone on without it.
    Delayed,
}

pub struct Wire {
    pub url: String,
    next: Arc<Mutex<Option<Cut>>>,
}

impl Wire {
    pub fn to(database: &Postgres) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), database.port);
        let url = format!("postgres://postgres@{}/postgres", listener.local_addr().unwrap());
        let wire = Self { url, next: Arc::default() };
        let next = wire.next.clone();
        std::thread::spawn(move || {
            for node in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", port)) {
                    let next = next.clone();
                    std::thread::spawn(move || relay(node, server, &next));
                }
            }
        });
        wire
    }

    /// Returns when the next commit of any node has met it.
    pub fn cut(&self, cut: Cut) {
        *self.next.lock().unwrap() = Some(cut);
        until_true("a commit", || self.next.lock().unwrap().is_none());
    }
}

fn relay(mut node: TcpStream, mut server: TcpStream, next: &Mutex<Option<Cut>>) -> Option<()> {
    [&node, &server].into_iter().try_for_each(|it| it.set_nodelay(true)).ok()?;
    let (mut replies, mut back) = (server.try_clone().ok()?, node.try_clone().ok()?);
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut replies, &mut back);
        back.shutdown(Shutdown::Both)
    });
    let (mut is_writer, mut buffer) = (false, vec![0; 1 << 20]);
    while let Ok(length @ 1..) = node.read(&mut buffer) {
        let sent = &buffer[..length];
        is_writer |= String::from_utf8_lossy(sent).contains("from pg_temp.write(");
        // A whole Bind, up to its Sync.
        let is_commit = is_writer && sent.starts_with(b"B") && sent.ends_with(b"S\0\0\0\x04");
        let Some(cut) = next.lock().unwrap().take_if(|_| is_commit) else {
            server.write_all(sent).ok()?;
            continue;
        };
        let _ = node.shutdown(Shutdown::Both);
        if cut == Cut::Delayed {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        if cut != Cut::Before {
            let _ = server.write_all(sent);
        }
        break;
    }
    server.shutdown(Shutdown::Write).ok()
}
