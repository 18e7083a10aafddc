//! A real PostgreSQL of the caller's own, and homes that share it as nodes.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{Home, Process, until_within};

pub struct Postgres {
    pub process: Process,
    pub port: u16,
    folder: TempDir,
}

impl Postgres {
    /// How the server stops as if it had crashed.
    pub const CRASH: Signal = Signal::QUIT;
    pub const SHUT_DOWN: Signal = Signal::INT;

    pub fn start() -> Self {
        // The server's user has to reach it.
        let folder = TempDir::new_in("/var/tmp").unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { process: launch(&folder, port), port, folder };
        server.await_start();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn restart(&mut self, how: Signal) {
        self.stop(how);
        self.process = launch(&self.folder, self.port);
        self.await_start();
    }

    fn stop(&mut self, how: Signal) {
        if self.process.0.try_wait().unwrap().is_none() {
            self.process.signal(how);
            self.process.exit();
        }
    }

    fn await_start(&self) {
        // The first start may have to install it.
        until_within(Duration::from_secs(600), "PostgreSQL", || self.try_query("select 1").ok());
    }

    /// The first column of the last row.
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap()
    }

    fn try_query(&self, sql: &str) -> Result<String, tokio_postgres::Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await?;
            tokio::spawn(connection);
            let value = |message| match message {
                SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
                _ => None,
            };
            Ok(client
                .simple_query(sql)
                .await?
                .into_iter()
                .rev()
                .find_map(value)
                .unwrap_or_default())
        })
    }
}

fn launch(folder: &TempDir, port: u16) -> Process {
    let log =
        std::fs::File::options().create(true).append(true).open(folder.path().join("log")).unwrap();
    let mut command =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/real/postgres-server"));
    command.arg(folder.path()).arg(port.to_string());
    Process(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop(Self::CRASH);
    }
}

impl Home {
    /// Makes it a node, with the key and token that all nodes have and the workspace of `shared`.
    pub fn join(self, shared: &Self, url: &str, settings: &str) -> Self {
        let config = self.read("layby.toml").unwrap();
        self.write("layby.toml", format!("{config}\n[store]\nurl = '{url}'\n{settings}\n"));
        for file in ["audit.key", "admin.token"] {
            self.write(file, hex::encode(format!("{file:-<32}")));
            std::fs::set_permissions(self.path(file), PermissionsExt::from_mode(0o600)).unwrap();
        }
        std::fs::create_dir_all(shared.path("workspace")).unwrap();
        let _ = std::fs::remove_dir_all(self.path("workspace"));
        std::os::unix::fs::symlink(shared.path("workspace"), self.path("workspace")).unwrap();
        self
    }
}
