//! Reading runs and requests from their spare copies, which are not rewritten at each step.
//! Without one, a damaged run could not tell its owner and a damaged request could not be withdrawn.

use super::keys;
use super::record::Source;
use crate::domain::{Approval, ApprovalId, ApprovalState, Phase, Run, RunId};
use crate::store::{Result, StoreError};

pub fn run(source: &impl Source, id: RunId) -> Result<Option<Run>> {
    match source.load(&keys::run(id)) {
        Err(StoreError::Damaged(_)) => {
            let mut run: Run = source.require(&keys::spare_run(id))?;
            if run.ending().is_none() {
                run.phase = Phase::Damaged;
                run.live_in = None;
            }
            Ok(Some(run))
        }
        other => other,
    }
}

/// An approval less its arguments.
pub fn approval_head(source: &impl Source, id: ApprovalId) -> Result<Option<Approval>> {
    match source.load(&keys::approval(id)) {
        Err(StoreError::Damaged(_)) => {
            source.require(&keys::with_id(&keys::approvals_in(ApprovalState::Open), id.0)).map(Some)
        }
        other => other,
    }
}
