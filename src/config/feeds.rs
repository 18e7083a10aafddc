//! `[[feeds]]`.

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::{Secrets, base_url};
use crate::domain::check_plain_name;

#[derive(Deserialize, JsonSchema)]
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
