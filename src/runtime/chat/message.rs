//! People's messages from any chat platform.

use std::sync::Arc;

use futures_util::future::join_all;
use uuid::Uuid;

use super::{Listener, claim};
use crate::chat::{ChatMessage, Click, Earlier, PostError, Upload};
use crate::domain::{
    Address, Audience, Claim, PersonId, SessionId, Slash, UPLOADS, file_name, limits, text,
};
use crate::machine::{Enclosed, NewSession, Said};
use crate::runtime::ingress::Door;
use crate::runtime::{Hub, Refusal};
use crate::store::StoreError;

/// A message that the config lets in.
struct Admitted {
    message: ChatMessage,
    /// That of its session.
    address: Address,
    audience: Audience,
    by: PersonId,
    claim: Claim,
}

impl Listener {
    pub(super) async fn hear(&self, mut message: ChatMessage) -> Result<(), Refusal> {
        let (settings, name) = (self.hub.edges.settings(), self.platform.name());
        let person = settings.config.people.by_account(name, &message.user);
        let sender = message.is_direct.then_some(message.user.as_str());
        let place =
            settings.config.chat(name).and_then(|it| it.admit(&message.address, &person, sender));
        let is_ours = message.is_addressed()
            || match &place {
                Some((address, audience)) => {
                    self.hub.store.session_at(address, *audience).await?.is_some()
                }
                None => false,
            };
        let word = message.text.trim().trim_start_matches('/');
        let is_known = place.is_some() || !person.id.0.contains(':');
        if is_ours && is_known && word.eq_ignore_ascii_case("login") {
            return self.send_login(&message, person.id).await;
        }
        if let Some(command) = Slash::spoken(&message.text, message.names_us).filter(|_| is_ours) {
            message.text = command;
        }
        // A prompt can stand where nobody may talk, and is answered there all the same.
        if let Some(click) = Click::typed(&message.address, &message.user, &message.text)
            && let Some(request) = click.approval
            && (place.is_some() || self.hub.store.approval(request).await?.is_some())
        {
            return self
                .hub
                .clone()
                .chat_click(Click { id: Some(message.id), ..click })
                .await
                .map(drop);
        }
        let is_empty =
            message.text.is_empty() && message.uploads.is_empty() && message.quoted.is_none();
        match place {
            _ if !is_ours || is_empty => Ok(()),
            Some((address, audience)) => {
                let claim = claim(&message.address, &message.id);
                self.take(Admitted { message, address, audience, by: person.id, claim }).await
            }
            None => {
                let (channel, user) = (&message.address.channel, &message.user);
                tracing::info!(
                    platform = name,
                    ?channel,
                    ?user,
                    "ignored a message: the config lists neither the channel nor the person"
                );
                Ok(())
            }
        }
    }

    async fn send_login(&self, message: &ChatMessage, person: PersonId) -> Result<(), Refusal> {
        let words = match &self.hub.edges.settings().config.public_url {
            _ if !message.is_direct => "Send me `login` in a direct message".to_owned(),
            None => "The console has no address yet. An admin sets `public_url` under [server]"
                .to_owned(),
            Some(origin) => {
                format!(
                    "Open {origin}{} to sign in. The link works once",
                    self.hub.offer_login(&person)
                )
            }
        };
        let claim = claim(&message.address, &message.id);
        self.hub.clone().tell_user(&message.address, &message.user, claim, &words).await
    }

    async fn take(&self, admitted: Admitted) -> Result<(), Refusal> {
        let (door, claim) = (Door::for_message(&admitted.message.text), admitted.claim);
        let (listener, at, user) =
            (self.clone(), admitted.address.clone(), admitted.message.user.clone());
        let attempt = async move |_: &Arc<Hub>| listener.begin_turn(&admitted, door).await;
        match self.hub.clone().once(door, Some(claim), attempt).await {
            // Were it left to be sent again, the clicks behind it in a stream would wait too.
            Err(full @ (Refusal::QueueFull(_) | Refusal::Overloaded(_))) => {
                self.hub
                    .clone()
                    .tell_user(&at, &user, claim, &format!("That changed nothing: {full}"))
                    .await
            }
            taken => taken.map(drop),
        }
    }

