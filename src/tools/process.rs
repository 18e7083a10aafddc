//! Runs a program under the supervisor and in the sandbox.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::spawn_blocking;

use super::sandbox::Plan;
use super::{Reach, supervisor};
use crate::domain::{CallId, limits};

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
    reach: &mut Reach,
    output: &mut Output,
) -> io::Result<End> {
    let (sandbox, call) = (reach.sandbox.clone(), reach.call);
    let (confinement, linked_agents) = (reach.confinement.clone(), reach.linked_agents.clone());
    let planned = spawn_blocking(move || sandbox.plan(call, command, &confinement, &linked_agents));
    let plan = planned.await?.map_err(io::Error::other)?.keeping(reach.agent_folders.clone());
    let mut process = Supervised::start(plan, call, Stdio::null()).await?;
    let end = tokio::select! {
        exit = process.wait(output) => End::Exited(exit?),
        () = tokio::time::sleep(limit) => End::TimedOut(limit),
        _ = reach.stop.wait_for(|stop| *stop) => End::Stopped,
    };
    process.end(output).await.map(|()| end)
}

/// Dropping it ends the program and all its descendants.
pub(super) struct Supervised {
    supervisor: Child,
    pid: Option<u32>,
    lifeline: ChildStdin,
    stdout: Option<ChildStdout>,
    plan: Plan,
}

impl Supervised {
    async fn start(plan: Plan, call: CallId, socket: Stdio) -> io::Result<Self> {
        let line = serde_json::to_string(&plan)? + "\n";
        let mut supervisor = Command::from(supervisor::ourselves(supervisor::SUPERVISE)?)
            // Tells an operator whose supervisor this is.
            .env("LAYBY_CALL_ID", call.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(socket)
            .spawn()?;
        let mut lifeline = supervisor.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        lifeline.write_all(line.as_bytes()).await?;
        Ok(Self {
            pid: supervisor.id(),
            stdout: supervisor.stdout.take(),
            supervisor,
            lifeline,
            plan,
        })
    }

    /// With our end of a socket that has no name, so that nothing else can reach it.
    pub async fn connected(plan: Plan, call: CallId) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((
            Self::start(plan, call, OwnedFd::from(theirs).into()).await?,
            UnixStream::from_std(ours)?,
        ))
    }

    /// Gathers what it prints until it exits. Dropping the future loses nothing.
    pub async fn wait(&mut self, output: &mut Output) -> io::Result<ExitStatus> {
        while let Some(stdout) = &mut self.stdout {
            tokio::select! {
                more = output.read(stdout) => drop(self.stdout.take_if(|_| !more)),
                _ = self.supervisor.wait() => break,
            }
        }
        self.supervisor.wait().await
    }

    pub async fn end(self, output: &mut Output) -> io::Result<()> {
        let Self { mut supervisor, pid, lifeline, stdout, plan } = self;
        drop(lifeline);
        if supervisor.wait().await?.code().is_none() {
            pid.into_iter().for_each(supervisor::sweep_after);
            spawn_blocking(move || plan.scratch.remove()).await?;
        }
        if let Some(mut stdout) = stdout {
            let _ = tokio::time::timeout(LAST_OUTPUT, async {
                while output.read(&mut stdout).await {}
            })
            .await;
        }
        Ok(())
    }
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
