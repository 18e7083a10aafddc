use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Fault;
use crate::config::Home;
use crate::domain::{SessionId, limits};
use crate::http::view::List;
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Talks to a home's service, as `admin` or as the owner of `LAYBY_TOKEN`.
#[derive(Clone)]
pub struct Client {
    home: Home,
    token: SecretString,
    http: reqwest::Client,
}

impl Client {
    pub fn new(home: &Home) -> Result<Self, Fault> {
        base_url(home)?;
        let token = match std::env::var("LAYBY_TOKEN") {
            Ok(token) if !token.trim().is_empty() => token.trim().into(),
            _ => home.admin_token()?,
        };
        let http = net::client_for("http:")
            .no_proxy()
            .read_timeout(TIMEOUT)
            .build()
            .map_err(unreachable)?;
        Ok(Self { home: home.clone(), token, http })
    }

    pub async fn get<Reply: DeserializeOwned>(&self, path: &str) -> Result<Reply, Fault> {
        send(self.request(Method::GET, path)?).await?.json().await.map_err(unreachable)
    }

    pub async fn post<Reply: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<Reply, Fault> {
        send(self.request(Method::POST, path)?.json(body)).await?.json().await.map_err(unreachable)
    }

    /// Every page. `path` must have a query.
    pub async fn list<Item: DeserializeOwned>(&self, path: &str) -> Result<List<Item>, Fault> {
        let mut all = List { items: Vec::new(), next: Some(String::new()) };
        while let Some(after) = all.next {
            let page: List<Item> =
                self.get(&format!("{path}&limit={}&after={after}", limits::PAGE_ITEMS)).await?;
            all.items.extend(page.items);
            all.next = page.next;
        }
        Ok(all)
    }

    pub async fn events(&self, session: SessionId, after: u64) -> Result<Response, Fault> {
        send(self.request(Method::GET, &format!("/v1/sessions/{session}/events?after={after}"))?)
            .await
    }

    /// The address is looked up each time, because a service that is started again may have another.
    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        Ok(self
            .http
            .request(method, base_url(&self.home)? + path)
            .bearer_auth(self.token.expose_secret()))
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
