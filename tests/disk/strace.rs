//! Runs the service under `strace`, and reads what it recorded.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const TRACED: &str = "trace=openat,write,pwrite64,sendto,writev,ftruncate,fsync,fdatasync,sync_file_range,fadvise64,execve";

pub struct Syscall {
    pub name: String,
    /// Its paths and buffers, in order. A file descriptor counts as its path.
    pub strings: Vec<Vec<u8>>,
    pub last_number: u64,
    pub failed: bool,
    /// The lines of the trace at which it began and returned.
    pub began: usize,
    pub ended: usize,
}

impl Syscall {
    pub fn path(&self) -> String {
        String::from_utf8_lossy(&self.strings[usize::from(self.name == "openat")]).into_owned()
    }

    pub fn is_sync(&self) -> bool {
        ["fsync", "fdatasync"].contains(&self.name.as_str())
    }

    /// The start of what it sent, if that is a 2xx reply.
    pub fn success_reply(&self) -> Option<String> {
        let sent = self.strings.get(1).filter(|sent| sent.starts_with(b"HTTP/1.1 2"))?;
        Some(String::from_utf8_lossy(&sent[..sent.len().min(2000)]).into_owned())
    }
}

/// Gets `kill -9` when it is dropped. Killing `strace` alone would leave it running.
pub struct Traced(pub Service);

impl Traced {
    pub fn start(home: &Home, options: &[&str]) -> Self {
        let trace = home.path("trace");
        let strace = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-qq",
            "-v",
            "-y",
            "-xx",
            "-s",
            "1000000",
            "-e",
            "signal=none",
            "-e",
            TRACED,
            "-o",
            trace.to_str().unwrap(),
        ];
        Self(home.serve_under(&[&strace, options].concat()))
    }

    pub fn finish(self, home: &Home) -> Vec<Syscall> {
        drop(self);
        let (mut calls, mut unfinished) = (Vec::new(), HashMap::new());
        for (number, line) in BufReader::new(File::open(home.path("trace")).unwrap())
            .lines()
            .map(Result::unwrap)
            .enumerate()
        {
            let (thread, text) = line.split_once(' ').unwrap();
            let text = text.trim_start();
            if let Some(start) = text.strip_suffix(" <unfinished ...>") {
                unfinished.insert(thread.to_owned(), (number, start.to_owned()));
            } else if let Some((_, rest)) =
                text.strip_prefix("<... ").and_then(|text| text.split_once(" resumed>"))
            {
                let (began, start) = unfinished.remove(thread).unwrap();
                calls.extend(parse(&(start + rest), began, number));
            } else {
                calls.extend(parse(text, number, number));
            }
        }
        calls.sort_by_key(|call| call.began);
        calls
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        let strace = self.0.process.0.id();
        for child in std::fs::read_to_string(format!("/proc/{strace}/task/{strace}/children"))
            .unwrap_or_default()
            .split_whitespace()
        {
            let _ = kill_process(Pid::from_raw(child.parse().unwrap()).unwrap(), Signal::KILL);
        }
        self.0.process.exit();
    }
}

/// `None` for a call that the kill cut short.
fn parse(text: &str, began: usize, ended: usize) -> Option<Syscall> {
    let (call, result) = text.rsplit_once(" = ").filter(|(_, result)| !result.starts_with('?'))?;
    let (name, arguments) = call.trim_end().strip_suffix(')')?.split_once('(')?;
    let (mut strings, bytes, mut at) = (Vec::new(), arguments.as_bytes(), 0);
    let digit = |byte: u8| if byte <= b'9' { byte - b'0' } else { byte - b'a' + 10 };
    while at < bytes.len() {
        let mut string = Vec::new();
        while at < bytes.len() && bytes[at] == b'\\' {
            string.push(digit(bytes[at + 2]) << 4 | digit(bytes[at + 3]));
            at += 4;
        }
        strings.extend(Some(string).filter(|string| !string.is_empty()));
        at += 1;
    }
    let last_number =
        arguments.rsplit_once(", ").and_then(|(_, last)| last.parse().ok()).unwrap_or(0);
    Some(Syscall {
        name: name.to_owned(),
        strings,
        last_number,
        failed: result.starts_with('-'),
        began,
        ended,
    })
}
