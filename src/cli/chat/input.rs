use std::io::{BufRead, stdin};

use rustix::termios;
use tokio::sync::mpsc;

use crate::domain::{AskUser, Choice, Slash};
use crate::http::view::{AnswerBody, ApprovalView};

pub const DECLINE: &str = "/decline";

/// The lines of standard input that are not blank.
pub fn lines() -> mpsc::Receiver<String> {
    let (lines, receiver) = mpsc::channel(1);
    // A thread of its own, because a read of standard input cannot be cancelled.
    std::thread::spawn(move || {
        for line in stdin().lock().split(b'\n').map_while(Result::ok) {
            let line =
                String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned();
            if !line.is_empty() && lines.blocking_send(line).is_err() {
                return;
            }
        }
    });
    receiver
}

/// Or a key from before a prompt would be the start of its answer.
pub fn drop_typed_ahead() {
    // In the background the terminal is someone else's, and a flush would stop this process.
    if termios::tcgetpgrp(stdin()).is_ok_and(|group| group == rustix::process::getpgrp()) {
        let _ = termios::tcflush(stdin(), termios::QueueSelector::IFlush);
    }
}

/// At a question, any line but a command is the answer.
pub fn answer_to(request: &ApprovalView, line: &str) -> Option<AnswerBody> {
    match request.question {
        None => as_answer(line),
        Some(_) if line.eq_ignore_ascii_case(DECLINE) => Some(Choice::Deny.into()),
        Some(_) if Slash::parse(line).is_some() => None,
        Some(_) => Some(AnswerBody::words(AskUser::meant(&request.options, line))),
    }
}

/// Whether a line is a command that answers whichever question is open.
pub fn answers_unnamed_request(line: &str) -> bool {
    line.eq_ignore_ascii_case(DECLINE)
        || matches!(Slash::parse(line), Some(Slash::Answer { question: None, .. }))
}

/// Whether a line means nothing until there is a prompt.
pub fn needs_prompt(line: &str) -> bool {
    as_answer(line).is_some()
        || line.eq_ignore_ascii_case(DECLINE)
        || matches!(Slash::parse(line), Some(Slash::Answer { .. }))
}

/// Only a bare yes approves, so "yes, but first..." is a message.
pub fn as_answer(line: &str) -> Option<AnswerBody> {
    let (word, note) = line
        .split_once(char::is_whitespace)
        .map_or((line, None), |(word, note)| (word, Some(note.trim().to_owned())));
    let rest = note.as_deref().map(str::to_ascii_lowercase);
    match (word.to_ascii_lowercase().as_str(), rest.as_deref()) {
        ("y" | "yes" | "approve" | "once", None) => Some(Choice::Once.into()),
        ("y" | "yes" | "approve", Some("all")) => {
            Some(AnswerBody { all: true, ..Choice::Once.into() })
        }
        ("s" | "session", None) => Some(Choice::Session.into()),
        ("a" | "always", scope) => {
            let scope = scope.map(str::parse).transpose().ok()?;
            Some(AnswerBody { scope, ..Choice::Always.into() })
        }
        ("no", None) => Some(Choice::Deny.into()),
        ("n" | "deny", Some("all")) => Some(AnswerBody { all: true, ..Choice::Deny.into() }),
        ("n" | "deny", _) => Some(AnswerBody { note, ..Choice::Deny.into() }),
        _ => None,
    }
}
