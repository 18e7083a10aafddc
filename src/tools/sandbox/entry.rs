//! Entering the sandbox. There is no way back, so this runs only in a process of its own, with one thread.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Plan, Reach, Status, Wiring};
use crate::config::Resources;

/// Returns only if the command cannot be run.
pub fn become_program(plan: &Plan) -> io::Error {
    let Err(error) = enter_and_run(plan);
    error
}

fn enter_and_run(plan: &Plan) -> io::Result<Infallible> {
    std::env::set_current_dir(&plan.directory)
        .map_err(|error| io::Error::other(format!("{}: {error}", plan.directory.display())))?;
    let (name, arguments) = plan.program.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut program = Command::new(name);
    let (printed, socket) = (
        || io::stdout().as_fd().try_clone_to_owned(),
        || io::stderr().as_fd().try_clone_to_owned(),
    );
    program.args(arguments).envs(&plan.environment).stderr(printed()?);
    match plan.wiring {
        Wiring::Command => program.stdin(File::open("/dev/null")?),
        Wiring::Script => program.stdin(socket()?),
        Wiring::Server => program.stdin(socket()?).stdout(socket()?),
    };

    let entered = plan.reach.as_ref().map(|reach| enter(reach, Some(&plan.scratch.folder)));
    let status = entered.transpose()?.unwrap_or_default();
    if plan.required
        && let Some(shortfall) = status.shortfall()
    {
        return Err(io::Error::other(format!("a sandbox is required, but {shortfall}")));
    }
    limit(plan.resources)?;
    let (report, error) = (printed()?, program.exec());
    // The streams may have been rewired by now.
    rustix::stdio::dup2_stdout(report)?;
    Err(io::Error::other(format!("{name}: {error}")))
}

/// Enters a sandbox that allows nothing, sees whether it holds, and prints the [`Status`].
pub fn try_here() -> io::Result<()> {
    let mounts = super::definitions::enter_namespace().is_ok();
    let mut status = Status { mounts, ..enter(&Reach::default(), None)? };
    if std::fs::read_dir("/").is_ok() {
        status.landlock = 0;
    }
    status.seccomp &=
        rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)
            .is_err();
    Ok(serde_json::to_writer(io::stdout(), &status)?)
}

#[cfg(target_os = "linux")]
fn enter(reach: &Reach, scratch: Option<&Path>) -> io::Result<Status> {
    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

    // With this, not even root gets its capabilities back by running a program.
    set_no_new_privs(true)?;
    let mut status =
        Status { landlock: super::landlock::restrict(reach, scratch)?, ..Status::default() };
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    status.seccomp = super::seccomp::restrict(reach, status.tells_sockets_apart())?;
    Ok(status)
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &Reach, _: Option<&Path>) -> io::Result<Status> {
    Ok(Status::default())
}

/// Sets the hard limits too, so that a command cannot raise them.
fn limit(resources: Resources) -> io::Result<()> {
    for (resource, most) in [
        (Resource::Core, Some(0)),
        (Resource::Fsize, resources.file_bytes),
        // Not the address space, of which node and the JVM reserve far more than they use.
        (Resource::Data, resources.memory_bytes),
        (Resource::Nofile, resources.open_files),
        (Resource::Nproc, resources.processes),
        (Resource::Cpu, resources.cpu_seconds),
    ] {
        let Some(most) = most else { continue };
        let Rlimit { current, maximum } = getrlimit(resource);
        let lowered = |limit: Option<u64>| Some(limit.map_or(most, |limit| limit.min(most)));
        setrlimit(resource, Rlimit { current: lowered(current), maximum: lowered(maximum) })?;
    }
    Ok(())
}
