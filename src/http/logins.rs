use schemars::JsonSchema;
use serde::Deserialize;

use super::input::Body;
use super::output::{CREATED, Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::LoginLink;
use crate::domain::{Person, PersonId, text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginBody {
    /// A name or a chat account. Without it, the caller.
    #[schemars(length(min = 1))]
    person: Option<String>,
}

pub async fn create(call: Call, body: Body<LoginBody>) -> JsonReply<LoginLink, CREATED> {
    // A link lets its holder answer as its person, which the admin role does not.
    if call.person.id.0 != Person::ADMIN {
        return Err(Problem::forbidden("only the token in admin.token makes sign-in links"));
    }
    let (LoginBody { person }, _) = body.read(&call).await?;
    let (settings, name) = (call.hub.edges.settings(), person.unwrap_or(call.person.id.0));
    let roster = settings.config.people.roster();
    let named = roster.all().find(|it| it.id.0.eq_ignore_ascii_case(name.trim())).cloned();
    let is_account = !name.to_ascii_lowercase().starts_with("role:");
    let person = named.or_else(|| roster.find(&PersonId(name.clone())).filter(|_| is_account));
    let Person { id: person, .. } = person.ok_or_else(|| {
        let meant = text::closest(&name, roster.all().map(|it| it.id.0.as_str()));
        let hint = meant.map(|it| format!(". Did you mean `{it}`?")).unwrap_or_default();
        Problem::bad_request(format!("the config names no `{}`{hint}", text::excerpt(&name, 100)))
    })?;
    let path = call.hub.offer_login(&person);
    let own = || format!("http://{}", call.request.connection_info().host());
    let url = settings.config.public_url.clone().unwrap_or_else(own) + &path;
    tracing::info!("a sign-in link was made for {}", text::one_line(&person.0));
    Ok(Json(LoginLink { person, url }))
}
