//! What the kernel makes of a plan. Each attempt that fails also succeeds, under a wider plan.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::support::*;

const NOTHING: &[&str] = &[];

#[test]
fn without_the_network_no_socket_reaches_even_loopback() {
    let home = Home::empty();
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let attempts = [
        format!("echo > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()),
        format!("echo > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()),
        python("socket().bind(('127.0.0.1', 0))"),
    ];
    let mut plan = plan(&home, &probe(&attempts));
    assert_only_these_succeed(&supervise(&home, &[], &plan), NOTHING);
    plan["reach"]["network"] = json!(true);
    assert_only_these_succeed(&supervise(&home, &[], &plan), &attempts);
}

#[test]
fn other_ways_to_a_socket_are_closed_even_with_the_network() {
    let home = Home::empty();
    let io_uring =
        "import ctypes as c; assert c.CDLL(None).syscall(425, 1, c.create_string_buffer(120)) > 0";
    let attempts = [
        python("socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)"),
        python("socket(AF_PACKET, SOCK_RAW)"),
        python("socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK)"),
        python(io_uring),
    ];
    let mut plan = plan(&home, &probe(&attempts));
    plan["reach"]["network"] = json!(true);
    assert_only_these_succeed(&supervise(&home, &[], &plan), NOTHING);
    // The first two need capabilities, and many systems turn io_uring off.
    assert_has(&without(SECCOMP, || supervise(&home, &[], &plan)), &[&attempts[2]]);
}

#[test]
fn a_unix_socket_is_closed_unless_it_is_lent() {
    let (home, folder) = (Home::empty(), tempfile::tempdir().unwrap());
    let folder = folder.path().canonicalize().unwrap();
    let (lent, other) = (folder.join("lent"), folder.join("other"));
    let name = format!("layby-test{}", folder.display());
    let _listeners = [
        UnixListener::bind(&lent).unwrap(),
        UnixListener::bind(&other).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    ];
    let attempts = [
        python("a, b = socketpair(); a.send(b'x'); b.recv(1)"),
        connect_to(&lent),
        connect_to(other),
        connect_to(format!("\\x00{name}")),
    ];
    let mut plan = plan(&home, &probe(&attempts));
    // Not even one in a writable root.
    plan["reach"]["write"] = json!([folder]);
    assert_only_these_succeed(&supervise(&home, &[], &plan), &attempts[..1]);

    plan["reach"]["sockets"] = json!([lent]);
    let opens_all = home.run(&["doctor"]).out.contains("opens all Unix sockets");
    assert_only_these_succeed(
        &supervise(&home, &[], &plan),
        &attempts[..2 + usize::from(opens_all)],
    );
    assert_only_these_succeed(&without(LANDLOCK, || supervise(&home, &[], &plan)), &attempts);
}

#[test]
fn a_command_that_only_reads_changes_no_file_nor_its_mode_or_times() {
    let home = Home::empty();
    home.write("workspace/file", "text");
    let attempts = [
        "cat file",
        "echo x > $TMPDIR/own && touch $TMPDIR/own",
        "echo x >> file",
        "chmod 600 file",
        "chgrp $(id -g) file",
        "touch -d 2001-01-01 file",
        "rm file",
    ];
    let writing = plan(&home, &probe(&attempts));
    let mut reading = writing.clone();
    let workspace = reading["reach"]["write"].as_array_mut().unwrap().remove(0);
    reading["reach"]["read"].as_array_mut().unwrap().push(workspace);
    assert_only_these_succeed(&supervise(&home, &[], &reading), &attempts[..2]);
    assert_only_these_succeed(&supervise(&home, &[], &writing), &attempts);
}

#[test]
fn no_command_sets_the_set_user_id_bit_or_anothers_limits() {
    let home = Home::empty();
    home.write("workspace/file", "text");
    let limit = python("resource.prlimit(os.getpid(), resource.RLIMIT_CORE, (0, 0))");
    let attempts = ["chmod +x file", "ulimit -n 99", "chmod u+s file", &limit];
    let plan = plan(&home, &probe(&attempts));
    assert_only_these_succeed(&supervise(&home, &[], &plan), &attempts[..2]);
    assert_only_these_succeed(&without(SECCOMP, || supervise(&home, &[], &plan)), &attempts);
}

#[test]
fn a_root_that_was_swapped_for_a_link_opens_nothing() {
    let home = Home::empty();
    home.write("elsewhere/file", "text");
    std::os::unix::fs::symlink(home.path("elsewhere"), home.path("root")).unwrap();
    let mut plan = plan(&home, "cat ../elsewhere/file");
    plan["reach"]["write"] = json!([home.path("root"), home.path("missing")]);
    assert_has(&supervise(&home, &[], &plan), &["Permission denied"]);
    plan["reach"]["write"] = json!([home.path("elsewhere")]);
    assert_eq!(supervise(&home, &[], &plan), "text");
}

#[test]
fn a_lent_secret_is_a_variable_that_no_other_call_can_read() {
    let (home, other) = (Home::empty(), Home::empty());
    let mut lent = plan(&home, "echo $KEY > got; echo $$ $PPID > pids; sleep 300; true");
    lent["environment"]["KEY"] = json!("lent-value");
    let mut supervisor = start_supervisor(&home, &[], &lent);
    let pids = home.await_file("workspace/pids");
    assert_eq!(home.read("workspace/got").unwrap(), "lent-value\n");

    let (shell, its_supervisor) = pids.trim().split_once(' ').unwrap();
    let attempts = [
        format!("grep -q lent-value /proc/{shell}/environ"),
        format!(
            "grep -q lent-value /proc/{shell}/cmdline /proc/{its_supervisor}/{{cmdline,environ}}"
        ),
    ];
    let spy = plan(&other, &probe(&attempts));
    assert_only_these_succeed(&supervise(&other, &[], &spy), NOTHING);
    assert_only_these_succeed(&without(LANDLOCK, || supervise(&other, &[], &spy)), &attempts[..1]);
    drop(supervisor.0.stdin.take());
    supervisor.exit();
}

#[test]
fn where_a_sandbox_is_required_less_than_a_whole_one_runs_nothing() {
    let home = Home::empty();
    let mut plan = plan(&home, "echo ran");
    for (call, words) in [(LANDLOCK, "has no Landlock"), (SECCOMP, "is partial")] {
        plan["required"] = json!(false);
        assert_eq!(without(call, || supervise(&home, &[], &plan)), "ran\n");
        plan["required"] = json!(true);
        let refusal = without(call, || supervise(&home, &[], &plan));
        assert_has(&refusal, &["the command was not run: a sandbox is required", words]);
    }
    assert_eq!(supervise(&home, &[], &plan), "ran\n");
}
