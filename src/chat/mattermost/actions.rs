//! Clicks and slash commands. Mattermost signs neither, so a button's context carries our own MAC.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Mattermost, NAME};
use crate::chat::api::Loose;
use crate::chat::inbound::native_command;
use crate::chat::message::{Button, Card};
use crate::chat::{Action, Click, Ear, Rejection};
use crate::domain::{Address, Choice};

impl Mattermost {
    fn seal(&self, payload: &str, at: &Address) -> Option<String> {
        let mac = Hmac::<Sha256>::new_from_slice(self.token.expose_secret().as_bytes()).ok()?;
        let sealed = json!(["layby button", payload, at.channel, at.thread]).to_string();
        Some(hex::encode(mac.chain_update(sealed).finalize().into_bytes()))
    }

    pub(super) fn actions(&self, card: &Card, at: &Address) -> Vec<Value> {
        let action = |Button { label, action }: &Button| {
            let payload = action.on(card.request);
            let context = json!({"mac": self.seal(&payload, at), "action": payload, "channel": at.channel, "thread": at.thread});
            let style = match action.choice {
                _ if action.is_extra() || action.option.is_some() => "default",
                Choice::Once => "primary",
                Choice::Deny => "danger",
                Choice::Session | Choice::Always => "default",
            };
            json!({
                // Only letters and digits.
                "id": action.to_string().replace('_', ""),
                "type": "button",
                "name": label,
                "style": style,
                "integration": {"url": self.callback_url, "context": context},
            })
        };
        card.buttons.iter().map(action).collect()
    }

    pub(super) async fn take_action(
        &self,
        body: &Value,
        ear: &dyn Ear,
    ) -> Result<Value, Rejection> {
        // The request itself names no thread.
        let at = Address::new(NAME, body.text("/context/channel"), body.text("/context/thread"));
        let (payload, given) = (body.text("/context/action"), body.text("/context/mac"));
        if !self.seal(payload, &at).is_some_and(|mac| mac.as_bytes().ct_eq(given.as_bytes()).into())
        {
            return Err(Rejection::MISMATCH);
        }
        let click = body.some("/user_id").zip(Action::from_payload(payload));
        let (user, answer) = click.ok_or_else(|| Rejection::malformed("it names no user"))?;
        let message = body.some("/post_id").map(str::to_owned);
        let reply = ear
            .click(Click { message, is_answered_inline: true, ..Click::new(at, user, answer) })
            .await?;
        Ok(json!({"ephemeral_text": self.dialect.span(&reply.into()), "skip_slack_parsing": true}))
    }

    pub(super) async fn take_command(
        &self,
        form: &Value,
        ear: &dyn Ear,
    ) -> Result<Value, Rejection> {
        let given = form.text("/token").as_bytes();
        if !self.command_tokens.iter().any(|it| it.expose_secret().as_bytes().ct_eq(given).into()) {
            return Err(Rejection::NotAuthentic("the token is not among command_tokens"));
        }
        let at = Address::new(NAME, form.text("/channel_id"), "");
        let command = (form.text("/command"), form.text("/text"));
        let reply = native_command(ear, &at, form.text("/user_id"), command).await?;
        Ok(
            json!({"response_type": "ephemeral", "text": self.dialect.span(&reply.into()), "skip_slack_parsing": true}),
        )
    }
}
