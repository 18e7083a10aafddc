//! The long histories that were read last. A history is never rewritten, so a later round reads
//! only what was added.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::domain::SessionId;
use crate::machine::Past;

/// A shorter one is read again as quickly.
const FEWEST_POSITIONS: usize = 8;
const MOST_SESSIONS: usize = 64;
const MOST_BYTES: usize = 8 << 20;

pub struct Recalled {
    pub position: u32,
    pub past: Past,
    pub bytes: usize,
}

struct History {
    session: SessionId,
    bytes: usize,
    positions: Vec<Recalled>,
}

/// The latest is last.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<History>>);

impl Recalled {
    pub fn new(position: u32, past: Past) -> Self {
        let bytes = match &past {
            Past::Messages(_, shown) => shown.iter().map(|it| it.size() as usize).sum(),
            Past::Line(_, text) | Past::Summary(text) => text.len(),
            Past::Missing => 0,
        };
        Self { position, past, bytes }
    }
}

impl Recent {
    fn lock(&self) -> MutexGuard<'_, VecDeque<History>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As many of these positions as are known, from the first.
    pub(super) fn take(&self, session: SessionId, positions: Range<u32>) -> Vec<Recalled> {
        let mut all = self.lock();
        let own =
            all.iter().position(|it| it.session == session).and_then(|place| all.remove(place));
        let mut known = own.map(|it| it.positions).unwrap_or_default();
        known.retain(|it| positions.contains(&it.position));
        if known.first().is_some_and(|it| it.position == positions.start) {
            known
        } else {
            Vec::new()
        }
    }

    pub(super) fn keep(&self, session: SessionId, positions: Vec<Recalled>) {
        if positions.len() < FEWEST_POSITIONS
            || positions.iter().any(|it| matches!(it.past, Past::Missing))
        {
            return;
        }
        let mut all = self.lock();
        all.push_back(History {
            session,
            bytes: positions.iter().map(|it| it.bytes).sum(),
            positions,
        });
        while all.len() > MOST_SESSIONS || all.iter().map(|it| it.bytes).sum::<usize>() > MOST_BYTES
        {
            all.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::sample::id;

    #[test]
    fn only_the_start_of_what_is_asked_is_recalled_and_the_oldest_gives_way() {
        let recent = Recent::default();
        let keep = |session, bytes| {
            let line = |position| Recalled::new(position, Past::Line(id(1), "x".repeat(bytes)));
            recent.keep(id(session), (10..20).map(line).collect());
        };
        let taken = |session, asked| {
            Vec::from_iter(recent.take(id(session), asked).iter().map(|it| it.position))
        };
        for (asked, known) in [(10..30, 10..20), (12..15, 12..15), (9..20, 0..0), (20..30, 0..0)] {
            keep(1, 1);
            assert_eq!(taken(2, asked.clone()), [0; 0]);
            assert_eq!(taken(1, asked), Vec::from_iter(known));
        }
        [1, 2].into_iter().for_each(|session| keep(session, MOST_BYTES / 15));
        assert_eq!((taken(1, 10..11), taken(2, 10..11)), (vec![], vec![10]));
    }
}
