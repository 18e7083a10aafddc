//! Every output that is owed ends delivered or given up, and no try does anything else.

use super::super::Seen;
use super::super::service::{Author, Write};
use super::Checker;
use crate::domain::*;
use crate::inside::sim::chat::ChatState;
use crate::inside::sim::tables::Tables;

const TRIES: usize = 13;

pub struct Owed {
    to: Recipient,
    run: Option<RunId>,
    tries: usize,
    /// How often a session was told.
    letters: usize,
}

impl Checker {
    pub(super) fn owe(&mut self, firing: FiringId, run: Option<RunId>, to: Recipient) {
        if to != Recipient::Nobody {
            self.owed.insert(firing, Owed { to, run, tries: 0, letters: 0 });
        }
    }

    pub(super) fn follow_deliveries(&mut self, write: &Write) {
        if !matches!(write.author, Author::Outbox(_)) {
            return;
        }
        for change in &write.changes {
            match change {
                Change::FiringUpdate(firing, update)
                    if matches!(**update, FiringUpdate::Delivery(_)) =>
                {
                    let owed = self.owed.get_mut(firing).expect("a delivery that is not owed");
                    owed.tries += 1;
                    let is_letter = |it: &&Change| matches!(it, Change::MailSession(..));
                    owed.letters += write.changes.iter().filter(is_letter).count();
                }
                Change::ErrandDone(_)
                | Change::MailSession(_, SessionMail::JobOutput { .. })
                | Change::Mark(Mark { subject: Marked::Dispatch(_), .. }) => {}
                other => panic!("a delivery does more than deliver: {other:?}"),
            }
        }
    }

    pub(super) fn nothing_is_owed(&mut self, tables: &Tables, chat: &ChatState) {
        for (id, owed) in &self.owed {
            let delivery = tables.firings[id].delivery.as_ref().expect("an output is never sent");
            assert!(
                delivery.state != DeliveryState::Pending && delivery.retry_at.is_none(),
                "an output is neither delivered nor given up"
            );
            assert_eq!(delivery.attempts, owed.tries, "the history miscounts the tries");
            let is_gone = matches!(owed.to, Recipient::Session(id) if id != self.home);
            let is_delivered = delivery.state == DeliveryState::Delivered;
            self.coverage.count(match (is_delivered, owed.tries) {
                (true, 1) => Seen::Delivered,
                (true, _) => Seen::Retried,
                (false, 1) if is_gone => Seen::Undeliverable,
                (false, TRIES) => Seen::GivenUp,
                (false, tries) => panic!("an output is given up after {tries} tries"),
            });

            let to_home = owed.to == Recipient::Session(self.home);
            let ran_there = owed.run.is_some_and(|run| self.runs[&run].session == self.home);
            let letters = usize::from(is_delivered && to_home && !ran_there);
            assert_eq!(owed.letters, letters, "letters with one output");
            let thread = tables.sessions[&self.home].address.as_ref().filter(|_| to_home);
            let Some(address) = owed.to.address().or(thread) else {
                assert!(!is_delivered || to_home, "an output is delivered to nobody");
                continue;
            };
            let footer = format!("firing: {id}");
            let posts = chat.messages.iter().filter(|it| it.text.ends_with(&footer));
            let posts = posts.filter(|it| it.address == *address).count();
            assert!(posts > 0 || !is_delivered, "a delivered output was never posted");
            assert!(posts < 2 || !chat.searchable, "an output is posted twice");
        }
    }
}
