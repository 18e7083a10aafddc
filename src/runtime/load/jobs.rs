//! What must be read before a job fires, or its history is shown.

use crate::domain::{Firing, FiringStatus, FiringView, Reminder, SessionId};
use crate::machine::{Look, SessionMachine};
use crate::store::{Result, Store, unless_damaged};

/// The session in which that conversation now goes on, if it is still there.
pub async fn open_session(store: &dyn Store, mut id: SessionId) -> Result<Option<SessionMachine>> {
    loop {
        let machine = unless_damaged(super::session(store, id).await)?;
        match machine.as_ref().and_then(|machine| machine.session().successor) {
            Some(successor) => id = successor,
            None => return Ok(machine),
        }
    }
}

/// All but whether its creator still has access.
pub async fn look(store: &dyn Store, reminder: &Reminder) -> Result<Look> {
    let mut look = Look::default();
    if let Some(last) = reminder.last.filter(|_| reminder.is_running) {
        look.last = unless_damaged(store.firing(last).await)?;
    }
    let Some(mut home) = reminder.home() else {
        return Ok(look);
    };
    // A thread outlasts its session.
    if let Some(thread) = reminder.made_in.as_ref().and_then(|place| place.address.as_ref()) {
        home = unless_damaged(store.session_at(thread, reminder.audience).await)?.unwrap_or(home);
    }
    look.home = open_session(store, home).await?;
    if let Some(home) = &look.home {
        let children = store.live_children(home.session().id).await?;
        look.asking = children.iter().find_map(|child| child.open.first().copied());
    }
    Ok(look)
}

pub async fn firing_view(store: &dyn Store, firing: Firing) -> Result<FiringView> {
    let live = match firing.run.filter(|_| firing.status == FiringStatus::Started) {
        Some(run) => unless_damaged(store.run(run).await)?,
        None => None,
    };
    Ok(FiringView::new(firing, live))
}
