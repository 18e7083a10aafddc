//! Removing a run or a session with all that hangs on it, but for its audit records.

use super::draft::{Draft, ensure};
use super::record::Source;
use super::{keys, spare};
use crate::domain::{
    Account, ActorId, ApprovalId, ApprovalState, Bookmark, Notebook, RunId, RunState, Session,
    SessionId,
};
use crate::store::{Result, StoreError};

impl Draft<'_> {
    pub fn forget_session(&mut self, id: SessionId, revision: u64) -> Result<()> {
        let stored: Option<Session> = self.load_either(&keys::session(id))?;
        let session = stored.filter(|session| session.revision == revision);
        let session =
            session.ok_or_else(|| StoreError::Conflict("the session has changed".into()))?;
        ensure(self.has_none_under(&keys::inbox(ActorId::Session(id)))?, "the session has mail")?;
        for run in self.keys_under(&keys::runs_of(id))? {
            self.forget_run(keys::last_id(&run).into())?;
        }
        self.remove_under(&keys::histories(id))?;
        self.remove_under(&keys::events(id))?;
        self.remove_twice(keys::agents(id));
        self.remove(keys::meter(Account::Session(id)));
        self.remove(keys::bookmark(Bookmark::Status(id)));
        self.forget_notes_in(&Notebook::Candidates(id))?;
        for order in self.keys_under(&keys::orders_of(Some(id)))? {
            self.remove_twice(order);
        }
        let address = session.address.filter(|_| session.successor.is_none());
        let thread = address.map(|address| keys::session_at(&address, session.audience));
        thread.into_iter().chain([keys::session(id)]).for_each(|key| self.remove_twice(key));
        Ok(())
    }

    pub fn forget_run(&mut self, id: RunId) -> Result<()> {
        let ended = spare::run(self, id)?.filter(|run| run.ending().is_some());
        let run = ended.ok_or_else(|| StoreError::Conflict("the run has not ended".into()))?;
        ensure(self.has_none_under(&keys::inbox(ActorId::Run(id)))?, "the run has mail")?;
        for listed in self.keys_under(&keys::approvals_of(id))? {
            let approval: ApprovalId = keys::last_id(&listed).into();
            let by_state = ApprovalState::ALL
                .iter()
                .map(|state| keys::with_id(&keys::approvals_in(*state), approval.0));
            let own =
                [listed, keys::approval(approval), keys::arguments(approval), keys::diff(approval)];
            self.unlist_open(approval)?;
            self.remove_under(&keys::prompt_messages(approval))?;
            own.into_iter().chain(by_state).for_each(|key| self.remove(key));
        }
        for listed in self.keys_under(&keys::outputs_of(id))? {
            self.remove(keys::output(keys::last_id(&listed).into()));
            self.remove(listed);
        }
        self.remove_under(&keys::messages(id))?;
        self.list_run(RunState::Ended, id, false)?;
        for index in [
            keys::runs_of(run.session()),
            keys::runs_for(&run.authority.requester),
            keys::listed_children(run.session()),
            keys::users_of(run.setup),
        ] {
            self.index(&index, id.0, false);
        }
        if self.has_none_under(&keys::users_of(run.setup))? {
            self.remove_twice(keys::setup(run.setup));
        }
        self.remove(keys::meter(Account::Tree(id)));
        self.remove(keys::run(id));
        self.remove(keys::spare_run(id));
        Ok(())
    }

    fn remove_under(&mut self, prefix: &[u8]) -> Result<()> {
        self.keys_under(prefix)?.into_iter().for_each(|key| self.remove(key));
        Ok(())
    }
}
