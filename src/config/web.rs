//! `[web]` and `[[feeds]]`.

use secrecy::SecretString;
use serde::Deserialize;

use super::{Secrets, base_url};
use crate::domain::check_plain_name;

const BRAVE: &str = "https://api.search.brave.com";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSection {
    searxng_url: Option<String>,
    pub brave_key: Option<String>,
    brave_url: Option<String>,
}

#[derive(Clone)]
pub struct SearchEngine {
    pub url: String,
    /// With none it is SearXNG.
    pub brave_key: Option<SecretString>,
}

impl WebSection {
    pub fn resolve(&self, secrets: &mut Secrets) -> Result<Option<SearchEngine>, String> {
        Ok(match (&self.searxng_url, &self.brave_key) {
            (Some(_), Some(_)) => {
                return Err("web: give `searxng_url` or `brave_key`, not both".into());
            }
            (Some(url), None) => {
                let url = base_url("web.searxng_url", url)?.trim_end_matches("/search").to_owned();
                Some(SearchEngine { url, brave_key: None })
            }
            (None, Some(key)) => Some(SearchEngine {
                url: base_url("web.brave_url", self.brave_url.as_deref().unwrap_or(BRAVE))?,
                brave_key: Some(secrets.resolve("web.brave_key", key)?),
            }),
            (None, None) => None,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeedSection {
    name: String,
    url: String,
    pub api_key: Option<String>,
}

#[derive(Clone)]
pub struct Feed {
    pub name: String,
    pub url: String,
    pub api_key: Option<SecretString>,
}

/// In their order. Each is the name of a folder.
pub fn feed_names(sections: &[FeedSection]) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for name in sections.iter().map(|it| it.name.trim().to_lowercase()) {
        check_plain_name(&name).map_err(|problem| format!("feeds: the name {problem}"))?;
        if names.contains(&name) {
            return Err(format!("feeds: two are named `{name}`"));
        }
        names.push(name);
    }
    Ok(names)
}

pub fn feeds(sections: &[FeedSection], secrets: &mut Secrets) -> Result<Vec<Feed>, String> {
    let resolve = |(name, FeedSection { url, api_key, .. }): (String, &FeedSection)| {
        let api_key =
            api_key.as_ref().map(|it| secrets.resolve(&format!("the api_key of feed {name}"), it));
        Ok(Feed {
            url: base_url(&format!("the url of feed {name}"), url)?,
            api_key: api_key.transpose()?,
            name,
        })
    };
    feed_names(sections)?.into_iter().zip(sections).map(resolve).collect()
}
