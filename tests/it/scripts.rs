//! `execute_code`.

use crate::support::*;

const POLICY: &str =
    "execute_code = 'allow'\n'file_*' = 'allow'\nshell = 'ask'\nspawn_agent = 'allow'";

fn script(code: &str) -> Step {
    call(
        "execute_code",
        json!({"code": format!("from layby_tools import *\n{code}"), "_rationale": "to tidy"}),
    )
}

/// Each run of it leaves one line, so a repeat shows.
const LOG: &str = "file_write(path='log', content='x\\n', append=True)";

#[test]
fn a_script_parks_on_a_gated_call_and_after_restarts_repeats_nothing() {
    let mut office = Office::open(POLICY);
    office.home.write("workspace/a.txt", "SECRET CONTENT");
    let direct = office.asks(shell("rm a.txt"));
    let request = office.asks(script(&format!(
        "import datetime, os, random, secrets, time, uuid
size = len(file_read('a.txt'))
{LOG}
time.sleep(0.01)
drawn = [time.time(), str(datetime.datetime.now()), random.random(), random.Random().random(), str(uuid.uuid4()),
         secrets.token_hex(), os.urandom(4), list({{'a', 'b', 'c', 'd', 'e'}}), time.monotonic(), time.strftime('%c')]
file_write(path='drawn', content=str(drawn))
shell(command='rm a.txt')
try:
    shell(command='touch b')
except ToolError as error:
    print(error.status)
print(size)"
    )));
    assert_eq!(
        (&request["tool"], &request["arguments"]),
        (&json!("shell"), &json!({"command": "rm a.txt", "_rationale": "to tidy"}))
    );
    assert_eq!([&request["rules"], &request["choices"]], [&direct["rules"], &direct["choices"]]);
    until_true("the script's end", || office.home.tool_processes() == 0);
    office.crash();
    office.crash();
    assert!(office.exists("a.txt"));

    expect(200, office.answer("alice", &request, json!("once")));
    let second = office.request(&text(&request["run"]));
    office.crash();
    assert_eq!(office.settle(&second, json!("deny")), "denied\n14\n");
    assert_eq!(
        (office.exists("a.txt"), office.exists("b"), office.home.read("workspace/log")),
        (false, false, Some("x\n".into()))
    );
    assert!(!office.model.bodies().iter().any(|body| body.to_string().contains("SECRET CONTENT")));
    assert_eq!(office.admin().run(&text(&request["run"]))["denied_calls"], 1);
    let decisions = office.admin().audit("decision");
    let own = &decisions.iter().find(|it| it["tool"] == "execute_code").unwrap()["call"];
    assert_eq!(decisions.iter().filter(|it| it["script"] == *own).count(), 6);
}

#[test]
fn a_script_that_asks_for_something_else_the_second_time_stops_and_nothing_more_runs() {
    let office = Office::open(POLICY);
    for code in [
        "import os\nshell(command=f'touch made{os.getpid()}')",
        "import os\nfile_list(path='.', _rationale='x')\nfile_search(pattern=str(os.getpid()))\nshell(command='touch made')",
    ] {
        let request = office.asks(script(&format!("{code}\n{LOG}")));
        assert_has(
            &office.settle(&request, json!("once")),
            &["was not the one that it had made before", "Nothing more ran"],
        );
        assert_eq!(office.approval(&text(&request["id"]))["call_status"], "not_run");
    }
    assert_eq!(std::fs::read_dir(office.home.path("workspace")).unwrap().count(), 0);
}

#[test]
fn a_script_reaches_nothing_but_through_the_tools_that_its_run_has() {
    let office = Office::open(&POLICY.replace("shell = 'ask'", ""));
    office.home.write("workspace/a.txt", "x");
    let (file, token) = (office.home.path("workspace/a.txt"), office.home.path("admin.token"));
    let printed = office.goes(script(&format!(
        "import layby_tools, os, socket, subprocess, sys
for attempt in [lambda: open({file:?}), lambda: open({token:?}), lambda: open({file:?} + '2', 'w'), lambda: os.remove({file:?}),
                socket.socket, lambda: socket.socket(socket.AF_UNIX), lambda: open('/proc/self/status'), lambda: os.chmod({file:?}, 0),
                lambda: subprocess.run(['cat', {file:?}], check=True, capture_output=True), lambda: file_read(path={token:?})]:
    try:
        attempt()
        print('REACHED')
    except (OSError, ToolError, subprocess.CalledProcessError):
        pass
print(hasattr(layby_tools, 'shell'), hasattr(layby_tools, 'spawn_agent'))
service = file_read.__closure__[0].cell_contents
for tool in ['shell', 'spawn_agent', 'execute_code']:
    try:
        service.call(tool, {{'task': 'x'}})
    except ToolError as error:
        print(error.status)"
    )));
    assert_eq!(printed, "False False\ndenied\ndenied\ndenied\n");
}

