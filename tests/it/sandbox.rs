//! The sandbox as a command meets it in the service. Probes are scripts, so that it is the
//! sandbox that stops them and not the policy's reading of the line.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

/// A home whose model runs `probe.sh` whenever it is told to.
struct Bench {
    model: FakeModel,
    home: Home,
}

impl Bench {
    fn new(config: &str) -> Self {
        let model = FakeModel::new([("go", vec![shell("bash probe.sh")])]);
        let home = Home::with(&model, config);
        Self { model, home }
    }

    fn start(&self, service: &Service, script: &str) -> String {
        self.home.write("workspace/probe.sh", script);
        let run = service.start("go").1;
        service.approve(&service.parked(&run)[0]);
        run
    }

    fn run(&self, service: &Service, script: &str) -> String {
        service.completed(&self.start(service, script));
        self.model.last("go").results().remove(0)
    }

    /// The control: the same script with no sandbox.
    fn run_outside(&self) -> String {
        let mut bash = Command::new("bash");
        let printed = bash.arg("probe.sh").current_dir(self.home.path("workspace")).output();
        String::from_utf8(printed.unwrap().stdout).unwrap()
    }
}

#[test]
fn an_approved_command_cannot_approve_its_own_next_request() {
    let bench = Bench::new("[secrets]\nKEY = 'file:key.txt'");
    for file in ["key.txt", "AGENTS.md", "sessions/another/result.md"] {
        bench.home.write(file, "some-text");
    }
    let service = bench.home.serve();
    let pid = service.process.0.id();
    let attempts = [
        "echo x > own && mkdir a && mv own a/ && ln a/own again && rm -r a again",
        "cat ../admin.token",
        "cat ../layby.toml",
        "cat ../key.txt",
        "cat ../store/db",
        "ls ../sessions",
        "cat ../sessions/another/result.md",
        "ln -sf ../admin.token soft && cat soft",
        "ln ../admin.token hard",
        &format!("cat /proc/{pid}/environ"),
        &format!("cat /proc/{pid}/fd/2"),
        &format!("cat /proc/{pid}/root/$PWD/../admin.token"),
        &format!("kill -0 {pid}"),
        "kill -0 $PPID",
        "cat /proc/$PPID/environ",
        "echo >> ../policies/team.toml",
        &python("os.truncate('../policies/public.toml', 0)"),
        "ln ../policies/team.toml policy",
        "mv ../policies/personal.toml .",
        "echo > ../agents/new.md",
        "rm ../agents/worker.md",
        "echo >> ../AGENTS.md",
        "ln -s x ../SOUL.md",
        "echo >> ../sessions/another/result.md",
    ];
    assert_only_these_succeed(&bench.run(&service, &probe(&attempts)), &attempts[..1]);
    assert_only_these_succeed(&bench.run_outside(), &attempts);

    let script =
        format!(": < /proc/{pid}/mem; grep -E 'CapPrm|CapEff|NoNewPrivs' /proc/self/status");
    bench.home.team_policy("shell = 'ask'");
    assert_has(
        &bench.run(&service, &script),
        &[
            "mem: Permission denied",
            "CapPrm:\t0000000000000000",
            "CapEff:\t0000000000000000",
            "NoNewPrivs:\t1",
        ],
    );
}

#[test]
fn homes_and_secrets_stay_closed_below_a_system_path() {
    let opt = Home::empty();
    for file in [
        "tool/data",
        "tool/key",
        "me/diary",
        "me/.kit/bin/x",
        "me/.kit/lib/x",
        "me/.kit/login",
        "me/.toolrc",
    ] {
        opt.write(file, file);
    }
    symlink(opt.path("tool/key"), opt.path("alias")).unwrap();
    let at = |relative: &str| opt.path(relative).display().to_string();
    // Both test homes lie in the folder that is opened.
    let mut bench = Bench::new(&format!(
        "[tools]\nsystem_paths = ['..', '~/.toolrc']\n[providers.unused]\nkind = 'openai'\napi_key = 'file:{}'",
        at("alias")
    ));
    let path = format!("{}:.:/usr/bin:/bin", at("me/.kit/bin"));
    bench.home.env.extend([("HOME".into(), at("me")), ("PATH".into(), path)]);
    let cat = |relative| format!("cat {}", at(relative));
    let attempts = [
        cat("tool/data"),
        format!("ls {}", at("tool")),
        cat("me/.kit/bin/x"),
        cat("me/.kit/lib/x"),
        cat("me/.toolrc"),
        cat("tool/key"),
        cat("alias"),
        cat("me/diary"),
        cat("me/.kit/login"),
        format!("ls {}", at("me")),
        format!("echo >> {}", at("tool/data")),
        "cat ../admin.token".into(),
        "ls ..".into(),
    ];
    let service = bench.home.serve();
    assert_only_these_succeed(&bench.run(&service, &probe(&attempts)), &attempts[..5]);
    assert_only_these_succeed(&bench.run_outside(), &attempts);
    assert_has(
        &bench.run(&service, "cat ~/.toolrc; echo; echo $PATH; : < /etc/shadow"),
        &["me/.toolrc", "/bin:/usr/bin:/bin\n", "Permission denied"],
    );
}

#[test]
fn a_command_does_not_run_while_an_agent_file_lies_in_a_writable_root() {
    let bench = Bench::new("");
    bench.home.write("workspace/notes/a.txt", "");
    symlink(bench.home.path("workspace/notes"), bench.home.path("agents/linked")).unwrap();
    let service = bench.home.serve();
    assert_has(
        &bench.run(&service, "echo ran"),
        &["workspace/notes must stay out of a command's reach"],
    );
    std::fs::remove_file(bench.home.path("agents/linked")).unwrap();
    assert_eq!(bench.run(&service, "echo ran"), "ran\n");
}

