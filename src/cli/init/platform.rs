//! Choosing a chat platform, and asking it about the token and the channel.

use toml_edit::InlineTable;

use super::edit::Setting;
use super::{Checked, ask};
use crate::chat::{KeyForm, PLATFORMS, PlatformKind};
use crate::cli::{Fault, doctor};
use crate::config::Config;

pub fn ask(config: &Config) -> Result<Vec<Setting>, Fault> {
    let present = config.chat.iter().map(|it| it.kind.name).collect::<Vec<_>>().join(", ");
    let first = match present.as_str() {
        "" => ("none", "the terminal and the console only"),
        present => ("keep", present),
    };
    // One that is set up is never replaced.
    let absent =
        PLATFORMS.iter().filter(|it| config.chat(it.name).is_none()).map(|it| (it.name, ""));
    let options: Vec<_> = [first].into_iter().chain(absent).collect();
    let chosen = ask::choice("Which chat platform is to be added?", &options)?;
    let Some(&PlatformKind { name, usual_base, keys, example_channel: example, .. }) =
        PLATFORMS.iter().find(|it| it.name == chosen)
    else {
        return Ok(Vec::new());
    };
    ask::tell(&format!("docs/chat/{name}.md tells how to make the bot."));
    let path = |key: &str| format!("chat.{name}.{key}");
    let mut settings = Vec::new();
    let base = ask::words("The server's URL", usual_base)?;
    if Some(base.as_str()) != usual_base {
        settings.push(Setting::plain(path("api_base"), base));
    }
    settings.push(Setting::secret(path("bot_token"), ask::secret("The bot's token")?));
    for (key, question) in keys.iter().filter_map(|key| Some((key, key.question?))) {
        let is_url = matches!(key.form, KeyForm::Url(_));
        let answer = if is_url { ask::words(question, Some(""))? } else { ask::secret(question)? };
        if !answer.is_empty() {
            let setting = if is_url { Setting::plain } else { Setting::secret };
            settings.push(setting(path(key.name), answer));
            break;
        }
    }
    ask::tell("Anyone in the channel can talk to the agent, under the team policy.");
    let channel = ask::words(&format!("The channel's id, such as {example}"), None)?;
    settings.push(Setting::plain(path("channels"), InlineTable::from_iter([(channel, "team")])));
    Ok(settings)
}

pub async fn check(config: &Config) -> Vec<Checked> {
    let checked = |(check, finding): (_, doctor::Finding)| {
        Checked::new(check, !finding.is_failure(), finding.into_detail())
    };
    doctor::chats(Some(config)).await.into_iter().map(checked).collect()
}
