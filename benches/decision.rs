//! One decision against 1,000 rules and 1,000 grants, shell parsing included.
//! `docs/performance.md` has the figures.
//!
//! The library exports no policy engine, so the two pure layers are compiled into this program.

#![allow(
    unused,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

#[path = "../src/domain/mod.rs"]
mod domain;
#[path = "../src/config/links.rs"]
mod links;
#[path = "../src/policy/mod.rs"]
mod policy;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use uuid::Uuid;

use domain::*;
use policy::{Call, Caller, Files, Layout, Policy, Site, Standing};

/// As in the service.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RULES: usize = 1_000;
const GRANTS: usize = 1_000;
const TARGET: Duration = Duration::from_micros(50);
/// The best of many short rounds is one in which no other process had the core.
const ROUNDS: u32 = 200;
const CALLS_PER_ROUND: u32 = 20;
const PROGRAMS: [&str; 10] =
    ["git", "cargo", "kubectl", "docker", "npm", "gh", "helm", "terraform", "systemctl", "aws"];

struct Disk;

impl Files for Disk {
    fn real_from(&self, folder: &Path, path: &Path) -> PathBuf {
        links::real_path_from(folder, path)
    }

    fn folder_of(&self, real: &Path) -> PathBuf {
        real.parent().filter(|_| !real.is_dir()).unwrap_or(real).to_owned()
    }

    fn repository(&self, folder: &Path) -> Option<PathBuf> {
        folder.ancestors().find(|it| it.join(".git").symlink_metadata().is_ok()).map(Path::to_owned)
    }
}

/// Of ten rules, four are about commands, two about paths, two about hosts, one about an
/// argument and one about a caller.
fn rule(n: usize) -> Value {
    let (effect, program) = (["allow", "ask", "deny"][n % 3], PROGRAMS[n / 10 % PROGRAMS.len()]);
    let mut rule = match n % 10 {
        0 | 1 => json!({"tool": "shell", "command": format!("{program} verb{n}")}),
        2 => json!({"tool": "shell", "command": format!("{program} verb{n} --force")}),
        3 => json!({"tool": "shell", "command": format!("program{n}")}),
        4 => json!({"tool": ["file_write", "file_edit"], "path": format!("area{n}/**/*.rs")}),
        5 => json!({"tool": "file_*", "path": format!("*.kind{n}")}),
        6 => json!({"tool": "web_*", "host": format!("host{n}.example.com")}),
        7 => json!({"tool": "web_*", "host": format!("*.site{n}.example.com")}),
        8 => json!({"tool": "mcp__*", "arguments": {"project": format!("project{n}-*")}}),
        _ => json!({"tool": "shell", "requester": format!("role:group{n}"), "origin": "chat"}),
    };
    rule["effect"] = effect.into();
    rule
}

fn policy(site: &Site) -> Policy {
    let read_only = json!({"tool": "shell", "read_only": true, "effect": "allow"});
    let file = json!({
        "tools": {"shell": "ask", "file_*": "allow", "web_*": "ask", "mcp__*": "ask"},
        "rule": (1..RULES).map(rule).chain([read_only]).collect::<Vec<_>>(),
    });
    Policy::new(serde_json::from_value(file).unwrap(), String::new(), site).unwrap()
}

fn grant(n: usize) -> Order {
    let words = vec![PROGRAMS[n % PROGRAMS.len()].to_owned(), format!("granted{n}")];
    let (tool, shape) = match n % 4 {
        0 => ("web_fetch", Shape::Host(format!("granted{n}.example.com"))),
        _ => ("shell", Shape::Leading(words)),
    };
    Order::Grant(Box::new(Grant {
        job: None,
        id: Uuid::from_u128(n as u128).into(),
        audience: Audience::Team,
        tool: tool.to_owned(),
        shape,
        extent: Extent::Anywhere,
        given_by: PersonId("alice".into()),
        given_at: Time::UNIX_EPOCH,
        approval: None,
        expires_at: None,
        uses: 0,
        last_used_at: None,
    }))
}

fn tool(name: &str, subject: Subject) -> ToolInfo {
    let spec = ToolSpec { name: name.into(), description: String::new(), parameters: "{}".into() };
    let kind = ToolKind::SideEffects;
    ToolInfo {
        spec: Arc::new(spec),
        kind,
        subject,
        check: |_| Ok(()),
        rewrite: |_, _| None,
        version: None,
    }
}

fn calls() -> Vec<(&'static str, Value, Permission)> {
    use Permission::{Allow, Ask, Deny};
    let shell = |line: &str, effect| ("shell", json!({"command": line}), effect);
    vec![
        shell("git status", Allow),
        shell("git push origin main", Ask),
        shell("cargo granted501 --release", Allow),
        shell("kubectl verb20 web", Deny),
        shell("grep -rn TODO src | head -20", Allow),
        shell("cd src && cargo test 2>&1 | tail -5 > out.txt", Ask),
        ("file_write", json!({"path": "area4/deep/lib.rs", "content": "x"}), Ask),
        ("web_fetch", json!({"url": "https://docs.site27.example.com/page"}), Allow),
        ("mcp__tracker__close", json!({"project": "project8-web"}), Deny),
    ]
}

fn best(mut decide: impl FnMut()) -> Duration {
    let round = |_| {
        let began = Instant::now();
        (0..CALLS_PER_ROUND).for_each(|_| decide());
        began.elapsed() / CALLS_PER_ROUND
    };
    (0..ROUNDS).map(round).min().unwrap()
}

fn main() -> ExitCode {
    let folder = tempfile::tempdir().unwrap();
    let home = links::real_path(folder.path()).join("home");
    std::fs::create_dir_all(home.join("workspace/src")).unwrap();
    let layout = &Layout {
        skills: None,
        user_home: "/home/layby".into(),
        sessions: home.join("sessions"),
        closed: ["layby.toml", "admin.token", "audit.key", "store"].map(|it| home.join(it)).into(),
        read_only: ["policies", "agents"].map(|it| home.join(it)).into(),
        home,
    };
    let tools =
        &[tool("shell", Subject::Command), tool("file_write", Subject::Path(Access::Write))];
    let sites = [&() as &dyn Files, &Disk].map(|files| Site { layout, files, tools });
    let (policy, standing) = (policy(&sites[0]), (0..GRANTS).map(grant).collect::<Standing>());
    let alice = Person::unlisted(PersonId("alice".into()));
    let alice = Person { roles: vec!["oncall".into()], ..alice };
    let caller = &Caller { origin: Origin::Chat, ..Caller::direct(Audience::Team, alice) };

    println!("{:>10}  {:>10}  effect  call", "no disk", "real paths");
    let mut slowest = Duration::ZERO;
    for (tool, arguments, effect) in &calls() {
        let call = Call { tool, arguments, caller };
        let [pure, real] = sites.map(|site| {
            let decide = || policy.decide(&call, &site, Some((&standing, Time::UNIX_EPOCH)));
            assert_eq!(decide().effect, *effect, "{arguments}");
            best(|| drop(black_box(decide())))
        });
        println!("{pure:>10.1?}  {real:>10.1?}  {effect:6}  {tool} {arguments}");
        slowest = slowest.max(pure);
    }
    println!("slowest with no disk: {slowest:.1?}; the target is {TARGET:?}");
    ExitCode::from(u8::from(slowest >= TARGET))
}
