//! A chat platform that goes down, loses replies and may refuse to be searched.

use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;

use crate::chat::{Content, Dialect, Platform, PostError, Span};
use crate::domain::{Address, ApprovalId, ApprovalState, CallStatus};

#[derive(Default)]
pub struct Chat(Mutex<ChatState>);

#[derive(Default)]
pub struct ChatState {
    pub down: bool,
    pub loses_next_reply: bool,
    pub searchable: bool,
    pub found: u32,
    /// A message's id is its position.
    pub messages: Vec<Posted>,
    pub whispers: usize,
}

pub struct Posted {
    pub address: Address,
    pub key: String,
    pub text: String,
    pub request: Option<ApprovalId>,
    pub shows: Option<Shows>,
}

/// What a prompt shows.
#[derive(Clone, Copy)]
pub struct Shows {
    /// It has buttons while this is `Open`.
    pub state: ApprovalState,
    pub votes: usize,
    pub went: Option<CallStatus>,
}

impl Chat {
    pub fn state(&self) -> MutexGuard<'_, ChatState> {
        self.0.lock().unwrap()
    }

    fn up(&self) -> Result<MutexGuard<'_, ChatState>, PostError> {
        Some(self.state()).filter(|state| !state.down).ok_or_else(|| PostError::Down("down".into()))
    }
}

/// Reads a prompt's words as a person would.
fn prompt(content: &Content) -> (Option<ApprovalId>, Option<Shows>) {
    let Content::Card(card) = content else {
        return (None, None);
    };
    let text = Dialect::PLAIN.render(&card.body);
    let voters = text.lines().find_map(|line| line.strip_prefix("Already approved by "));
    let shows = Shows {
        state: card.state,
        votes: voters.map_or(0, |voters| voters.split(", ").count()),
        went: CallStatus::ALL.iter().copied().find(|it| text.contains(it.explain())),
    };
    assert_eq!(card.buttons.is_empty(), card.state != ApprovalState::Open);
    (Some(card.request), Some(shows))
}

#[async_trait(?Send)]
impl Platform for Chat {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn dialect(&self) -> &Dialect {
        &Dialect::PLAIN
    }

    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String, PostError> {
        let (mut state, (request, shows)) = (self.up()?, prompt(content));
        let mut blocks = content.blocks();
        blocks.retain(|block| !matches!(block, crate::chat::Block::Footnote(_)));
        let text = Dialect::PLAIN.render(&blocks);
        state.messages.push(Posted {
            address: to.clone(),
            key: key.to_owned(),
            text,
            request,
            shows,
        });
        match std::mem::take(&mut state.loses_next_reply) {
            true => Err(PostError::Down("the reply was lost".into())),
            false => Ok((state.messages.len() - 1).to_string()),
        }
    }

    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>, PostError> {
        let mut state = self.up()?;
        if !state.searchable {
            return Err(PostError::Misconfigured("missing scope".into()));
        }
        let found =
            state.messages.iter().position(|message| message.address == *at && message.key == key);
        state.found += u32::from(found.is_some());
        Ok(found.map(|position| position.to_string()))
    }

    async fn redraw(
        &self,
        at: &Address,
        message: &str,
        content: &Content,
    ) -> Result<(), PostError> {
        let mut state = self.up()?;
        let message = &mut state.messages[message.parse::<usize>().unwrap()];
        let (request, shows) = prompt(content);
        assert!(
            message.address == *at && request.is_none_or(|_| request == message.request),
            "a redraw of another message"
        );
        message.shows = shows;
        Ok(())
    }

    async fn whisper(&self, _: &Address, _: &str, _: &str, _: Vec<Span>) -> Result<(), PostError> {
        self.up().map(|mut state| state.whispers += 1)
    }
}
