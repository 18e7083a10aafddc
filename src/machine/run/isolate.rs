//! Opening a child's worktree before its first model call, and closing it before its outcome.

use super::{Effect, Moved, Transition, Work};
use crate::domain::{Confinement, Ending, Message, Reason, Remains, Worktree, WorktreeStage};
use crate::machine::report;
use crate::machine::wording::fill;

/// Work for git. It can be done again, however far it got.
#[derive(Debug, Clone, PartialEq)]
pub struct Chore {
    pub worktree: Worktree,
    pub task: Task,
    pub confinement: Confinement,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    /// From the HEAD of that worktree, or else of the shared folder.
    Open {
        above: Option<Worktree>,
    },
    Close {
        base: String,
    },
}

#[derive(Debug)]
pub enum Tended {
    /// The commit that it starts from, or why there is no worktree.
    Opened(Result<String, String>),
    Closed(Remains),
}

impl Transition<'_> {
    /// `None` if the model may be called.
    pub(super) fn open_worktree(&mut self) -> Option<Moved> {
        let workplace = &self.machine.run.child()?.workplace;
        let task = Task::Open { above: workplace.above.clone() };
        matches!(workplace.own, Some((_, WorktreeStage::Wanted | WorktreeStage::Opening)))
            .then(|| self.tend(WorktreeStage::Opening, task))
    }

    /// `None` if the run may end. One that is half made is first made whole.
    pub(super) fn close_worktree(&mut self, ending: &Ending) -> Option<Moved> {
        let (_, stage) = self.machine.run.child_mut()?.workplace.own.as_mut()?;
        match stage.clone() {
            WorktreeStage::Closed(_) | WorktreeStage::Refused(_) => None,
            // Nothing is deleted on the word of a damaged record, whose spare copy is from before
            // the worktree was made.
            _ if self.is_damaged || ending.reason() == Some(Reason::ParkDamaged) => {
                *stage = WorktreeStage::Closed(Remains::Unknown(super::recover::damage().detail));
                None
            }
            WorktreeStage::Wanted => None,
            WorktreeStage::Opening => self.open_worktree(),
            WorktreeStage::Open(base) | WorktreeStage::Closing(base) => {
                Some(self.tend(WorktreeStage::Closing(base.clone()), Task::Close { base }))
            }
        }
    }

    fn tend(&mut self, next: WorktreeStage, task: Task) -> Moved {
        let mut confinement = self.env.policy.confinement(&self.caller(), self.env.site.layout);
        let own = self.machine.run.child_mut().and_then(|child| child.workplace.own.as_mut());
        let Some((worktree, stage)) = own.filter(|_| !self.env.draining) else {
            return Moved::No;
        };
        *stage = next;
        confinement.open_repository(worktree);
        confinement.network = false;
        let chore = Chore { worktree: worktree.clone(), task, confinement };
        self.begin(Work::Worktree, Effect::Tend(Box::new(chore)));
        Moved::Yes
    }

    pub(super) fn take_tended(&mut self, tended: Tended) {
        let own = self.machine.run.child_mut().and_then(|child| child.workplace.own.as_mut());
        let Some((worktree, stage)) = own else { return };
        let note = match tended {
            Tended::Closed(remains) => return *stage = WorktreeStage::Closed(remains),
            Tended::Opened(Ok(base)) => {
                *stage = WorktreeStage::Open(base);
                let (path, origin) = (worktree.path.display(), worktree.origin.display());
                fill!("worktree_open.md", path = path, branch = worktree.branch(), origin = origin)
            }
            Tended::Opened(Err(why)) => {
                let note = fill!("worktree_refused.md", why = report::as_line(&why));
                *stage = WorktreeStage::Refused(why);
                note
            }
        };
        self.append(Message::Note(note));
    }
}
