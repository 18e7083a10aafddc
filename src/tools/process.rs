//! Runs one command line under the supervisor and in the sandbox.

use std::collections::VecDeque;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdout, Command};
use tokio::task::spawn_blocking;

use super::{Scope, supervisor};
use crate::domain::limits;

/// How long to read on after the supervisor is gone. It matters only if that was killed.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// The most that is dropped on each side of a cut, so as not to show half a word.
const LONGEST_WORD: usize = 4096;

pub enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    Stopped,
}

pub async fn run(
    command: String,
    limit: Duration,
    scope: &mut Scope,
    output: &mut Output,
) -> io::Result<End> {
    let (sandbox, call) = (scope.sandbox.clone(), scope.call);
    let (confinement, linked_agents) = (scope.confinement.clone(), scope.linked_agents.clone());
    let planned = spawn_blocking(move || sandbox.plan(call, command, &confinement, &linked_agents));
    let plan = planned.await?.map_err(io::Error::other)?.keeping(scope.agent_folders.clone());
    let line = serde_json::to_string(&plan)? + "\n";
    let mut child = Command::from(supervisor::ourselves(supervisor::SUPERVISE)?)
        // Tells an operator whose supervisor this is.
        .env("LAYBY_CALL_ID", call.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let pid = child.id();
    let mut lifeline = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    lifeline.write_all(line.as_bytes()).await?;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut timeout = std::pin::pin!(tokio::time::sleep(limit));
    let mut open = true;
    let end = loop {
        tokio::select! {
            more = output.read(&mut stdout), if open => open = more,
            exit = child.wait() => break End::Exited(exit?),
            () = &mut timeout => break End::TimedOut(limit),
            _ = scope.stop.wait_for(|stop| *stop) => break End::Stopped,
        }
    };
    drop(lifeline);
    if child.wait().await?.code().is_none() {
        pid.into_iter().for_each(supervisor::sweep_after);
        spawn_blocking(move || plan.scratch.remove()).await?;
    }
    let _ =
        tokio::time::timeout(LAST_OUTPUT, async { while output.read(&mut stdout).await {} }).await;
    Ok(end)
}

/// Keeps the start and the end of an output of any length.
#[derive(Default)]
pub struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Output {
    const HALF: usize = limits::SHELL_OUTPUT / 2;
    const PIPE: usize = 64 * 1024;

    pub fn is_empty(&self) -> bool {
        self.head.is_empty()
    }

    /// False at the end of the stream.
    async fn read(&mut self, from: &mut ChildStdout) -> bool {
        let mut bytes = Vec::with_capacity(Self::PIPE);
        let read = from.read_buf(&mut bytes).await.unwrap_or(0);
        let (for_head, for_tail) = bytes.split_at(read.min(Self::HALF - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        let excess = self.tail.len().saturating_sub(Self::HALF);
        self.tail.drain(..excess);
        self.dropped += excess;
        read > 0
    }

    /// A cut falls between words, because redaction cannot tell half a token by its shape.
    pub fn text(&self) -> String {
        let (mut head, mut tail) = (self.head.clone(), self.tail.clone());
        if self.dropped > 0 {
            let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-./=_".contains(byte);
            let before = head.iter().rev().take(LONGEST_WORD).take_while(in_word).count();
            let after = tail.iter().take(LONGEST_WORD).take_while(in_word).count();
            head.truncate(head.len() - before);
            tail.drain(..after);
            head.extend(format!("\n[cut: {} bytes]\n", before + self.dropped + after).bytes());
        }
        head.extend(tail);
        String::from_utf8_lossy(&head).into_owned()
    }
}
