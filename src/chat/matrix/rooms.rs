//! Which room holds a user's direct messages. The account's `m.direct` remembers it.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Matrix, in_room};
use crate::chat::api::{Loose, segment, with};
use crate::chat::{PostError, Result};
use crate::domain::Address;

impl Matrix {
    /// Only we and that user are in it or invited. That is asked each time, since a third can be added.
    pub(super) async fn is_private(&self, room: &str, user: &str) -> Result<bool> {
        if self.crowded.get(room).is_some() {
            return Ok(false);
        }
        let members = self.get("members", &format!("{}/members", in_room(room))).await;
        let members = self.api.optional(room, members)?.unwrap_or_default();
        let is_there = |it: &&Value| matches!(it.text("/content/membership"), "join" | "invite");
        let mut there: Vec<_> = members
            .list("/chunk")
            .iter()
            .filter(is_there)
            .map(|it| it.text("/state_key"))
            .collect();
        let me = self.me().await?;
        there.retain(|member| *member != me);
        (there.len() > 1).then(|| self.crowded.put(room, ()));
        Ok(there == [user])
    }

    pub(super) async fn room_of(&self, at: &Address) -> Result<String> {
        let Some(user) = at.direct_user() else {
            return Ok(at.channel.clone());
        };
        let known = match self.directs.get(user) {
            None => self
                .listed()
                .await?
                .get(user)
                .and_then(|rooms| rooms.list("").last()?.some(""))
                .map(str::to_owned),
            known => known,
        };
        if let Some(room) = known
            && self.is_private(&room, user).await?
        {
            self.directs.put(user, room.clone());
            return Ok(room);
        }
        let wanted = json!({"preset": "trusted_private_chat", "is_direct": true, "invite": [user]});
        let room = self
            .write("new room", Method::POST, "createRoom", &wanted)
            .await?
            .judged("/error")?
            .required("/room_id")?;
        self.remember(user, &room).await.map(|()| room)
    }

    async fn directs_path(&self) -> Result<String> {
        Ok(format!("user/{}/account_data/m.direct", segment(&self.me().await?)))
    }

    async fn listed(&self) -> Result<Value> {
        let listed = self.get("account data", &self.directs_path().await?).await;
        Ok(PostError::unless_lasting(listed)?.filter(Value::is_object).unwrap_or(json!({})))
    }

    pub(super) async fn remember(&self, user: &str, room: &str) -> Result<()> {
        if self.directs.get(user).as_deref() != Some(room) {
            let listed = with(self.listed().await?, user, Some([room]));
            let stored = self
                .write("account data", Method::PUT, &self.directs_path().await?, &listed)
                .await?;
            PostError::unless_lasting(stored.judged("/error"))?;
            self.directs.put(user, room.to_owned());
        }
        Ok(())
    }
}
