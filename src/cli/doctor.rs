//! `layby doctor`. To add a check, write a function that returns a [`Finding`] and list it in [`run`].

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

use super::output::Output;
use super::policy::Desk;
use crate::catalog::STARTER_AGENTS;
use crate::cli::Client;
use crate::config::{ChatConfig, Config, ConfigError, Home, ModelConfig, Policies, Source};
use crate::domain::{Audience, text};
use crate::http::view::StatusView;
use crate::model::Models;
use crate::net;
use crate::runtime::Extensions;
use crate::store::{Location, barrier};
use crate::tools::sandbox;

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const GROUP_AND_OTHERS: u32 = 0o077;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Good,
    Warning,
    Failure,
    /// A failure with the exit code that `serve` would give.
    BadConfig,
}

pub struct Finding(Verdict, String);

impl Finding {
    pub fn is_failure(&self) -> bool {
        self.0 >= Verdict::Failure
    }

    pub fn into_detail(self) -> String {
        self.1
    }
}

impl Verdict {
    fn status(self) -> &'static str {
        match self {
            Self::Good => "ok",
            Self::Warning => "warn",
            Self::Failure | Self::BadConfig => "fail",
        }
    }
}

/// One line of the output, here and in `layby init`.
#[derive(Serialize)]
pub struct Checked {
    check: &'static str,
    status: &'static str,
    detail: String,
}

impl Checked {
    pub fn new(check: &'static str, ok: bool, detail: String) -> Self {
        Self { check, status: if ok { Verdict::Good } else { Verdict::Failure }.status(), detail }
    }

    pub fn is_ok(&self) -> bool {
        self.status == Verdict::Good.status()
    }

    pub fn line(&self) -> String {
        format!("{:6}{:11}{}", self.status, self.check, text::one_line(&self.detail))
    }
}

pub async fn run(home: &Home, extensions: &Extensions, output: Output) -> ExitCode {
    let config = Config::preview(home);
    let mut findings = vec![
        ("home", folder(home)),
        ("token", token(home)),
        ("config", settings(home, &config)),
        ("policies", policies(home, config.as_ref().ok())),
        ("model", model(config.as_ref().ok())),
        ("agents", agents(home, extensions)),
        ("sandbox", sandbox()),
        ("syncs", syncs()),
        ("service", service(home).await),
    ];
    findings.extend(database(home, config.as_ref().ok()).await.map(|it| ("database", it)));
    findings.extend(chats(config.as_ref().ok()).await);
    let worst = findings.iter().map(|(_, Finding(verdict, _))| *verdict).max();
    let lines = findings.into_iter().map(|(check, Finding(verdict, detail))| Checked {
        check,
        status: verdict.status(),
        detail,
    });
    let lines: Vec<_> = lines.collect();
    let code = match worst {
        Some(Verdict::BadConfig) => 2,
        Some(Verdict::Failure) => 1,
        _ => 0,
    };
    output.show(&json!({"ok": code == 0, "items": lines}), || {
        lines.iter().map(Checked::line).collect::<Vec<_>>().join("\n")
    });
    ExitCode::from(code)
}

fn good(detail: impl ToString) -> Finding {
    Finding(Verdict::Good, detail.to_string())
}

fn warning(detail: impl ToString) -> Finding {
    Finding(Verdict::Warning, detail.to_string())
}

fn failure(detail: impl ToString) -> Finding {
    Finding(Verdict::Failure, detail.to_string())
}

fn bad_config(error: &ConfigError) -> Finding {
    Finding(Verdict::BadConfig, error.to_string())
}

fn not_yet(path: &Path) -> Finding {
    warning(format!("{} is not there yet; `layby serve` creates it", path.display()))
}

fn mode(path: &Path) -> Result<u32, Finding> {
    match path.metadata() {
        Ok(about) => Ok(about.permissions().mode() & 0o777),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(not_yet(path)),
        Err(error) => Err(failure(format!("{}: {error}", path.display()))),
    }
}

