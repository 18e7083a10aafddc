//! Probes of the sandbox, and the supervisor driven with no service.

use std::fs;
use std::io::{Read, Write};
use std::process::Stdio;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

pub const LANDLOCK: i64 = libc::SYS_landlock_create_ruleset;
pub const SECCOMP: i64 = libc::SYS_seccomp;

/// Whatever `start` starts finds that the kernel lacks this system call.
pub fn without<T: Send>(call: i64, start: impl FnOnce() -> T + Send) -> T {
    let filter = SeccompFilter::new(
        [(call, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS.cast_unsigned()),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let filtered = || {
        seccompiler::apply_filter(&filter).unwrap();
        start()
    };
    std::thread::scope(|threads| threads.spawn(filtered).join().unwrap())
}

/// A script that tries each line, and prints those that succeed.
pub fn probe(attempts: &[impl AsRef<str>]) -> String {
    let attempt = |line: &str| {
        format!("({line}) >/dev/null 2>&1 && echo '{}'\n", line.replace('\'', r"'\''"))
    };
    attempts.iter().map(|line| attempt(line.as_ref())).collect::<String>() + "echo tried\n"
}

/// Checks what a [`probe`] printed.
#[track_caller]
pub fn assert_only_these_succeed(printed: &str, attempts: &[impl AsRef<str>]) {
    let expected: Vec<_> = attempts.iter().map(AsRef::as_ref).chain(["tried"]).collect();
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}

pub fn python(code: &str) -> String {
    format!("/usr/bin/python3 -Ic \"import os, resource; from socket import *; {code}\"")
}

pub fn connect_to(socket: impl AsRef<std::path::Path>) -> String {
    python(&format!("socket(AF_UNIX).connect('{}')", socket.as_ref().display()))
}

/// What the service would send for a command that may write to the workspace and nothing more.
pub fn plan(home: &Home, command: &str) -> Value {
    fs::create_dir_all(home.path("workspace")).unwrap();
    let system = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/proc"];
    json!({
        "program": ["/bin/bash", "-c", "--", command],
        "wiring": "Command",
        "directory": home.path("workspace"),
        "environment": {"PATH": "/usr/bin:/bin", "TMPDIR": home.path("scratch/call")},
        "scratch": {"folder": home.path("scratch/call"), "links": {}},
        "reach": {"read": system, "write": [home.path("workspace")]},
        "resources": {},
        "required": false,
    })
}

pub fn start_supervisor(home: &Home, wrapper: &[&str], plan: &Value) -> Process {
    let mut command = home.command_under(wrapper, &["__supervise"]);
    let mut process =
        Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    writeln!(process.0.stdin.as_mut().unwrap(), "{plan}").unwrap();
    process
}

/// Returns what the command printed.
pub fn supervise(home: &Home, wrapper: &[&str], plan: &Value) -> String {
    let (mut process, mut printed) = (start_supervisor(home, wrapper, plan), String::new());
    process.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    process.exit();
    printed
}