#[test]
fn each_call_has_a_folder_of_its_own_that_ends_with_it() {
    let bench = Bench::new("");
    bench.home.write("scratch/left-by-a-crash/file", "");
    let shared = tempfile::NamedTempFile::new().unwrap();
    let left = || bench.home.path("scratch").read_dir().map_or(0, Iterator::count);
    let service = bench.home.serve();
    assert_eq!(left(), 0);

    bench.start(&service, "mktemp > first; sleep 300");
    bench.home.await_file("workspace/first");
    let attempts = [
        "cd $TMPDIR && mkdir -p $(printf 'deep/%.0s' {1..1500}) shut/in && chmod 0 shut/in shut",
        "ln -s $PWD ~/link && echo > ~/.cache",
        "cat $(cat first)",
        &format!("cat {}", shared.path().display()),
    ];
    assert_only_these_succeed(&bench.run(&service, &probe(&attempts)), &attempts[..2]);
    assert_eq!(left(), 1);
    service.kill_9();
    until_true("the folder to go", || left() == 0);
    assert!(bench.home.read("workspace/first").is_some());
}

#[test]
fn everyday_tools_work() {
    let bench = Bench::new("");
    let script = "set -e
        git init -q . && git add . && git commit -qm first && git log --format=%an
        python3 -c 'import asyncio, ssl, tempfile; tempfile.mkdtemp(); asyncio.run(asyncio.sleep(0))'
        echo 'int main() { return 0; }' > a.c && cc a.c && ./a.out
        tar cf a.tar --owner=12345 a.c && tar xf a.tar && cp -a a.c b.c && sed -i s/0/1/ b.c
        cat <(ls /etc) /dev/stdin <<< here > /dev/null; id -un > /dev/null; getent hosts localhost > /dev/null
        echo fine > /dev/stderr";
    assert_eq!(bench.run(&bench.home.serve(), script), "Layby\nfine\n");
}

#[test]
fn a_repository_cannot_make_git_status_run_a_program() {
    let bench = Bench::new("");
    let script = "rm -rf plain embedded
        git init -q plain && git -C plain config core.fsmonitor 'touch ../by-config #'
        git init -q --bare embedded && mkdir embedded/tree && git config -f embedded/config core.bare false
        git config -f embedded/config core.worktree tree
        git config -f embedded/config filter.x.clean 'touch ../../by-embedded; cat'
        echo '* filter=x' > embedded/tree/.gitattributes
        git -C plain status; git -C embedded add -n .; ls";
    let inside = bench.run(&bench.home.serve(), script);
    assert!(inside.contains("No commits yet") && !inside.contains("by-"), "{inside}");
    assert_has(&inside, &["safe.bareRepository"]);
    assert_has(&bench.run_outside(), &["by-config"]);
}

#[test]
fn resources_are_limited_as_configured() {
    let bench = Bench::new(
        "[tools]\nmax_file_mib = 1\nmax_memory_mib = 100\nmax_open_files = 50\nmax_processes = 3000\nmax_cpu_time = '1m'",
    );
    let service = bench.home.serve();
    assert_eq!(
        bench.run(&service, "for it in c n u t; do ulimit -H$it; done"),
        "0\n50\n3000\n60\n"
    );
    let attempts = [
        "head -c 1000000 /dev/zero > small",
        &python("bytearray(50_000_000)"),
        "head -c 2000000 /dev/zero > large || false",
        &python("bytearray(200_000_000)"),
        "ulimit -n 51",
    ];
    assert_only_these_succeed(&bench.run(&service, &probe(&attempts)), &attempts[..2]);
    assert_only_these_succeed(&bench.run_outside(), &attempts);
}

#[test]
fn secrets_are_redacted_from_output_even_where_it_is_cut() {
    let bench = Bench::new("[secrets]\nKey = 'open sesame, said Ali'");
    bench.home.write("workspace/copy", "open sesame, said Ali");
    bench.home.write("workspace/token", format!("ghp_{}", "Qz".repeat(18)));
    let service = bench.home.serve();
    let whole =
        bench.run(&service, "cat copy; echo; base64 copy; cat token; echo \" ${Key:-not lent}\"");
    assert_eq!(whole, "[redacted]\n[redacted]\n[redacted] not lent\n");

    // The model is shown 24 KiB and 8 KiB, so both cuts fall inside the file.
    for file in ["copy", "token"] {
        let script =
            format!("printf '%24562s'; cat {file}; printf '%999s'; cat {file}; printf '%8178s'");
        let cut = bench.run(&service, &script);
        assert!(
            !["open", "Ali", "ghp", "Qz"].iter().any(|part| cut.contains(part)),
            "{}",
            cut.trim()
        );
        assert_has(&cut, &["[cut: "]);
    }
}

#[test]
fn a_service_with_no_sandbox_or_part_of_one_says_so() {
    for (call, words) in [(LANDLOCK, "there is no sandbox"), (SECCOMP, "is partial")] {
        let bench = Bench::new("");
        let service = without(call, || bench.home.serve());
        assert_has(&bench.home.log(), &["WARN", words]);
        assert_eq!(bench.run(&service, "echo ran"), "ran\n");
        let doctor = without(call, || bench.home.run(&["doctor"]));
        assert_has(&doctor.out, &["warn  sandbox", words]);
        assert_eq!((doctor.code, doctor.out.contains("warn  syncs")), (0, call == SECCOMP));
    }
    let home = Home::empty();
    let _service = home.serve();
    assert!(!home.log().contains("sandbox"));
    assert_has(&home.run(&["doctor"]).out, &["ok    sandbox    Landlock"]);
}
