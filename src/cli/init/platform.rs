//! Choosing a chat platform, and asking it about the token and the channel.

use toml_edit::InlineTable;

use super::edit::Setting;
use super::{Checked, ask};
use crate::cli::{Fault, doctor};
use crate::config::Config;

/// Each with the usual address of its API, and an example of a channel's id.
const PLATFORMS: [(&str, Option<&str>, &str); 5] = [
    ("slack", Some("https://slack.com/api"), "C0123456789"),
    ("discord", Some("https://discord.com/api/v10"), "1200000000000000001"),
    ("telegram", Some("https://api.telegram.org"), "-1001234567890"),
    ("mattermost", None, "4xp9fdt77pncbef59f4k1qe83o"),
    ("matrix", None, "!abc:example.org"),
];

pub fn ask(config: &Config) -> Result<Vec<Setting>, Fault> {
    let present = config.chat.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
    let first = match present.as_str() {
        "" => ("none", "the terminal and the console only"),
        present => ("keep", present),
    };
    // One that is set up is never replaced.
    let absent = PLATFORMS.iter().filter(|it| config.chat(it.0).is_none()).map(|it| (it.0, ""));
    let options: Vec<_> = [first].into_iter().chain(absent).collect();
    let chosen = ask::choice("Which chat platform is to be added?", &options)?;
    let Some((name, usual_base, example)) = PLATFORMS.into_iter().find(|it| it.0 == chosen) else {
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
    if name == "slack" {
        let token = ask::secret("The app token for Socket Mode, or Enter for the Events API")?;
        settings.push(match token.is_empty() {
            true => Setting::secret(path("signing_secret"), ask::secret("The signing secret")?),
            false => Setting::secret(path("app_token"), token),
        });
    } else if name == "mattermost" {
        let url = ask::words("Layby's URL as Mattermost reaches it, or Enter for none", Some(""))?;
        settings.extend((!url.is_empty()).then(|| Setting::plain(path("callback_url"), url)));
    }
    ask::tell("Anyone in the channel can talk to the agent, under the team policy.");
    let channel = ask::words(&format!("The channel's id, such as {example}"), None)?;
    settings.push(Setting::plain(path("channels"), InlineTable::from_iter([(channel, "team")])));
    Ok(settings)
}

pub async fn check(config: &Config) -> Vec<Checked> {
    let checked = |(check, finding): (_, doctor::Finding)| Checked {
        check,
        ok: !finding.is_failure(),
        detail: finding.into_detail(),
    };
    doctor::chats(Some(config)).await.into_iter().map(checked).collect()
}
