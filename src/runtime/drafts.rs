//! Replies that models are still writing. They are in memory only; the stored reply is the one that counts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use super::watchers::{Watch, Watchers};
use crate::domain::{Run, RunId, SessionId, limits};
use crate::model::Listener;

#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename = "draft")]
#[schemars(rename = "Draft")]
pub struct Draft {
    pub run: RunId,
    /// All of it so far.
    pub text: String,
}

/// One turn of a session talks to the model at a time.
#[derive(Default)]
pub struct Drafts {
    texts: Mutex<HashMap<SessionId, Draft>>,
    watchers: Arc<Watchers>,
}

/// Its draft goes when it does.
pub(super) struct Pen<'a> {
    drafts: &'a Drafts,
    session: SessionId,
    run: RunId,
}

impl Drafts {
    pub fn watch(&self, session: SessionId) -> Watch {
        self.watchers.watch(session.0)
    }

    pub(super) fn pen(&self, run: &Run) -> Pen<'_> {
        Pen { drafts: self, session: run.session(), run: run.id }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SessionId, Draft>> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener for Pen<'_> {
    fn begin(&self) {
        self.drafts.lock().insert(self.session, Draft { run: self.run, text: String::new() });
    }

    fn hear(&self, words: &str) {
        if let Some(draft) = self.drafts.lock().get_mut(&self.session)
            && !words.is_empty()
            && draft.text.len() < limits::DRAFT
        {
            draft.text.push_str(words);
            self.drafts.watchers.notify(self.session.0);
        }
    }
}

impl Drop for Pen<'_> {
    fn drop(&mut self) {
        let mut texts = self.drafts.lock();
        if texts.get(&self.session).is_some_and(|draft| draft.run == self.run) {
            texts.remove(&self.session);
        }
    }
}

impl Hub {
    pub fn draft(&self, session: SessionId) -> Option<Draft> {
        let Draft { run, text } = self.drafts.lock().get(&session).cloned()?;
        let text = self.edges.settings().config.secrets.withhold_so_far(text);
        (!text.is_empty()).then_some(Draft { run, text })
    }
}
