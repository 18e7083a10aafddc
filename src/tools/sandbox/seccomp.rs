//! The network, and what else Landlock does not see.

use std::collections::BTreeMap;
use std::io;

use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

use super::Reach;

// Newer than some targets of the libc crate, and numbered alike on all.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
/// On x86-64, a kernel may offer each call a second time, with this bit set.
const X32: c_long = 0x4000_0000;
const SOCKET_TYPE: u64 = 0xf;

/// Each with the position of its mode.
const CHMOD: &[(c_long, u8)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
];
const CHOWN_AND_UTIME: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
];
/// io_uring would open sockets past this filter, and the user's keyrings hold credentials.
const ABSENT: [c_long; 8] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
];
/// Ways to another process that need no file.
const SHARED: [c_long; 15] = [
    libc::SYS_socket,
    libc::SYS_connect,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_setpriority,
    libc::SYS_sched_setaffinity,
];
/// Access control lists are attributes too.
const SET_ATTRIBUTES: [c_long; 9] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
    FILE_SETATTR,
];

/// A call is refused if any of its rules matches, or if it has none.
type Refusals = BTreeMap<c_long, Vec<SeccompRule>>;

/// False if this system has no seccomp.
pub fn restrict(reach: &Reach, landlock_has_sockets: bool) -> io::Result<bool> {
    let Ok(architecture) = TargetArch::try_from(std::env::consts::ARCH) else {
        return Ok(false);
    };
    let always = |calls: &[c_long]| calls.iter().map(|call| (*call, Vec::new())).collect();
    // Programs take the first two answers as a feature that is missing, and carry on.
    for (refusals, errno) in [
        (always(&ABSENT), libc::ENOSYS),
        (always(&SET_ATTRIBUTES), libc::EOPNOTSUPP),
        (denied(reach, landlock_has_sockets).map_err(io::Error::other)?, libc::EACCES),
    ] {
        let program = compile(refusals, errno, architecture).map_err(io::Error::other)?;
        match seccompiler::apply_filter(&program) {
            Ok(()) => {}
            // A lack of memory is no reason to run without the filter.
            Err(seccompiler::Error::Seccomp(error))
                if error.kind() != io::ErrorKind::OutOfMemory =>
            {
                return Ok(false);
            }
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Ok(true)
}

fn compile(
    mut refusals: Refusals,
    errno: c_int,
    architecture: TargetArch,
) -> Result<BpfProgram, BackendError> {
    if cfg!(target_arch = "x86_64") {
        refusals.extend(refusals.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refuse = SeccompAction::Errno(errno.cast_unsigned());
    SeccompFilter::new(refusals, SeccompAction::Allow, refuse, architecture)?.try_into()
}

fn denied(reach: &Reach, landlock_has_sockets: bool) -> Result<Refusals, BackendError> {
    let mut refusals = sockets(reach, landlock_has_sockets)?;
    if reach.is_sealed {
        refusals.extend(SHARED.map(|call| (call, Vec::new())));
    }
    // Lowering the service's limits would stop it as surely as a signal.
    let sets_anothers_limit = vec![argument(0, Ne, 0)?, pointer_is_given(2)?];
    refusals.insert(libc::SYS_prlimit64, vec![SeccompRule::new(sets_anothers_limit)?]);

    // Landlock lets the owner of any file change its mode, group and times, and a filter cannot
    // see which file is meant.
    if reach.write.is_empty() {
        let calls = CHMOD.iter().map(|(call, _)| call).chain(CHOWN_AND_UTIME);
        refusals.extend(calls.map(|call| (*call, Vec::new())));
        // `touch` sets the time to now on a file that it has opened, which harms nothing.
        let by_path_or_to_any_time = [1, 2].map(|at| SeccompRule::new(vec![pointer_is_given(at)?]));
        refusals.insert(
            libc::SYS_utimensat,
            by_path_or_to_any_time.into_iter().collect::<Result<_, _>>()?,
        );
    } else {
        for (call, mode) in CHMOD {
            let set_user_id =
                argument(*mode, MaskedEq(libc::S_ISUID.into()), libc::S_ISUID.cast_signed())?;
            refusals.insert(*call, vec![SeccompRule::new(vec![set_user_id])?]);
        }
    }
    Ok(refusals)
}

fn sockets(reach: &Reach, landlock_has_sockets: bool) -> Result<Refusals, BackendError> {
    let has_unix = !reach.is_sealed && (landlock_has_sockets || !reach.sockets.is_empty());
    let families = [
        (libc::AF_UNIX, has_unix),
        (libc::AF_INET, reach.network),
        (libc::AF_INET6, reach.network),
        (libc::AF_NETLINK, true),
    ];
    let open = families.iter().filter(|(_, is_open)| *is_open);
    let another_family =
        open.map(|(family, _)| argument(0, Ne, *family)).collect::<Result<_, _>>()?;
    // This one protocol lists the machine's own addresses, which the C library asks for.
    let other_netlink =
        vec![argument(0, Eq, libc::AF_NETLINK)?, argument(2, Ne, libc::NETLINK_ROUTE)?];
    let single = vec![SeccompRule::new(another_family)?, SeccompRule::new(other_netlink)?];

    let mut pair = vec![SeccompRule::new(vec![argument(0, Ne, libc::AF_UNIX)?])?];
    // One of a pair of datagram sockets can still send to any address.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW].into_iter().filter(|_| !has_unix) {
        pair.push(SeccompRule::new(vec![argument(1, MaskedEq(SOCKET_TYPE), kind)?])?);
    }
    Ok([(libc::SYS_socket, single), (libc::SYS_socketpair, pair)].into())
}

/// Compares only the low half of the register, which is all that the kernel reads of an `int`.
fn argument(at: u8, is: SeccompCmpOp, value: c_int) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(at, SeccompCmpArgLen::Dword, is, value.cast_unsigned().into())
}

fn pointer_is_given(at: u8) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(at, SeccompCmpArgLen::Qword, Ne, 0)
}
