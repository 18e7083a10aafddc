//! What a run or a session does next. Pure: time, fresh ids and settings come in through [`Env`].
//!
//! [`RunMachine`] and [`SessionMachine`] turn an input into changes, which the caller commits,
//! and effects, which it performs only afterwards. What is pending follows from stored state,
//! so recovery is an ordinary step. [`answer`] and [`cancel`] need no machine: they write to a
//! run's inbox.

mod answer;
mod command;
mod compaction;
mod context;
mod delivery;
mod ledger;
mod preview;
mod reminder;
mod report;
mod restore;
mod run;
mod session;
mod setup;
mod skills;
mod wording;

pub use answer::{
    AnswerRefusal, NewAnswer, acknowledgement, answer, meet_deadline, terms_in_force,
};
pub use command::{adopt_policy, cancel, forget_note, give_grant, pause, resume, revoke_grant};
pub use compaction::{Compaction, Summariser};
pub use context::{Conversation, Past, Sources, assemble};
pub use delivery::archive;
pub use reminder::{Creator, Look, ReminderMachine};
pub use report::{brief_record, log, result_record, truncated_record};
pub use restore::Restoration;
pub use run::{
    Chore, Compacted, Effect, Family, Found, Input, Inquiry, Notes, RunMachine, Step, Target, Task,
    Tended, charges, divergence,
};
pub use session::{
    Assignment, Enclosed, Facts, NewSession, Occasion, QueueFull, Said, SessionMachine,
};

use crate::domain::{Bounds, Delegation, Epoch, IdMint, JobSettings, Roster, Shelf, Time};
use crate::policy::{Policy, Site, Standing};

/// All that a step may know of the world.
pub struct Env<'a> {
    pub now: Time,
    pub ids: IdMint,
    pub epoch: Epoch,
    /// The policy now in force for the session's audience.
    pub policy: &'a Policy,
    pub standing: &'a Standing,
    pub people: &'a Roster,
    pub site: Site<'a>,
    pub shelf: &'a dyn Shelf,
    /// What a plan calls the model that someone has named, if there is such a model. With `true`
    /// it must have a price, even if no budget of the config counts money.
    pub model_named: &'a dyn Fn(&str, bool) -> Option<String>,
    pub delegation: &'a Delegation,
    pub jobs: &'a JobSettings,
    /// Those of the session's audience.
    pub bounds: &'a Bounds,

    /// No model is configured, and the built-in tour plays.
    pub touring: bool,
    /// The service is stopping, so no model call or tool may start.
    pub draining: bool,
}
