//! `[store]`: the PostgreSQL database that several nodes share.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, net};

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio_postgres::config::{Host, SslMode};

use super::{ConfigError, Home, Secrets, read_toml};
use crate::domain::Span;

const SHORTEST_LEASE: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(600);
const EXAMPLE: &str = "postgres://USER:PASSWORD@HOST:5432/DATABASE";

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSection {
    pub url: Option<String>,
    ca_file: Option<PathBuf>,
    lease: Span,
    connections: usize,
}

impl Default for StoreSection {
    fn default() -> Self {
        Self { url: None, ca_file: None, lease: Span(Duration::from_secs(10)), connections: 8 }
    }
}

/// It has no `Debug`, and is displayed without its user and password.
#[derive(Clone, PartialEq)]
pub struct DatabaseConfig {
    pub connection: tokio_postgres::Config,
    pub ca_file: Option<PathBuf>,
    /// For reads. A node has three more.
    pub connections: usize,
    pub lease: Duration,
}

impl StoreSection {
    pub fn resolve(
        self,
        home: &Home,
        secrets: &mut Secrets,
    ) -> Result<Option<DatabaseConfig>, String> {
        let Self { url, ca_file, lease: Span(lease), connections } = self;
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease) {
            return Err("store.lease must be from 1s to 10m".into());
        } else if !(1..=1000).contains(&connections) {
            return Err("store.connections must be from 1 to 1000".into());
        }
        let Some(url) = url else { return Ok(None) };
        let mut connection =
            parse(secrets.resolve("store.url", &url)?.expose_secret(), ca_file.is_some())?;
        // One that is a common word would be blotted out of every message.
        let names = [connection.get_user(), connection.get_dbname()];
        let password = connection.get_password().map(String::from_utf8_lossy);
        if let Some(password) = password.filter(|it| !names.contains(&Some(it))) {
            secrets.keep(password.into_owned().into());
        }
        if connection.get_application_name().is_none() {
            connection.application_name("layby");
        }
        // A connection to a server that has vanished must fail while the lease lasts.
        let patience = lease.div_f32(2.0).max(SHORTEST_LEASE);
        connection.connect_timeout(patience).tcp_user_timeout(patience);
        connection.keepalives_idle(patience).keepalives_interval(SHORTEST_LEASE);
        let ca_file = ca_file.map(|file| home.root().join(file));
        Ok(Some(DatabaseConfig { connection, ca_file, connections, lease }))
    }
}

/// An error quotes nothing but an option's name.
fn parse(url: &str, has_ca_file: bool) -> Result<tokio_postgres::Config, String> {
    let wrong = |why: &str| format!("store.url {why}; it has the form {EXAMPLE}");
    let rest = url.split_once("://").filter(|(scheme, _)| {
        ["postgres", "postgresql"].iter().any(|it| it.eq_ignore_ascii_case(scheme))
    });
    let rest = rest.ok_or_else(|| wrong("is not a PostgreSQL URL"))?.1;
    // The rest of the password would be taken for a host or a name, and shown.
    if rest.rsplit_once('@').is_some_and(|(before, _)| before.contains(['@', '?'])) {
        return Err(wrong("has an `@` or a `?` that has to be written %40 or %3F"));
    }
    // Whenever there is TLS, the certificate and its name are checked.
    let rest = ["verify-full", "verify-ca"].iter().fold(rest.to_owned(), |rest, mode| {
        rest.replace(&format!("sslmode={mode}"), "sslmode=require")
    });
    let mut config: tokio_postgres::Config =
        format!("postgres://{rest}").parse().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            match cause.filter(|it| it.contains("option `") && !rest.contains("password=")) {
                Some(cause) if cause.contains("`sslrootcert`") => {
                    "store.url: name the certificate in store.ca_file".to_owned()
                }
                Some(cause) => wrong(&format!("cannot be read ({cause})")),
                None => wrong("cannot be read"),
            }
        })?;
    if config.get_hosts().is_empty() {
        return Err(wrong("names no host"));
    }
    if !rest.contains("sslmode=") {
        let is_near = config.get_hosts().iter().all(is_on_this_machine) && !has_ca_file;
        config.ssl_mode(if is_near { SslMode::Disable } else { SslMode::Require });
    }
    Ok(config)
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|it: net::IpAddr| it.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

impl DatabaseConfig {
    /// Reads only `[store]`, so that a stopped home's audit needs no model's key.
    pub fn load(home: &Home) -> Result<Option<Self>, ConfigError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct File {
            store: StoreSection,
        }
        let path = home.config();
        let file: Option<File> =
            path.symlink_metadata().is_ok().then(|| read_toml(&path)).transpose()?;
        let resolved = file.unwrap_or_default().store.resolve(home, &mut Secrets::new(home.root()));
        resolved.map_err(|problem| ConfigError::in_file(&path, problem))
    }

    pub fn uses_tls(&self) -> bool {
        self.connection.get_ssl_mode() != SslMode::Disable
    }
}

impl fmt::Display for DatabaseConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.connection;
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        let port = config.get_ports().first().unwrap_or(&5432);
        match config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "the database {name} at {host}:{port}"),
            Some(Host::Unix(folder)) => write!(f, "the database {name} in {}", folder.display()),
            None => write!(f, "the database {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_left_out_only_on_this_machine_or_when_the_url_says_so() {
        for (url, has_ca_file, mode) in [
            ("postgres://u@127.0.0.1/d", false, SslMode::Disable),
            ("PostgreSQL://u@localhost/d", false, SslMode::Disable),
            ("postgres:///d?host=/run/postgresql", false, SslMode::Disable),
            ("postgres://u@localhost/d", true, SslMode::Require),
            ("postgres://u@localhost,db.example.org/d", false, SslMode::Require),
            ("postgres://u@localhost/d?sslmode=verify-full", false, SslMode::Require),
            ("postgres://u@db.example.org/d?sslmode=disable", false, SslMode::Disable),
        ] {
            assert_eq!(parse(url, has_ca_file).unwrap().get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn an_error_names_the_cause_and_never_the_password() {
        for (url, cause) in [
            ("mysql://u:hunter22@h/d", "not a PostgreSQL URL"),
            ("postgres://u:hunter22@h:port/d", "`port`"),
            ("postgres://u:hunter22@h/d?sslmod=require", "`sslmod`"),
            ("postgres://u:hunter22@h/d?sslrootcert=ca.pem", "store.ca_file"),
            ("postgres://u:hunter22@/d", "no host"),
            ("postgres://u:a@hunter22@h/d", "%40"),
            ("postgres://h/d?password=a@b/hunter22", "%40"),
            ("postgres://h/d?password=a&hunter22=b", "cannot be read"),
        ] {
            let problem = parse(url, false).unwrap_err();
            assert!(problem.contains(cause) && !problem.contains("hunter22"), "{problem}");
        }
    }
}