    /// A thread is one session. If its channel's audience is changed, it becomes a new one.
    async fn begin_turn(&self, admitted: &Admitted, door: Door) -> Result<Uuid, Refusal> {
        let (hub, Admitted { message, address, audience, by, claim }) = (&self.hub, admitted);
        let session = match hub.store.session_at(address, *audience).await? {
            Some(session) => session,
            None => {
                hub.new_session(
                    NewSession::plain(*audience, by.clone(), Some(address.clone())),
                    None,
                )
                .await?
            }
        };
        let mut enclosed = Enclosed::default();
        if door == Door::Intake {
            hub.require_room()?;
            let uploads =
                (0..).zip(&message.uploads).map(|(index, it)| self.keep(it, index, session, claim));
            enclosed = Enclosed {
                earlier: self.earlier(message, session).await?,
                files: join_all(uploads).await,
            };
        }
        let said = Said {
            by: by.clone(),
            text: message.text.clone(),
            unattended: false,
            claim: Some(*claim),
            enclosed,
        };
        match hub.tell_session(session, said).await {
            // Retention or `/new` took it just now. The next try finds or begins another.
            Err(gone @ (Refusal::NotFound(_) | Refusal::Closed(_))) => {
                Err(StoreError::Conflict(gone.to_string()).into())
            }
            run => Ok(run?.0),
        }
    }

    /// What a session that begins in the middle of a thread has missed, or else what is replied to.
    async fn earlier(
        &self,
        message: &ChatMessage,
        session: SessionId,
    ) -> Result<Option<String>, StoreError> {
        let session = self.hub.store.session(session).await?;
        let is_first = session.is_some_and(|it| it.heard == 0 && it.predecessor.is_none());
        let mut earlier = Vec::new();
        if is_first && message.address.root().is_some_and(|root| root != message.id) {
            earlier = self.platform.earlier(message).await.unwrap_or_else(|error| {
                tracing::warn!("a thread's earlier messages cannot be read: {error}");
                Vec::new()
            });
        }
        earlier.extend(message.quoted.clone().filter(|quoted| !earlier.contains(quoted)));
        earlier.retain(|it| !it.text.is_empty());
        // Indented, so that a text cannot pose as another author's.
        let told = |it: &Earlier| {
            format!(
                "{}: {}",
                text::excerpt(&it.author, limits::LABEL),
                it.text.replace('\n', "\n    ")
            )
        };
        let told = earlier.iter().map(told).reduce(|all, it| all + "\n" + &it);
        let settings = self.hub.edges.settings();
        Ok(told.map(|told| {
            text::ends(&settings.config.secrets.redact(told), limits::EARLIER).into_owned()
        }))
    }

    async fn keep(
        &self,
        upload: &Upload,
        index: usize,
        session: SessionId,
        claim: &Claim,
    ) -> (String, Result<String, String>) {
        let name = file_name(&upload.name);
        let folder =
            format!("{session}/{UPLOADS}/{}-{index}", text::head(&hex::encode(claim.key.0), 12));
        let kept = async {
            if index >= limits::UPLOADS_AT_ONCE {
                return Err(format!("a message can bring {} files", limits::UPLOADS_AT_ONCE));
            }
            let text = self.hub.edges.settings().config.secrets.redact(self.fetch(upload).await?);
            let path = self.hub.keep_file(folder, name.clone(), text.into_bytes()).await;
            path.map(|path| path.display().to_string()).map_err(|error| error.to_string())
        };
        let place = kept.await;
        (name, place)
    }

    async fn fetch(&self, upload: &Upload) -> Result<String, String> {
        let too_large = || format!("it has more than {} bytes", limits::UPLOAD);
        if upload.size > limits::UPLOAD as u64 {
            return Err(too_large());
        }
        let bytes = self
            .platform
            .download(upload, limits::UPLOAD)
            .await
            .map_err(|it: PostError| it.to_string())?;
        let text = crate::config::decode_text(&bytes).ok().filter(|text| !text.contains('\0'));
        if bytes.len() > limits::UPLOAD {
            Err(too_large())
        } else {
            text.ok_or_else(|| "it is not a text file".to_owned())
        }
    }
}