#[test]
fn errors_and_limits_are_told_to_the_model() {
    let office = Office::open(POLICY);
    for (code, words) in [
        (
            "print('before')\nfile_read(path='none')",
            &["before", "line 3", "ToolError: error", "[exit code 1]"][..],
        ),
        ("def (", &["SyntaxError"]),
        ("bytearray(1 << 30)", &["MemoryError"]),
        ("while True: file_list()", &["stopped after 200 calls"]),
        ("file_write(path='a', content='x' * 2000000)", &["one call can have"]),
        ("print('x' * 5000000)", &["xxx\n[cut"]),
        ("pass", &["printed nothing"]),
    ] {
        let result = office.goes(script(code));
        assert_has(&result, words);
        assert!(result.len() < 40_000);
    }
}

#[test]
fn a_cancel_ends_a_script_that_runs_or_is_parked_and_a_leaf_can_have_one() {
    let office = Office::open(POLICY);
    let run = office.start(script(&format!("{LOG}\nwhile True: pass")));
    office.home.await_file("workspace/log");
    office.admin().cancel(&run);
    office.admin().failed(&run, "cancelled");
    until_true("the script's end", || office.home.tool_processes() == 0);

    let (session, _) =
        office.alice().start(&words_for(spawn(&words_for(script("shell(command='touch a')")))));
    let [child] = office.admin().children(&session, 1).try_into().unwrap();
    let request = office.request(&child);
    office.admin().cancel(&child);
    office.admin().failed(&child, "cancelled");
    assert_eq!(office.approval(&text(&request["id"]))["state"], "withdrawn");
}

#[test]
fn a_kill_during_a_scripts_call_ends_the_script_and_tells_the_model_which() {
    let mut office = Office::open(&POLICY.replace("'ask'", "'allow'"));
    let run = office.start(script(
        "while True:\n  try: shell(command='echo x >> log; sleep 30')\n  except Exception: pass",
    ));
    office.home.await_file("workspace/log");
    office.crash();
    assert_has(&office.result(&run), &["call 1 was interrupted", "echo x >> log"]);
    assert_eq!(
        (office.home.read("workspace/log").unwrap(), &office.admin().run(&run)["uncertain_calls"]),
        ("x\n".into(), &json!(1))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_sandbox_a_script_needs_approval_as_a_whole_and_is_never_run_again() {
    let mut office = without(LANDLOCK, || Office::open(POLICY));
    let request = office.asks(script(&format!("{LOG}\nshell(command='touch a')")));
    assert_eq!(
        (&request["tool"], &request["choices"]),
        (&json!("execute_code"), &json!(["once", "deny"]))
    );
    assert_has(&office.settle(&request, json!("once")), &["a script cannot wait"]);

    let request = office.asks(script(
        "import time\nfile_write(path='begun', content='x\\n', append=True)\ntime.sleep(30)",
    ));
    expect(200, office.answer("alice", &request, json!("once")));
    until_true("its call's result", || {
        office.admin().audit("call_ended").iter().filter(|it| it["tool"] == "file_write").count()
            == 2
    });
    office.crash();
    assert_has(&office.result(&text(&request["run"])), &["uncertain"]);
    assert_eq!(office.home.read("workspace/begun").unwrap(), "x\n");
}

#[test]
fn a_script_cannot_write_back_less_than_a_file_held() {
    let office = Office::open(POLICY);
    let token = format!("T=ghp_{}\n", "a1B2".repeat(9));
    for (content, why) in
        [("row\n".repeat(100_000), "too long for one read"), (token, "use file_edit")]
    {
        office.home.write("workspace/f", &content);
        assert_has(&office.goes(script("file_write(path='f', content=file_read('f'))")), &[why]);
        assert!(office.home.read("workspace/f").unwrap() == content);
    }
}
