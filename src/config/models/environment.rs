//! The providers and the model that environment variables stand for.

use secrecy::SecretString;

use super::provider::Provider;
use super::schema::{Kind, ProviderSection};
use crate::config::{Secrets, base_url};
use crate::provider::{PROVIDERS, ProviderKind, openai};

/// The name of the provider at `LAYBY_BASE_URL`, which takes the place of OpenAI and gets its key.
const SERVER: &str = "env";

pub struct Environment {
    accounts: Vec<Variables>,
    url: Option<String>,
    model: Option<String>,
}

/// Those of one kind of provider.
struct Variables {
    kind: &'static ProviderKind,
    url: Option<String>,
    key: Option<SecretString>,
}

impl Environment {
    /// A key is a secret whether or not it is used.
    pub fn read(variable: impl Fn(&str) -> Option<String>, secrets: &mut Secrets) -> Self {
        let set = |name| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let accounts = PROVIDERS.iter().map(|kind| Variables {
            kind,
            url: kind.url_variable.and_then(set),
            key: set(kind.key_variable).map(|key| secrets.keep(key.into())),
        });
        Self { accounts: accounts.collect(), url: set("LAYBY_BASE_URL"), model: set("LAYBY_MODEL") }
    }

    /// For a provider that names neither. With a URL beside it, a key is that server's.
    pub fn url_and_key(&self, kind: Kind) -> (Option<String>, Option<SecretString>) {
        let own = self.accounts.iter().find(|it| it.kind.name == kind.name());
        own.map(|it| (it.url.clone(), it.key.clone())).unwrap_or_default()
    }

    pub fn providers(&self) -> Vec<Provider> {
        let provider = |Variables { kind, url, key }: &Variables| {
            let is_server = self.url.is_some() && kind.name == openai::KIND.name;
            let (name, url) = if is_server { (SERVER, &self.url) } else { (kind.name, url) };
            let section = ProviderSection::new(Kind::Served(kind), url.clone());
            (is_server || key.is_some()).then(|| Provider::ambient(name, section, key.clone()))
        };
        self.accounts.iter().filter_map(provider).collect()
    }

    /// The main model of a home that names none, as `provider/model`.
    pub fn choice(&self) -> Result<Option<String>, String> {
        let model = self.model.as_deref();
        if let Some(url) = &self.url {
            base_url("LAYBY_BASE_URL", url)?;
            let unnamed = "no model is named here, and LAYBY_BASE_URL is set without LAYBY_MODEL";
            return Ok(Some(format!("{SERVER}/{}", model.ok_or(unnamed)?)));
        }
        let keyed = || self.accounts.iter().filter(|it| it.key.is_some());
        let name = model.unwrap_or_default().to_ascii_lowercase();
        let chosen = keyed().find(|it| name.starts_with(it.kind.family)).or(keyed().next());
        let Some(Variables { kind, url, .. }) = chosen else {
            let keys = Vec::from_iter(PROVIDERS.iter().map(|kind| kind.key_variable)).join(" or ");
            let problem = format!(
                "no model is named here, and LAYBY_MODEL is set without LAYBY_BASE_URL, {keys}"
            );
            return model.map_or(Ok(None), |_| Err(problem));
        };
        if let Some((variable, url)) = kind.url_variable.zip(url.as_ref()) {
            base_url(variable, url)?;
        }
        Ok(Some(format!("{}/{}", kind.name, model.unwrap_or(kind.usual_model))))
    }
}
