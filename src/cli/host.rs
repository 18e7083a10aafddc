//! Running the service in this process.

use std::net::{SocketAddr, TcpListener};

use actix_web::dev::ServerHandle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::Fault;
use crate::catalog::STARTER_AGENTS;
use crate::config::{Home, HomeLock};
use crate::http;
use crate::runtime::{Edges, Service};

pub struct Host {
    pub address: SocketAddr,
    service: Service,
    server: ServerHandle,
    _lock: HomeLock,
}

impl Host {
    pub async fn start(home: &Home, listen: Option<SocketAddr>) -> Result<Self, Fault> {
        let Some(lock) = home.lock()? else {
            let at = home
                .service_address()
                .map(|address| format!(" at http://{address}"))
                .unwrap_or_default();
            let home = home.root().display();
            return Err(Fault::Failed(format!(
                "{home} is in use: another Layby process is already running there{at}. Stop it, or choose another --home"
            )));
        };
        let edges = Edges::new(home.prepare(&lock, STARTER_AGENTS)?)?;
        if edges.main_model.name.scripted {
            tracing::info!("replies come from a {}, not from a model", edges.main_model.name.name);
        }
        // Before any run is woken, so that a taken port interrupts none.
        let listen = listen.unwrap_or(edges.config.listen);
        let cannot_listen = |error| Fault::Failed(format!("cannot listen on {listen}: {error}"));
        let listener = TcpListener::bind(listen).map_err(cannot_listen)?;
        // The standard library's backlog of 128 drops connections in a burst.
        rustix::net::listen(&listener, i32::MAX).map_err(|error| cannot_listen(error.into()))?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        lock.publish(address).map_err(cannot_listen)?;

        let store = edges.home.store();
        let service = Service::start(edges)
            .await
            .map_err(|error| Fault::Failed(format!("{}: {error}", store.display())))?;
        let server = http::serve(listener, service.clone()).map_err(cannot_listen)?;
        let handle = server.handle();
        actix::spawn(server);
        Ok(Self { address, service, server: handle, _lock: lock })
    }

    /// Answers and cancels are still taken while work drains.
    pub async fn stop(self, signals: &mut Signals) {
        self.service.hub().shut_down(signals.next()).await;
        self.server.stop(false).await;
    }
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

pub fn log_to_stderr(level: Level) {
    let targets = Targets::new().with_target("layby", level).with_default(Level::WARN);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}
