//! A temporary home, and the real binary running in it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Api, FakeModel, Value, until};

pub const ALICE_TOKEN: &str = "alice-test-token";
pub const BOB_TOKEN: &str = "bob-test-token";
const PEOPLE: &str = "
[people.alice]
ids = ['slack:U01']
token = 'alice-test-token'

[people.bob]
token = 'bob-test-token'
";

pub struct Home {
    folder: TempDir,
    pub env: Vec<(String, String)>,
    pub program: String,
}

pub struct Printed {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Home {
    /// On the build's own disk, since `/tmp` is often memory, where a sync does nothing.
    pub fn empty() -> Self {
        Self::under(env!("CARGO_TARGET_TMPDIR"))
    }

    pub fn under(parent: &str) -> Self {
        Self {
            folder: TempDir::new_in(parent).unwrap(),
            env: Vec::new(),
            program: env!("CARGO_BIN_EXE_layby").to_owned(),
        }
    }

    /// With alice and bob, and an agent `worker`. `more` is added to the config.
    pub fn with(model: &FakeModel, more: &str) -> Self {
        Self::configured(&format!(
            "[providers.fake]\nkind = 'openai'\nbase_url = '{}'\napi_key = '{}'\n[models]\nmain = 'fake/m1'\n{more}",
            model.url(),
            FakeModel::KEY
        ))
    }

    pub fn scripted(script: &str, more: &str) -> Self {
        let home = Self::configured(&format!(
            "[providers.play]\nkind = 'script'\nfile = 'play.toml'\n[models]\nmain = 'play/any'\n{more}"
        ));
        home.write("play.toml", script);
        home
    }

    pub fn configured(config: &str) -> Self {
        let home = Self::empty();
        home.write("layby.toml", format!("{config}\n{PEOPLE}"));
        home.write(
            "agents/worker.md",
            "---\nname: worker\ndescription: Does one job.\n---\nYou are the worker.\n",
        );
        home
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, relative: &str) -> Option<String> {
        fs::read_to_string(self.path(relative)).ok()
    }

    /// Waits until the file holds a whole line.
    #[track_caller]
    pub fn await_file(&self, relative: &str) -> String {
        until(relative, || self.read(relative).filter(|content| content.ends_with('\n')))
    }

    pub fn team_policy(&self, tools: &str) {
        self.write("policies/team.toml", format!("[tools]\n{tools}\n"));
    }

    /// Returns the printed JSON of a command that succeeds.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let printed = self.run(&[arguments, &["--json"]].concat());
        assert_eq!(printed.code, 0, "{}", printed.err);
        serde_json::from_str(&printed.out).unwrap()
    }

    /// Nothing of the developer's environment gets in, least of all a model's key.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_under(&[], arguments)
    }

    /// `wrapper` is a program, with its arguments, that runs the binary.
    pub fn command_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        let words = [wrapper, &[self.program.as_str()], arguments].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("LAYBY_HOME", self.path(""))
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Printed {
        self.run_with_input(arguments, "")
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> Printed {
        let (out, err) =
            (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let mut command = self.command(arguments);
        command.stdin(Stdio::piped()).stdout(out.reopen().unwrap()).stderr(err.reopen().unwrap());
        let mut process = Process(command.spawn().unwrap());
        // A command that reads nothing may be gone already.
        let _ = process.0.stdin.take().unwrap().write_all(input.as_bytes());
        let code = process.exit().code().unwrap();
        Printed {
            code,
            out: fs::read_to_string(out).unwrap(),
            err: fs::read_to_string(err).unwrap(),
        }
    }

    pub fn serve(&self) -> Service {
        self.serve_under(&[])
    }

    pub fn serve_under(&self, wrapper: &[&str]) -> Service {
        self.serve_at("127.0.0.1:0", wrapper)
    }

    pub fn serve_at(&self, address: &str, wrapper: &[&str]) -> Service {
        let log =
            fs::OpenOptions::new().create(true).append(true).open(self.path("serve.log")).unwrap();
        let mut command = self.command_under(wrapper, &["serve", "--listen", address]);
        let mut process = Process(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = line
            .trim()
            .strip_prefix("listening on ")
            .unwrap_or_else(|| panic!("no start: {}", self.log()));
        Service { api: Api::new(url, self.read("admin.token").unwrap().trim()), process }
    }

    /// Those of commands and of scripts.
    pub fn tool_processes(&self) -> usize {
        let places = ["workspace", "scratch"].map(|name| self.path(name));
        let places = places.map(|place| place.canonicalize().unwrap_or(place));
        let is_ours = |folder: PathBuf| places.iter().any(|place| folder.starts_with(place));
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter(|process| process.path().join("cwd").read_link().is_ok_and(is_ours))
            .count()
    }

    pub fn log(&self) -> String {
        self.read("serve.log").unwrap_or_default()
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the service's log ---\n{}", self.log());
        }
    }
}

/// Gets `kill -9` when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn exit(&mut self) -> ExitStatus {
        until("the process to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Calls through it are made as `admin`.
pub struct Service {
    pub api: Api,
    pub process: Process,
}

impl Service {
    pub fn kill_9(self) {}

    /// `kill -9`, and a new start.
    pub fn crash(self, home: &Home) -> Self {
        self.kill_9();
        home.serve()
    }

    pub fn terminate(mut self) {
        self.process.signal(Signal::TERM);
        assert!(self.process.exit().success());
    }
}

impl Deref for Service {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
