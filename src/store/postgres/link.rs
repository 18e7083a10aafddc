//! Connections to the database, and what to do when one fails.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool, PoolError};
use futures_util::{StreamExt, TryStreamExt, stream};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::{mpsc, watch};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Error, Notification, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::DatabaseConfig;
use crate::domain::limits;
use crate::store::{Result, StoreError};

/// Plans are cached, and one made while a table was empty would go on scanning it. A commit that
/// the server's own setting lets go unsynced could be acknowledged and lost.
const SETTINGS: &str = "set enable_seqscan = off; set jit = off; set statement_timeout = 0;
    set default_transaction_isolation = 'read committed'; set client_min_messages = error;
    select set_config('synchronous_commit', 'on', false)
    where current_setting('synchronous_commit') = 'off'";
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct Link {
    config: tokio_postgres::Config,
    tls: MakeRustlsConnect,
    pool: Pool,
    failure: watch::Sender<Option<StoreError>>,
    /// A node waits for the database until its lease is over. A command gives up at once.
    is_patient: bool,
}

pub enum Fault {
    /// The connection is gone, or the server is starting, stopping or full.
    Passing(String),
    Lasting(StoreError),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let class = error.code().map(|code| code.code().get(..2).unwrap_or_default());
        match class {
            None | Some("08" | "40" | "57") => Self::Passing(describe(&error)),
            Some("53") if error.code().is_some_and(|it| it.code() == "53300") => {
                Self::Passing(describe(&error))
            }
            // Only this value is at fault.
            Some("22" | "54") => Self::Lasting(StoreError::Damaged(describe(&error))),
            Some(_) => Self::Lasting(StoreError::Unavailable(describe(&error))),
        }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::Passing(other.to_string()),
        }
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::Unavailable(describe(&error))
    }
}

/// Without the server's detail, which can quote a record.
fn describe(error: &Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(server), _) => server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn unavailable(cause: impl ToString) -> StoreError {
    StoreError::Unavailable(cause.to_string())
}

/// Always checks the server's certificate and its name.
fn tls(database: &DatabaseConfig) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider.clone());
    let builder = builder.with_safe_default_protocol_versions().map_err(unavailable)?;
    let mut roots = rustls::RootCertStore::empty();
    let builder = match &database.ca_file {
        Some(file) => {
            let in_file = |why: String| unavailable(format!("{}: {why}", file.display()));
            let found =
                CertificateDer::pem_file_iter(file).map_err(|it| in_file(it.to_string()))?;
            if roots.add_parsable_certificates(found.flatten()).0 == 0 {
                return Err(in_file("it holds no certificate in PEM form".into()));
            }
            builder.with_root_certificates(roots)
        }
        None if !database.uses_tls() => builder.with_root_certificates(roots),
        None => {
            let system = rustls_platform_verifier::Verifier::new(provider).map_err(unavailable)?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(system))
        }
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

impl Link {
    pub fn new(database: &DatabaseConfig, is_patient: bool) -> Result<Self> {
        let (config, tls) = (database.connection.clone(), tls(database)?);
        let set_up = deadpool_postgres::Hook::async_fn(|client, _| {
            Box::pin(async {
                client.batch_execute(SETTINGS).await.map_err(deadpool_postgres::HookError::Backend)
            })
        });
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(database.connections)
            .post_create(set_up);
        let pool = pool.build().map_err(unavailable)?;
        Ok(Self { config, tls, pool, failure: watch::Sender::new(None), is_patient })
    }

    /// One of the caller's own. The receiver ends with it.
    pub async fn listen(&self) -> Result<(Client, mpsc::UnboundedReceiver<Notification>), Error> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
        let (heard, notifications) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    let _ = heard.send(notification);
                }
            }
        });
        client.batch_execute(SETTINGS).await?;
        Ok((client, notifications))
    }

    pub async fn connect(&self) -> Result<Client, Error> {
        Ok(self.listen().await?.0)
    }

    /// The first cause is the one that counts.
    pub fn fail(&self, cause: StoreError) {
        self.failure.send_if_modified(|failure| failure.get_or_insert(cause.clone()) == &cause);
        self.pool.close();
    }

    pub async fn failure(&self) -> StoreError {
        let mut failure = self.failure.subscribe();
        let cause = failure.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        cause.unwrap_or_else(|| unavailable("it is closed"))
    }

    pub async fn unless_failed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            failure = self.failure() => Err(failure),
            done = work => done,
        }
    }

    /// Returns `Ok` when it is time to try again.
    pub async fn weather(&self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Passing(cause) if self.is_patient => {
                tracing::debug!("the database is tried again: {cause}");
                tokio::time::sleep(RETRY_PAUSE).await;
                Ok(())
            }
            Fault::Passing(cause) => Err(unavailable(cause)),
            Fault::Lasting(damage @ StoreError::Damaged(_)) => Err(damage),
            Fault::Lasting(failure) => {
                self.fail(failure.clone());
                Err(failure)
            }
        }
    }

    /// The statement must be one that can run twice.
    pub async fn rows(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        Ok(self.query(sql, parameters, Planning::Once, usize::MAX).await?.0)
    }

    pub async fn row(&self, sql: &str, parameters: Parameters<'_>) -> Result<Option<Row>> {
        Ok(self.rows(sql, parameters).await?.pop())
    }

    /// Also tells whether rows were left unread, for the page's size.
    pub async fn page(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        planning: Planning,
    ) -> Result<(Vec<Row>, bool)> {
        self.query(sql, parameters, planning, limits::PAGE_BYTES).await
    }

    async fn query(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        planning: Planning,
        most_bytes: usize,
    ) -> Result<(Vec<Row>, bool)> {
        self.unless_failed(async {
            loop {
                match self.try_query(sql, parameters, planning, most_bytes).await {
                    Ok(found) => return Ok(found),
                    Err(fault) => self.weather(fault).await?,
                }
            }
        })
        .await
    }

    async fn try_query(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        planning: Planning,
        most_bytes: usize,
    ) -> Result<(Vec<Row>, bool), Fault> {
        let client = self.pool.get().await?;
        let statement = match planning {
            Planning::Once => client.prepare_cached(sql).await?,
            Planning::EachTime => client.prepare(sql).await?,
        };
        let parameters: Vec<&(dyn ToSql + Sync)> = parameters.to_vec();
        let mut found = std::pin::pin!(client.query_raw(&statement, parameters).await?);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = found.try_next().await? {
            if bytes > most_bytes {
                return Ok((rows, true));
            }
            bytes += row.raw_size_bytes();
            rows.push(row);
        }
        Ok((rows, false))
    }
}

#[derive(Clone, Copy)]
pub enum Planning {
    Once,
    /// For a statement whose best plan depends on its parameters.
    EachTime,
}
