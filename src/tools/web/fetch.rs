use std::net::{IpAddr, SocketAddr};

use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{address, bounded, readable};
use crate::domain::{Permission, Subject, ToolKind, ToolResult, limits, text};
use crate::net;
use crate::tools::{Reach, Tool};

const ACCEPT: &str = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.1";
const URL_SHOWN: usize = 2000;

/// What the policy says of hosts, for the run that fetches.
pub trait Hosts: Send + Sync {
    /// The rules by which a fetch of this URL would need a yes. `None` if it would be denied.
    fn asking_rules(&self, url: &str) -> Option<Vec<String>>;

    /// The strictest word of the rules that name this host, and whose `arguments` fit the URL.
    fn word_on(&self, host: &str, url: &str) -> Option<Permission>;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebFetch {
    /// With http:// or https://.
    url: String,
}

impl Tool for WebFetch {
    const NAME: &str = "web_fetch";
    const DESCRIPTION: &str = include_str!("../descriptions/web_fetch.md");
    const KIND: ToolKind = ToolKind::ReadOnly;
    const SUBJECT: Subject = Subject::Opaque;

    async fn run(self, reach: Reach) -> ToolResult {
        bounded(&reach, fetch(&self.url, &*reach.hosts)).await
    }
}

impl WebFetch {
    pub const NAME: &str = <Self as Tool>::NAME;
}

async fn fetch(written: &str, hosts: &dyn Hosts) -> Result<String, String> {
    let mut url = Url::parse(written).map_err(|error| format!("that is no URL: {error}"))?;
    let first = url.origin();
    let answered = hosts.asking_rules(written).unwrap_or_default();
    for hop in 0..=limits::WEB_REDIRECTS {
        let judged = if hop == 0 { written } else { url.as_str() };
        let response = get(&url, judged, hosts).await?;
        let location =
            net::header(&response, "location").filter(|_| response.status().is_redirection());
        let Some(location) = location else {
            return read(response, &url).await;
        };
        let next =
            url.join(location).map_err(|error| format!("it redirects to no URL: {error}"))?;
        // Consent was to the first site, under the rules that asked. An upgrade to TLS stays on it.
        let is_upgrade = next.scheme() == "https"
            && next.port().is_none()
            && next.host() == url.host()
            && url.origin() == first;
        let is_answered = |rule| (next.origin() == first || is_upgrade) && answered.contains(rule);
        if !hosts.asking_rules(next.as_str()).as_ref().is_some_and(|it| it.iter().all(is_answered))
        {
            return Err(format!(
                "it redirects to {}, which needs a call of its own",
                text::head(next.as_str(), URL_SHOWN)
            ));
        }
        url = next;
    }
    Err(format!("it redirects more than {} times", limits::WEB_REDIRECTS))
}

/// A rule that names the host opens whatever that leads to. One that names the address must allow
/// it outright, or any name could be a way round its approvers.
fn may_connect(host: &str, address: IpAddr, url: &str, hosts: &dyn Hosts) -> bool {
    let written = match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    };
    match (hosts.word_on(host, url), hosts.word_on(&written, url)) {
        (_, Some(Permission::Deny)) => false,
        (Some(Permission::Allow | Permission::Ask), _) | (_, Some(Permission::Allow)) => true,
        _ => address::is_public(address),
    }
}

/// The name is looked up once, and only the addresses that were judged are tried.
/// `judged` is the URL as the policy saw it.
async fn get(url: &Url, judged: &str, hosts: &dyn Hosts) -> Result<Response, String> {
    let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
    let host = host.ok_or("only http and https URLs can be fetched")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL cannot carry a user or a password".into());
    }
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), 0)).await;
    let mut addresses: Vec<SocketAddr> =
        found.map_err(|error| format!("{host}: {error}"))?.collect();
    addresses.retain(|it| may_connect(host.trim_end_matches('.'), it.ip(), judged, hosts));
    if addresses.is_empty() {
        return Err(format!(
            "{host} is a private, loopback or link-local address, or one that a rule denies, and no rule of the policy opens it"
        ));
    }
    // A proxy would look the name up again.
    let client =
        net::client_for(url.as_str()).no_proxy().resolve_to_addrs(host, &addresses).build();
    client
        .map_err(net::explain)?
        .get(url.clone())
        .header("accept", ACCEPT)
        .send()
        .await
        .map_err(net::explain)
}

async fn read(response: Response, url: &Url) -> Result<String, String> {
    let (status, kind) = (
        response.status(),
        net::header(&response, "content-type").unwrap_or_default().to_lowercase(),
    );
    let mut bytes = net::body_up_to(response, limits::WEB_PAGE + 1).await.map_err(net::explain)?;
    let cut = (bytes.len() > limits::WEB_PAGE)
        .then(|| format!("\n[cut: only its first {} bytes were read]", limits::WEB_PAGE));
    bytes.truncate(limits::WEB_PAGE);
    let (page, url_shown) =
        (readable::text_of(&bytes, &kind, url).await, text::head(url.as_str(), URL_SHOWN));
    match status.is_success() {
        true => Ok(format!(
            "[{url_shown}]\n{}{}",
            text::bounded(&page?, limits::CUSTOM_OUTPUT),
            cut.unwrap_or_default()
        )),
        false => Err(format!(
            "{url_shown} answered {status}\n{}",
            text::head(&page.unwrap_or_default(), limits::NOTE)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Hosts for (&str, Permission) {
        fn asking_rules(&self, _: &str) -> Option<Vec<String>> {
            None
        }

        fn word_on(&self, host: &str, _: &str) -> Option<Permission> {
            (host == self.0).then_some(self.1)
        }
    }

    #[test]
    fn a_private_address_is_open_only_as_far_as_a_rule_names_it() {
        use Permission::*;
        for (rule, host, address, expected) in [
            (("other.example", Allow), "a.example", "8.8.8.8", true),
            (("other.example", Allow), "a.example", "10.0.0.1", false),
            (("wiki.corp", Allow), "wiki.corp", "10.0.0.1", true),
            (("wiki.corp", Ask), "wiki.corp", "fd00::1", true),
            (("10.0.0.1", Allow), "a.example", "::ffff:10.0.0.1", true),
            (("10.0.0.1", Ask), "10.0.0.1", "10.0.0.1", true),
            (("10.0.0.1", Ask), "a.example", "10.0.0.1", false),
            (("8.8.8.8", Deny), "a.example", "8.8.8.8", false),
        ] {
            assert_eq!(
                may_connect(host, address.parse().unwrap(), "", &rule),
                expected,
                "{rule:?} {host}"
            );
        }
    }
}
