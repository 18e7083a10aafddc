//! Our own binary, run again, stands between the service and each command.
//!
//! The service holds the other end of its standard input. That pipe closes when the run is
//! cancelled, and also when the service dies in whatever way. The supervisor then kills
//! every descendant, as it does when the command exits.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

/// The first argument by which the binary knows that it is a supervisor.
pub const ARGUMENT: &str = "__supervise";
const CANNOT_RUN: u8 = 126;

pub fn command(line: &str) -> io::Result<Command> {
    // This path still works after an upgrade has replaced the binary's file.
    let ourselves =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(ourselves);
    command.arg(ARGUMENT).arg(line);
    Ok(command)
}

pub fn main(line: &std::ffi::OsStr) -> ExitCode {
    ExitCode::from(supervise(line).unwrap_or_else(|error| {
        println!("the shell could not be started: {error}");
        CANNOT_RUN
    }))
}

fn supervise(line: &std::ffi::OsStr) -> io::Result<u8> {
    // Leaves the terminal, so that Ctrl-C spares us and the command cannot type into a prompt.
    process::setsid()?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;

    let shell = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" })
        .args(["-c", "--"])
        .arg(line)
        .stdin(Stdio::null())
        .stderr(io::stdout().as_fd().try_clone_to_owned()?)
        .process_group(0)
        .spawn()?;
    let shell = Pid::from_child(&shell);

    let (events, event) = mpsc::channel();
    let lifeline = events.clone();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        lifeline.send(None)
    });
    thread::spawn(move || events.send(Some(exit_code(shell))));

    let exited = event.recv().ok().flatten();
    let _ = process::kill_process_group(shell, Signal::KILL);
    let code = exited.or_else(|| {
        let _ = process::kill_process(shell, Signal::KILL);
        event.recv().ok().flatten()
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
        let killed =
            children().filter(|child| process::kill_process(*child, Signal::KILL).is_ok()).count();
        // One that we may not signal, such as a child of sudo, must not keep the run waiting.
        if killed == 0 {
            return;
        }
        let _ = process::wait(WaitOptions::empty());
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let ourselves = std::process::id().to_string();
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The line is "pid (name) state parent ...", and a name can hold anything.
        let stat = String::from_utf8_lossy(&stat);
        (stat.rsplit_once(')')?.1.split_whitespace().nth(1)? == ourselves).then_some(pid)
    })
}