fn folder(home: &Home) -> Finding {
    let path = home.root().display();
    match mode(home.root()) {
        Err(finding) => finding,
        Ok(_) if !home.root().is_dir() => failure(format!("{path} is not a folder")),
        Ok(mode) if mode & WRITABLE_BY_OTHERS != 0 => {
            warning(format!("others can write to {path} (mode {mode:o}); run `chmod 700` on it"))
        }
        Ok(_) => good(path),
    }
}

fn token(home: &Home) -> Finding {
    match mode(&home.token_file()) {
        Err(finding) => finding,
        Ok(mode) if mode & GROUP_AND_OTHERS != 0 => failure(format!(
            "admin.token is open to others (mode {mode:o}); delete it and restart to get a new one"
        )),
        Ok(_) => good("only its owner can read admin.token"),
    }
}

fn settings(home: &Home, config: &Result<Config, ConfigError>) -> Finding {
    let config = match config {
        Ok(config) => config,
        Err(error) => return bad_config(error),
    };
    if let Some(why) = config.jobs.routes.values().find_map(|route| route.off.as_ref()) {
        return failure(why);
    }
    if let Some(path) = config.sandbox.system_paths.iter().find(|path| !path.exists()) {
        return warning(format!(
            "tools.system_paths names {}, which does not exist",
            path.display()
        ));
    }
    match config.secrets.lendable_names().collect::<Vec<_>>().join(", ").as_str() {
        _ if !home.config().exists() => not_yet(&home.config()),
        "" => good("layby.toml loads"),
        names => good(format!("layby.toml loads; rules can lend {names}")),
    }
}

fn policies(home: &Home, config: Option<&Config>) -> Finding {
    if let Err(error) = home.check_policy_names() {
        return bad_config(&error);
    }
    let mut files = Audience::ALL.iter().map(|audience| home.policy(*audience));
    if let Some(missing) = files.find(|file| file.symlink_metadata().is_err()) {
        return not_yet(&missing);
    }
    let layout = home.layout(
        config.map_or(&[], |config| config.secrets.files()),
        config.map(|config| config.agent_sources.folders()).unwrap_or_default(),
    );
    Policies::load(home, &layout)
        .map_or_else(|error| bad_config(&error), |_| good("every policy file loads"))
}

fn model(config: Option<&Config>) -> Finding {
    let Some(config) = config else {
        return warning("not checked, since the config does not load");
    };
    if let Err(error) = Models::new(config) {
        return bad_config(&error);
    }
    if config.models.is_tour() {
        return warning(
            "none is set, so the scripted tour plays; set OPENAI_API_KEY, ANTHROPIC_API_KEY or [models] main",
        );
    }
    let describe = |(role, model): (String, &ModelConfig)| match &model.source {
        Source::Remote(remote) => format!(
            "{role}: {} at {} ({}, {} tokens, not contacted)",
            model.id,
            remote.base_url,
            remote.protocol.name(),
            model.window
        ),
        Source::Script(file) => format!("{role}: the script {}", file.display()),
        Source::Tour => format!("{role}: the tour"),
    };
    good(config.secrets.redact(config.models.in_use().map(describe).collect::<Vec<_>>().join("; ")))
}

fn agents(home: &Home, extensions: &Extensions) -> Finding {
    let Ok(desk) = Desk::open(home, extensions) else {
        return warning("not checked, since the config does not load");
    };
    let (library, projects) = (desk.library(), desk.projects());
    let mut sources = desk.outline.agent_sources;
    // `serve` adds them to a new home.
    let is_starter = |name: &String| STARTER_AGENTS.iter().any(|it| it.0 == format!("{name}.md"));
    sources.tables.retain(|name| !(home.is_new() && is_starter(name)));
    let sources = &sources;
    let stray = library.stray_tables(sources, &projects);
    if !stray.is_empty() {
        return failure(stray.join(" "));
    }
    let catalogs: Vec<_> = projects.iter().map(|it| library.catalog(sources, it)).collect();
    match catalogs.iter().find_map(|catalog| catalog.skipped.first()) {
        Some(first) => warning(format!(
            "{} is skipped: {}; `layby agents list` shows all such files",
            first.file, first.reason
        )),
        None => good("every agent file loads"),
    }
}

