//! What `layby doctor` asks Discord.

use serde_json::Value;

use super::Discord;
use crate::chat::api::{Loose, segment};
use crate::chat::{Checked, Result};

/// Of an application: for a verified bot, and for one that is not.
const MESSAGE_CONTENT: u64 = 1 << 18 | 1 << 19;
const ADMINISTRATOR: u64 = 1 << 3;
const PERMISSIONS: [(u64, &str); 7] = [
    (1 << 10, "View Channel"),
    (1 << 11, "Send Messages"),
    (1 << 14, "Embed Links"),
    (1 << 15, "Attach Files"),
    (1 << 16, "Read Message History"),
    (1 << 35, "Create Public Threads"),
    (1 << 38, "Send Messages in Threads"),
];

impl Discord {
    pub(super) async fn check_all(&self, channels: &[&str]) -> Result<Vec<Checked>> {
        let me = self.get("identity", "users/@me").await?;
        let app = self.get("application", "applications/@me").await?;
        let mut found = vec![Ok(format!("the bot is @{}", me.text("/username")))];
        let key = self.public_key.map(hex::encode);
        let problems = [
            (
                app.number("/flags") & MESSAGE_CONTENT == 0,
                "turn on the Message Content intent in the developer portal",
            ),
            (
                key.as_ref().is_some_and(|key| key != app.text("/verify_key")),
                "public_key is not this application's",
            ),
            (
                key.is_none() && app.some("/interactions_endpoint_url").is_some(),
                "clicks go to the application's interactions URL; set public_key, or clear that URL",
            ),
        ];
        found.extend(
            problems.iter().filter(|(holds, _)| *holds).map(|(_, it)| Err((*it).to_owned())),
        );
        for channel in channels {
            found.push(match self.lacking(channel, me.text("/id")).await {
                Ok(lacking) if lacking.is_empty() => Ok(format!("it can work in {channel}")),
                Ok(lacking) => Err(format!("{channel}: give the bot {}", lacking.join(", "))),
                Err(error) => Err(format!("{channel}: {error}; add the bot, or check the id")),
            });
        }
        Ok(found)
    }

    /// A server's roles give permissions, and a channel overwrites them: for all, by role, by member.
    async fn lacking(&self, channel: &str, me: &str) -> Result<Vec<&'static str>> {
        let channel = self.get("channel", &format!("channels/{}", segment(channel))).await?;
        let Some(guild) = channel.some("/guild_id") else {
            return Ok(Vec::new());
        };
        let member = self.get("member", &format!("guilds/{guild}/members/{me}")).await?;
        let roles = self.get("roles", &format!("guilds/{guild}/roles")).await?;
        let is_own_role = |id: &str| member.list("/roles").iter().any(|role| role == id);
        let union = |items: &[Value], path: &str, applies: &dyn Fn(&str) -> bool| {
            let own = items.iter().filter(|it| applies(it.text("/id")));
            own.fold(0, |all, it| all | it.text(path).parse::<u64>().unwrap_or_default())
        };
        let base = union(roles.list(""), "/permissions", &|id| id == guild || is_own_role(id));
        let overwrites = channel.list("/permission_overwrites");
        let layers: [&dyn Fn(&str) -> bool; 3] = [&|id| id == guild, &is_own_role, &|id| id == me];
        let held = layers.iter().fold(base, |held, applies| {
            held & !union(overwrites, "/deny", applies) | union(overwrites, "/allow", applies)
        });
        let lacking =
            PERMISSIONS.iter().filter(|(bit, _)| (base & ADMINISTRATOR) | (held & bit) == 0);
        Ok(lacking.map(|(_, name)| *name).collect())
    }
}
