//! Who a browser is, and that a post comes from our own page.

use std::net::IpAddr;
use std::ops::Deref;

use actix_web::{FromRequest, HttpRequest, dev, web};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::Utc;
use futures_util::future::LocalBoxFuture;
use maud::{Markup, html};
use subtle::ConstantTimeEq;

use super::frame::Sorry;
use crate::domain::{PersonId, Time, limits, text, to_json};
use crate::http::problem::{Code, Problem};
use crate::http::request::{self, Call, header};
use crate::runtime::Hub;

/// Someone who is signed in.
pub struct Visitor {
    call: Call,
    /// A form's proof that we rendered it for this sign-in.
    proof: String,
}

impl Deref for Visitor {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl FromRequest for Visitor {
    type Error = Sorry;
    type Future = LocalBoxFuture<'static, Result<Self, Sorry>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        Box::pin(Self::of(request.clone()))
    }
}

impl Visitor {
    pub async fn of(request: HttpRequest) -> Result<Self, Sorry> {
        let hub = request::hub(&request)?;
        check_host(&hub, &request)?;
        let nobody = || Problem::new(Code::Unauthorized, "sign in first");
        let (id, since) = read_cookie(&hub, &request).ok_or_else(nobody)?;
        let person = hub.edges.settings().config.people.roster().find(&id).ok_or_else(nobody)?;
        let is_fresh = (Utc::now() - since).to_std().unwrap_or_default() < limits::SIGNED_IN;
        if !is_fresh || hub.signed_out(&person.id).await? > Some(since) {
            return Err(nobody().into());
        }
        let proof = hex::encode(hub.edges.audit_key().vouch(&to_json(&("form", id, since))));
        Ok(Self { call: Call { hub, person, request }, proof })
    }

    pub fn proof(&self) -> Markup {
        html! { input type="hidden" name="proof" value=(self.proof); }
    }
}

/// A post's fields.
pub struct Form(Vec<(String, String)>);

impl Form {
    /// The visitor is found after the body has come, which can take its time.
    pub async fn posted(
        request: HttpRequest,
        payload: web::Payload,
    ) -> Result<(Visitor, Self), Sorry> {
        Visitor::of(request.clone()).await?;
        let form = Self::read(&request, payload, limits::HTTP_BODY).await?;
        let visitor = Visitor::of(request).await?;
        match form
            .get("proof")
            .unwrap_or_default()
            .as_bytes()
            .ct_eq(visitor.proof.as_bytes())
            .into()
        {
            true => Ok((visitor, form)),
            false => {
                Err(Problem::forbidden("this form is from another sign-in; load the page again")
                    .into())
            }
        }
    }

    pub async fn read(
        request: &HttpRequest,
        payload: web::Payload,
        most: usize,
    ) -> Result<Self, Problem> {
        let is_ours = match (header(request, "sec-fetch-site"), header(request, "origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => {
                let public = request::hub(request)?.edges.settings().config.public_url.clone();
                origin.split_once("://").map(|it| it.1) == header(request, "host")
                    || public.as_deref() == Some(origin)
            }
            (None, None) => true,
        };
        if !is_ours {
            return Err(Problem::forbidden("a post must come from the console's own pages"));
        }
        let body = request::body_up_to(request, payload, most).await?;
        let fields: Vec<(String, String)> =
            serde_urlencoded::from_bytes(&body).map_err(Problem::bad_request)?;
        // Browsers send each line break as two characters.
        Ok(Self(
            fields.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect(),
        ))
    }

    /// A blank one is absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|it| it.0 == name && !it.1.trim().is_empty()).map(|it| it.1.as_str())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |it| it.0 == name).map(|it| it.1.as_str())
    }

    pub fn parsed<T: std::str::FromStr<Err: ToString>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Problem> {
        self.get(name).map(str::parse).transpose().map_err(Problem::bad_request)
    }
}

/// A name that is not ours may be one that a hostile page has pointed at us. An address cannot be.
pub fn check_host(hub: &Hub, request: &HttpRequest) -> Result<(), Problem> {
    let name = |url: &str| Some(url::Url::parse(url).ok()?.host_str()?.to_owned());
    let given = header(request, "host").unwrap_or_default();
    let public = hub.edges.settings().config.public_url.as_deref().and_then(name);
    let is_ours = name(&format!("http://{given}")).is_some_and(|host| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || Some(host) == public
    });
    is_ours.then_some(()).ok_or_else(|| {
        let given = text::excerpt(given, limits::LABEL);
        let detail =
            format!("the console does not answer as `{given}`; set `public_url` under [server]");
        Problem::new(Code::WrongHost, detail)
    })
}

/// Browsers share cookies among a host's ports, so each home has its own name.
fn cookie_name(hub: &Hub) -> String {
    format!("layby-{}", hub.edges.audit_key().id())
}

fn seal(hub: &Hub, person: &PersonId, since: Time) -> String {
    hex::encode(hub.seal_for(person, ("cookie", since)).0)
}

/// The `Set-Cookie` that signs a person in, or with none, out.
pub fn cookie(hub: &Hub, request: &HttpRequest, person: Option<&PersonId>) -> String {
    let now = Utc::now();
    let value = person.map(|it| URL_SAFE_NO_PAD.encode(to_json(&(it, now, seal(hub, it, now)))));
    let age = person.map_or(0, |_| limits::SIGNED_IN.as_secs());
    let is_tls = header(request, "origin").is_some_and(|it| it.starts_with("https:"));
    let (name, secure) = (cookie_name(hub), if is_tls { "; Secure" } else { "" });
    format!(
        "{name}={}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}",
        value.unwrap_or_default()
    )
}

fn read_cookie(hub: &Hub, request: &HttpRequest) -> Option<(PersonId, Time)> {
    let start = cookie_name(hub) + "=";
    // Another program's cookie for this host need not be ASCII.
    let all = String::from_utf8_lossy(request.headers().get("cookie")?.as_bytes());
    let value = all.split(';').find_map(|it| it.trim().strip_prefix(&start))?;
    let (person, since, given): (PersonId, Time, String) =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(value).ok()?).ok()?;
    bool::from(given.as_bytes().ct_eq(seal(hub, &person, since).as_bytes()))
        .then_some((person, since))
}
