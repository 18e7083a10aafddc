use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::input::Body;
use super::output::{ACCEPTED, CREATED, Json, JsonReply};
use super::problem::{Code, Problem};
use super::request::Call;
use super::view::{Accepted, SessionCreated};
use crate::catalog::Passed;
use crate::domain::{Agent, Agents, Audience, Claim, RunId, Session, SessionId, limits, text};
use crate::machine::{NewSession, Said};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionBody {
    audience: Audience,
    /// Definitions for this session alone: each under its name, or a list of ones that have names.
    #[serde(default)]
    #[schemars(extend("type" = ["object", "array", "null"]))]
    agents: Value,
    /// The definition that its turns follow.
    #[schemars(length(min = 1))]
    agent: Option<String>,
}

pub async fn create(call: Call, body: Body<SessionBody>) -> JsonReply<SessionCreated, CREATED> {
    call.require_say()?;
    let (SessionBody { audience, agents, agent }, claim) = body.read(&call).await?;
    let Passed { mut agents, mut warnings } = Passed::read(&agents)
        .map_err(|problem| Problem::new(Code::BadAgent, format!("`agents`: {problem}")))?;
    let settings = call.hub.edges.settings();
    for Agent { description, prompt, initial_prompt, .. } in &mut agents {
        let texts = [description, prompt].into_iter().chain(initial_prompt);
        texts.for_each(|text| settings.config.secrets.withhold(text));
    }
    let mut new = NewSession::plain(audience, call.person.id.clone(), None);
    let mut initial_prompt = None;
    if agent.is_some() || !agents.is_empty() {
        let catalog = call.hub.edges.catalog(audience, &call.person);
        let in_force = Agents { catalog, passed: &agents };
        warnings.extend(in_force.shadowed().map(|it| format!("{}: {}", it.file, it.reason)));
        let followed = agent.map(|name| find(&in_force, &name)).transpose()?;
        new.agent = followed.map(|it| it.name.clone());
        initial_prompt = followed.and_then(|it| it.initial_prompt.clone());
    }
    let id = call.hub.create_session(NewSession { agents, ..new }, claim).await?;
    Ok(Json(SessionCreated { id, initial_prompt, warnings }))
}

fn find<'a>(agents: &'a Agents, name: &str) -> Result<&'a Agent, Problem> {
    agents.named(name).ok_or_else(|| {
        let mut skipped = agents.catalog.skipped.iter();
        let skipped = skipped.find(|it| Agent::key(&it.name) == Agent::key(name));
        let why = skipped.map(|it| format!(". {} was skipped: {}", it.file, it.reason));
        let meant = text::closest(name, agents.listed().map(|it| it.name.as_str()));
        let hint = why.or(meant.map(|it| format!(". Did you mean `{it}`?"))).unwrap_or_default();
        let name = text::head(name, limits::AGENT_NAME);
        let detail = format!("there is no agent `{name}`{hint}");
        Problem::new(Code::UnknownAgent, detail)
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    #[schemars(length(min = 1))]
    pub text: String,
    /// Nobody is there to answer a request.
    #[serde(default)]
    pub unattended: bool,
}

pub async fn say(call: Call, body: Body<NewMessage>) -> JsonReply<Accepted, ACCEPTED> {
    call.require_say()?;
    let (message, claim) = body.read(&call).await?;
    let run = tell(&call, call.id("session")?, message, claim).await?;
    Ok(Json(Accepted { run }))
}

pub async fn tell(
    call: &Call,
    session: SessionId,
    NewMessage { text, unattended }: NewMessage,
    claim: Option<Claim>,
) -> Result<RunId, Problem> {
    if text.trim().is_empty() {
        return Err(Problem::bad_request("`text` is empty"));
    }
    let Session { audience, address, .. } = call.session_with(session).await?;
    call.require_audience(audience, address.as_ref())?;
    let by = call.person.id.clone();
    let said = Said { by, text, unattended, claim, enclosed: Default::default() };
    Ok(call.hub.clone().say(session, said).await?)
}
