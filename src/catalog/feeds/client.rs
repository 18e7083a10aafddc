//! Reading a feed's documents and files.

use reqwest::{Client, Url};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;

use super::digest_of;
use crate::config::Feed;
use crate::domain::{limits, text};
use crate::net;

pub struct Reader<'a> {
    feed: &'a Feed,
    root: Url,
    client: Client,
}

fn client(url: &str) -> Result<Client, String> {
    net::client_for(url).timeout(2 * limits::WEB_TIME).build().map_err(net::explain)
}

impl<'a> Reader<'a> {
    pub fn new(feed: &'a Feed) -> Result<Self, String> {
        let root = Url::parse(&format!("{}/", feed.url)).map_err(|error| error.to_string())?;
        Ok(Self { client: client(&feed.url)?, root, feed })
    }

    /// A path is taken from the feed's root, whether or not it begins with a slash.
    fn locate(&self, link: &str) -> Result<Url, String> {
        self.root
            .join(link.trim_start_matches('/'))
            .map_err(|error| format!("{}: {error}", text::excerpt(link, limits::JOB_ABOUT)))
    }

    /// `None` for a 404. Some servers put the root's own path before a link.
    async fn get(&self, link: &str, most: usize) -> Result<Option<Vec<u8>>, String> {
        let below = link.strip_prefix(self.root.path()).filter(|_| self.root.path() != "/");
        match (self.get_from_root(link, most).await?, below) {
            (None, Some(below)) => self.get_from_root(below, most).await,
            (found, _) => Ok(found),
        }
    }

    /// The key goes only to the feed's own server.
    async fn get_from_root(&self, link: &str, most: usize) -> Result<Option<Vec<u8>>, String> {
        let url = self.locate(link)?;
        let fault = |problem: String| {
            format!("{}: {problem}", text::excerpt(url.path(), limits::JOB_ABOUT))
        };
        let request = match (url.origin() == self.root.origin(), &self.feed.api_key) {
            (true, Some(key)) => self.client.get(url.clone()).bearer_auth(key.expose_secret()),
            (true, None) => self.client.get(url.clone()),
            (false, _) => client(url.as_str())?.get(url.clone()),
        };
        let response = request.send().await.map_err(|error| fault(net::explain(error)))?;
        match response.status() {
            status if status == 404 => return Ok(None),
            status if status != 200 => return Err(fault(status.to_string())),
            _ => {}
        }
        let bytes = net::body_up_to(response, most + 1)
            .await
            .map_err(|error| fault(net::explain(error)))?;
        if bytes.len() > most {
            Err(fault(format!("it has more than {most} bytes")))
        } else {
            Ok(Some(bytes))
        }
    }

    pub async fn any_document<T: DeserializeOwned>(&self, link: &str) -> Result<Option<T>, String> {
        let read = |bytes: Vec<u8>| {
            serde_json::from_str(&crate::config::decode_text(&bytes)?)
                .map_err(|error| error.to_string())
        };
        self.get(link, limits::FEED_INDEX)
            .await?
            .map(read)
            .transpose()
            .map_err(|problem| format!("{link}: {problem}"))
    }

    pub async fn document<T: DeserializeOwned>(&self, link: &str) -> Result<T, String> {
        self.any_document(link).await?.ok_or_else(|| format!("{link}: not found"))
    }

    pub async fn file(&self, link: &str, digest: &str, most: usize) -> Result<Vec<u8>, String> {
        let bytes = self.get(link, most).await?.ok_or("its file is not found")?;
        match digest_of(&bytes).eq_ignore_ascii_case(digest) {
            true => Ok(bytes),
            false => Err("its file does not have the digest that the feed gives".into()),
        }
    }
}
