use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use uuid::Uuid;

use super::Fault;
use crate::config::Home;
use crate::domain::limits;
use crate::http::view::List;
use crate::net;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(60);

/// Talks to a home's service, as `admin` or as the owner of `LAYBY_TOKEN`.
#[derive(Clone)]
pub struct Client {
    home: Home,
    token: SecretString,
    http: reqwest::Client,
    patience: Option<Duration>,
}

impl Client {
    pub fn new(home: &Home) -> Result<Self, Fault> {
        if !home.token_file().exists() {
            base_url(home)?;
        }
        let token = match std::env::var("LAYBY_TOKEN") {
            Ok(token) if !token.trim().is_empty() => token.trim().into(),
            _ => home.admin_token()?,
        };
        let http = net::client_for("http:")
            .no_proxy()
            .read_timeout(TIMEOUT)
            .build()
            .map_err(unreachable)?;
        Ok(Self { home: home.clone(), token, http, patience: None })
    }

    pub async fn get<Reply: DeserializeOwned>(&self, path: &str) -> Result<Reply, Fault> {
        self.download(path).await?.json().await.map_err(unreachable)
    }

    pub async fn post<Reply: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl serde::Serialize,
    ) -> Result<Reply, Fault> {
        // A key is stored for days, so it is sent only if the request may be repeated.
        let key = self.patience.map(|_| Uuid::now_v7().to_string());
        let keyed = |request: RequestBuilder| {
            key.iter().fold(request, |request, key| request.header("idempotency-key", key))
        };
        self.send(Method::POST, path, |request| keyed(request).json(body))
            .await?
            .json()
            .await
            .map_err(unreachable)
    }

    pub async fn upload<Reply: DeserializeOwned>(
        &self,
        path: &str,
        body: String,
    ) -> Result<Reply, Fault> {
        let sent = self.send(Method::POST, path, |request| request.body(body.clone()));
        sent.await?.json().await.map_err(unreachable)
    }

    /// Repeats a request for this long while the service is away.
    pub fn patient(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Every page.
    pub async fn list<Item: DeserializeOwned>(&self, path: &str) -> Result<List<Item>, Fault> {
        self.list_from(path, String::new(), |_| false).await
    }

    /// The pages after a cursor, until there are enough items.
    pub async fn list_from<Item: DeserializeOwned>(
        &self,
        path: &str,
        after: String,
        is_enough: impl Fn(&[Item]) -> bool,
    ) -> Result<List<Item>, Fault> {
        let mut all = List { items: Vec::new(), next: Some(after) };
        while let Some(after) = all.next.take_if(|_| !is_enough(&all.items)) {
            let joint = if path.contains('?') { '&' } else { '?' };
            let page: List<Item> = self
                .get(&format!("{path}{joint}limit={}&after={after}", limits::PAGE_ITEMS))
                .await?;
            all.items.extend(page.items);
            all.next = page.next;
        }
        Ok(all)
    }

    pub async fn download(&self, path: &str) -> Result<Response, Fault> {
        self.send(Method::GET, path, |request| request).await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Fault> {
        let began = Instant::now();
        loop {
            // The address is looked up each time, because a service that is started again may have another.
            let attempt = async {
                let request = self.http.request(method.clone(), base_url(&self.home)? + path);
                send(fill(request.bearer_auth(self.token.expose_secret()))).await
            };
            let fault = match attempt.await {
                Ok(response) => return Ok(response),
                Err(fault) => fault,
            };
            let is_final = matches!(&fault, Fault::Refused(problem) if problem.get("status") != Some(&503.into()));
            if is_final || self.patience.is_none_or(|patience| began.elapsed() > patience) {
                return Err(fault);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

fn base_url(home: &Home) -> Result<String, Fault> {
    let none = || {
        Fault::Failed(format!(
            "no service is running in {}; start one with `layby serve`",
            home.root().display()
        ))
    };
    home.service_address().map(|address| format!("http://{address}")).ok_or_else(none)
}

async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    let response = request.send().await.map_err(unreachable)?;
    if response.status().is_success() {
        return Ok(response);
    }
    Err(Fault::Refused(response.json().await.map_err(unreachable)?))
}

pub fn unreachable(error: reqwest::Error) -> Fault {
    Fault::Failed(format!("the service does not answer: {}", net::explain(error)))
}
