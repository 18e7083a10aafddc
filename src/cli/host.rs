//! Running the service in this process.

use std::io::{IsTerminal, Write};
use std::net::{SocketAddr, TcpListener};

use actix_web::dev::ServerHandle;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output::Output;
use super::{Fault, login_link};
use crate::catalog::STARTER_AGENTS;
use crate::config::{ConfigError, Home, HomeLock, Listen};
use crate::domain::Audience;
use crate::http;
use crate::http::view::Tenure;
use crate::policy::Sandbox;
use crate::runtime::{Edges, Extensions, Service, StartError};
use crate::store::Location;
use crate::tools::sandbox;

pub struct Host {
    pub address: SocketAddr,
    service: Service,
    server: ServerHandle,
    _lock: HomeLock,
}

impl Host {
    pub async fn start(
        home: &Home,
        extensions: &Extensions,
        listen: Option<SocketAddr>,
        tenure: Tenure,
    ) -> Result<Self, Fault> {
        let lock = lock(home)?;
        require_key_of_other_nodes(home).await?;
        // Caught, so that a limit on file size is a failed write like any other and does not kill us.
        let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()));
        let edges = Edges::new(home.prepare(&lock, STARTER_AGENTS)?, extensions)?;
        let settings = edges.settings();
        if settings.models.main().scripted {
            tracing::info!("replies come from a {}, not from a model", settings.models.main().name);
        }
        if settings.config.database.is_some() && Location::new(home, None).has_store().await? {
            tracing::warn!(
                "store.url is set, so {} is not used; `layby export` and `layby import` move what it holds",
                home.store().display()
            );
        }
        settings.sandbox.clear_scratch();
        if let Some(shortfall) = sandbox::status().shortfall() {
            let requires =
                |it: &&Audience| edges.policy(**it).file.sandbox == Some(Sandbox::Required);
            if let Some(audience) = Audience::ALL.iter().find(requires) {
                let problem = format!("sandbox = \"required\", but {shortfall}");
                return Err(ConfigError::in_file(&home.policy(*audience), problem).into());
            }
            tracing::warn!("{shortfall}");
        }
        // Before any run is woken, so that a taken port interrupts none.
        let listen = listen.unwrap_or(settings.config.listen);
        let cannot_listen = |error| Fault::Failed(format!("cannot listen on {listen}: {error}"));
        let listener = TcpListener::bind(listen).map_err(cannot_listen)?;
        // The standard library's backlog of 128 drops connections in a burst.
        rustix::net::listen(&listener, i32::MAX).map_err(|error| cannot_listen(error.into()))?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        lock.publish(address).map_err(cannot_listen)?;

        let service = Service::start(edges).await.map_err(|error| match error {
            StartError::Store(_) => Fault::Failed(format!("{}: {error}", settings.location)),
            StartError::ModelNeeded(_) => ConfigError::in_file(home.root(), error).into(),
        })?;
        let server = http::serve(listener, service.clone(), tenure).map_err(cannot_listen)?;
        let handle = server.handle();
        actix::spawn(server);
        Ok(Self { address, service, server: handle, _lock: lock })
    }

    pub fn has_work(&self) -> bool {
        !self.service.hub().is_at_rest()
    }

    pub async fn until_at_rest(&self) {
        self.service.hub().until_at_rest().await;
    }

    /// Answers and cancels are still taken while work drains.
    pub async fn stop(self, signals: &mut Signals) {
        self.service.hub().shut_down(signals.next()).await;
        self.server.stop(false).await;
    }
}

/// A new key would begin a chain that nobody else can verify.
async fn require_key_of_other_nodes(home: &Home) -> Result<(), Fault> {
    if !home.audit_key().exists()
        && let Ok(location @ Location::Database(_)) = Location::of(home)
        && location.has_store().await.is_ok_and(|has_store| has_store)
    {
        let problem = format!(
            "it is missing, and {location} has an audit already. Copy it from another node"
        );
        return Err(ConfigError::in_file(&home.audit_key(), problem).into());
    }
    Ok(())
}

pub fn lock(home: &Home) -> Result<HomeLock, Fault> {
    home.lock()?.ok_or_else(|| {
        let at = home.service_address().map(|it| format!(" at http://{it}")).unwrap_or_default();
        let (home, remedy) = (home.root().display(), "Stop it, or choose another --home");
        Fault::Failed(format!(
            "{home} is in use: another Layby process is already running there{at}. {remedy}"
        ))
    })
}

/// SIGTERM and SIGINT.
pub struct Signals(Signal, Signal);

impl Signals {
    pub fn new() -> Result<Self, Fault> {
        let listen = |kind| {
            signal(kind)
                .map_err(|error| Fault::Failed(format!("cannot listen for signals: {error}")))
        };
        Ok(Self(listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn log_to_stderr(level: Level) {
    log_to_stderr_as(LogFormat::Text, level);
}

pub fn log_to_stderr_as(format: LogFormat, level: Level) {
    let targets = Targets::new().with_target("layby", level).with_default(Level::WARN);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}

pub async fn serve(
    home: &Home,
    extensions: &Extensions,
    listen: Option<Listen>,
    log_format: LogFormat,
    output: Output,
) -> Result<(), Fault> {
    log_to_stderr_as(log_format, Level::INFO);
    let mut signals = Signals::new()?;
    let host =
        Host::start(home, extensions, listen.map(|listen| listen.0), Tenure::Lasting).await?;
    let url = format!("http://{}", host.address);
    output.show(&json!({"listening": url}), || format!("listening on {url}"));
    // Whatever is no terminal may be a log.
    if std::io::stdout().is_terminal()
        && !output.json
        && let Ok(link) = login_link(home, None).await
    {
        let _ =
            writeln!(std::io::stdout(), "Open the console (this link works once): {}", link.url);
    }
    signals.next().await;
    tracing::info!("stopping; a second signal cuts the grace time short");
    host.stop(&mut signals).await;
    Ok(())
}
