//! What a run or a session does next. Pure: time, fresh ids and settings come in through [`Env`].
//!
//! [`RunMachine`] and [`SessionMachine`] turn an input into changes, which the caller commits,
//! and effects, which it performs only afterwards. What is pending follows from stored state,
//! so recovery is an ordinary step. [`answer`] and [`cancel`] need no machine: they write to a
//! run's inbox.

mod command;
mod context;
mod ledger;
mod restore;
mod run;
mod session;
mod setup;
mod wording;

use std::path::Path;

pub use command::{AnswerRefusal, Verdict, answer, cancel};
pub use context::{Past, assemble};
pub use restore::Restoration;
pub use run::{Effect, Input, Inquiry, RunMachine};
pub use session::{QueueFull, Said, SessionMachine};
pub use wording::{brief_record, result_record};

use crate::domain::{Catalog, Delegation, Epoch, IdMint, Time, ToolInfo};
use crate::policy::Policy;

/// All that a step may know of the world.
pub struct Env<'a> {
    pub now: Time,
    pub ids: IdMint,
    pub epoch: Epoch,
    /// The policy now in force for the session's audience.
    pub policy: &'a Policy,
    pub tools: &'a [ToolInfo],
    pub catalog: &'a Catalog,
    pub delegation: &'a Delegation,
    pub sessions_folder: &'a Path,
    /// No model is configured, and the built-in tour plays.
    pub touring: bool,
    /// The service is stopping, so no model call or tool may start.
    pub draining: bool,
}