/// Asks each platform, and posts nothing.
pub async fn chats(config: Option<&Config>) -> Vec<(&'static str, Finding)> {
    let check = async |(config, chat): (&Config, &ChatConfig)| {
        let platform = match chat.connect() {
            Ok(platform) => platform,
            Err(error) => return vec![(chat.kind.name, bad_config(&error))],
        };
        let mut checked = platform.check(&chat.channel_ids()).await;
        for group in config
            .people
            .groups()
            .filter_map(|it| it.strip_prefix(chat.kind.name)?.strip_prefix(':'))
        {
            let members =
                platform.members(group).await.map_err(|error| format!("group {group}: {error}"));
            checked.push(members.map(|it| format!("group {group} has {} members", it.len())));
        }
        let (right, wrong): (Vec<_>, Vec<_>) = checked.into_iter().partition(Result::is_ok);
        let right = right.into_iter().flatten().reduce(|all, it| all + "; " + &it).map(good);
        let wrong =
            wrong.into_iter().filter_map(Result::err).map(|it| failure(config.secrets.redact(it)));
        let deaf = chat.hears_nobody().then(|| {
            warning("it only posts, and hears nobody until you list `channels` or `direct`")
        });
        let slips = chat.slips(&config.people).into_iter().map(warning);
        right
            .into_iter()
            .chain(wrong)
            .chain(slips)
            .chain(deaf)
            .map(|finding| (chat.kind.name, finding))
            .collect()
    };
    let all = config.iter().flat_map(|config| config.chat.iter().map(|chat| (*config, chat)));
    join_all(all.map(check)).await.into_iter().flatten().collect()
}

fn sandbox() -> Finding {
    let status = sandbox::status();
    status.shortfall().map_or_else(|| good(status.summary()), warning)
}

fn syncs() -> Finding {
    barrier::try_to_raise().map_or_else(warning, |()| good("the store can sync each write"))
}

async fn database(home: &Home, config: Option<&Config>) -> Option<Finding> {
    let database = config?.database.clone()?;
    let how = if database.uses_tls() { "with" } else { "without" };
    let location = Location::new(home, Some(database));
    Some(match location.has_store().await {
        Ok(true) => good(format!("{location} holds a store, and is reached {how} TLS")),
        Ok(false) => warning(format!(
            "{location} holds no store yet; `layby serve` or `layby import` makes one"
        )),
        Err(error) => failure(format!("{location}: {error}")),
    })
}

async fn service(home: &Home) -> Finding {
    let Some(address) = home.service_address() else {
        return warning("none is running; start one with `layby serve`");
    };
    let url = format!("http://{address}");
    let health = async {
        let client = net::client_for("http:").no_proxy().timeout(HEALTH_TIMEOUT).build()?;
        client.get(format!("{url}/healthz")).send().await
    };
    match health.await {
        Ok(reply) if reply.status().is_success() => {
            let status = async { Client::new(home)?.get::<StatusView>("/v1/status").await };
            status
                .await
                .ok()
                .and_then(concerns)
                .unwrap_or_else(|| good(format!("healthy at {url}")))
        }
        Ok(reply) => failure(format!("unhealthy at {url} ({}); see its log", reply.status())),
        Err(error) => failure(format!("no answer from {url}: {}", net::explain(error))),
    }
}

/// The service can refuse a file that loads here, since it has an environment and a past of its own.
fn concerns(StatusView { config, paused, troubles, .. }: StatusView) -> Option<Finding> {
    let (problem, keys) = config.map(|it| (it.problem, it.needs_restart)).unwrap_or_default();
    let refused = problem.map(|it| failure(format!("It goes on with its last good config: {it}.")));
    let waiting = keys.iter().map(|key| warning(format!("The edit of {key} needs a restart.")));
    let paused = paused.map(|pause| warning(super::output::paused(&pause)));
    let both = |one: Finding, other: Finding| Finding(one.0.max(other.0), one.1 + " " + &other.1);
    let troubles = troubles.iter().map(|(place, trouble)| warning(format!("{place}: {trouble}.")));
    refused.into_iter().chain(troubles).chain(waiting).chain(paused).reduce(both)
}
