//! Our own binary, run again, stands between the service and each command.
//!
//! The service holds the other end of its standard input, and sends the plan as one line, so
//! that no lent secret is in our arguments or environment. That pipe closes when the run is
//! cancelled, and also when the service dies in whatever way. The supervisor then kills
//! every descendant, as it does when the command exits.
//!
//! It stays outside the sandbox, out of the command's reach. A second stage enters the sandbox
//! and becomes the shell. A confined thread would not do: the command could trace it, and
//! through it write to all our memory.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::sandbox::{self, Plan};
use crate::domain::limits;

// The first arguments by which the binary knows its part.
pub(super) const SUPERVISE: &str = "__supervise";
const CONFINE: &str = "__confine";
pub(super) const TRY_SANDBOX: &str = "__try-sandbox";
pub(super) const READ_HTML: &str = "__read-html";

const CANNOT_RUN: u8 = 126;

pub(super) fn ourselves(part: &str) -> io::Result<Command> {
    // This path still works after an upgrade has replaced the binary's file.
    let binary =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(binary);
    command.arg(part).env_clear();
    Ok(command)
}

/// The exit code, or `None` if the argument names no part.
pub fn play(first_argument: &OsStr) -> Option<u8> {
    let code = match first_argument.to_str()? {
        SUPERVISE => read_plan().and_then(|(plan, line)| {
            let census = plan.definitions.lock();
            let code = plan.scratch.create().and_then(|()| supervise(&line));
            tell_of_refused(&plan.definitions.set_aside_changes(&census));
            plan.scratch.remove();
            code
        }),
        CONFINE => read_plan().and_then(|(plan, _)| Err(sandbox::become_program(&plan))),
        TRY_SANDBOX => sandbox::try_here().map(|()| 0),
        READ_HTML => super::web::convert_here().map(|()| 0),
        _ => return None,
    };
    Some(code.unwrap_or_else(|error| {
        let _ = writeln!(io::stdout(), "the command was not run: {error}");
        CANNOT_RUN
    }))
}

fn tell_of_refused(files: &[PathBuf]) {
    let files: Vec<_> =
        files.iter().take(limits::FILES_LISTED).map(|it| it.to_string_lossy()).collect();
    if !files.is_empty() {
        let note =
            format!(include_str!("descriptions/definition_refused.md"), files = files.join(", "));
        let _ = write!(io::stdout(), "\n{note}");
    }
}

fn read_plan() -> io::Result<(Plan, String)> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok((serde_json::from_str(&line)?, line))
}

fn supervise(plan: &str) -> io::Result<u8> {
    // Leaves the terminal, so that Ctrl-C spares us and the command cannot type into a prompt.
    process::setsid()?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;

    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let mut shell = ourselves(CONFINE)?.stdin(Stdio::piped()).process_group(0).spawn()?;
    shell.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(plan.as_bytes())?;
    let shell = Pid::from_child(&shell);

    let (events, event) = mpsc::channel();
    let (lifeline, signalled) = (events.clone(), events.clone());
    thread::spawn(move || signalled.send(signals.forever().next().and(None)));
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        lifeline.send(None)
    });
    thread::spawn(move || events.send(Some(exit_code(shell))));

    let exited = event.recv().ok().flatten();
    let _ = process::kill_process_group(shell, Signal::KILL);
    let code = exited.or_else(|| {
        let _ = process::kill_process(shell, Signal::KILL);
        event.iter().flatten().next()
    });
    kill_orphans();
    Ok(code.unwrap_or(CANNOT_RUN))
}

/// Reaps whatever ends until the shell does.
fn exit_code(shell: Pid) -> u8 {
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == shell => {
                let code =
                    status.exit_status().or_else(|| Some(128 + status.terminating_signal()?));
                return code.and_then(|code| code.try_into().ok()).unwrap_or(CANNOT_RUN);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return CANNOT_RUN,
        }
    }
}

/// A process that left the group becomes our child once its parent is dead, and its own children after it.
fn kill_orphans() {
    while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        let killed = kill_all_whose(PARENT, std::process::id());
        // One that we may not signal, such as a child of sudo, must not keep the run waiting.
        if killed == 0 {
            return;
        }
        let _ = process::wait(WaitOptions::empty());
    }
}

/// For a supervisor that was itself killed: ends what is left of its session.
pub fn sweep_after(supervisor: u32) {
    kill_all_whose(SESSION, supervisor);
}

/// Positions in the line "pid (name) state parent group session ...", from behind the name, which can hold anything.
const PARENT: usize = 1;
const SESSION: usize = 3;

/// Returns how many it killed.
fn kill_all_whose(field: usize, value: u32) -> usize {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let matching = processes.filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        (stat.rsplit_once(')')?.1.split_whitespace().nth(field)?.parse() == Ok(value))
            .then_some(pid)
    });
    matching.filter(|pid| process::kill_process(*pid, Signal::KILL).is_ok()).count()
}
