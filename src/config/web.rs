//! `[web]`.

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::{Secrets, base_url};

const BRAVE: &str = "https://api.search.brave.com";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WebSection {
    searxng_url: Option<String>,
    pub brave_api_key: Option<String>,
    brave_url: Option<String>,
}

#[derive(Clone)]
pub struct SearchEngine {
    pub url: String,
    /// With none it is SearXNG.
    pub brave_api_key: Option<SecretString>,
}

impl WebSection {
    pub fn resolve(&self, secrets: &mut Secrets) -> Result<Option<SearchEngine>, String> {
        Ok(match (&self.searxng_url, &self.brave_api_key) {
            (Some(_), Some(_)) => {
                return Err("web: give `searxng_url` or `brave_api_key`, not both".into());
            }
            (Some(url), None) => {
                let url = base_url("web.searxng_url", url)?.trim_end_matches("/search").to_owned();
                Some(SearchEngine { url, brave_api_key: None })
            }
            (None, Some(key)) => Some(SearchEngine {
                url: base_url("web.brave_url", self.brave_url.as_deref().unwrap_or(BRAVE))?,
                brave_api_key: Some(secrets.resolve("web.brave_api_key", key)?),
            }),
            (None, None) => None,
        })
    }
}
