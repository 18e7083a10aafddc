//! The places of children at work. Sessions take turns at them, so that one with many children
//! does not hold up another's first.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use crate::domain::SessionId;

pub struct Slots(Mutex<State>);

#[derive(Default)]
struct State {
    size: usize,
    /// More than `size` for a while after that has shrunk.
    held: usize,
    /// The sessions that wait, in the order of their turns.
    order: VecDeque<SessionId>,
    waiting: HashMap<SessionId, VecDeque<oneshot::Sender<Slot>>>,
}

/// Dropping it gives it back.
pub struct Slot(Arc<Slots>);

impl Slots {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { size, ..State::default() })))
    }

    /// The place in the queue is taken at once, and given up when the receiver is dropped.
    pub fn ask(self: &Arc<Self>, session: SessionId) -> oneshot::Receiver<Slot> {
        let (sender, slot) = oneshot::channel();
        let mut state = self.state();
        if !state.waiting.contains_key(&session) {
            state.order.push_back(session);
        }
        state.waiting.entry(session).or_default().push_back(sender);
        self.hand_out(state);
        slot
    }

    pub fn resize(self: &Arc<Self>, size: usize) {
        let mut state = self.state();
        state.size = size;
        self.hand_out(state);
    }

    fn hand_out(self: &Arc<Self>, mut state: MutexGuard<State>) {
        let admitted: Vec<_> = std::iter::from_fn(|| state.admit()).collect();
        // A slot that nobody takes is dropped, which needs the lock.
        drop(state);
        admitted.into_iter().for_each(|waiter| drop(waiter.send(Slot(self.clone()))));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn admit(&mut self) -> Option<oneshot::Sender<Slot>> {
        while self.held < self.size {
            let session = self.order.pop_front()?;
            let mut queue = self.waiting.remove(&session)?;
            let waiter = std::iter::from_fn(|| queue.pop_front()).find(|it| !it.is_closed());
            if !queue.is_empty() {
                self.order.push_back(session);
                self.waiting.insert(session, queue);
            }
            if waiter.is_some() {
                self.held += 1;
                return waiter;
            }
        }
        None
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.held -= 1;
        self.0.hand_out(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::sample::id;

    #[test]
    fn sessions_take_turns_and_one_who_gives_up_costs_nothing() {
        let slots = Slots::new(0);
        let mut waiting = Vec::from([1, 1, 1, 1, 2, 2, 2, 3].map(|it| (it, slots.ask(id(it)))));
        waiting.remove(4);
        slots.resize(1);
        let mut order = Vec::new();
        while let Some(next) = waiting.iter().position(|(_, slot)| !slot.is_empty()) {
            assert_eq!(waiting.iter().filter(|(_, slot)| !slot.is_empty()).count(), 1);
            order.push(waiting.remove(next).0);
        }
        assert_eq!(order, [1, 2, 3, 1, 2, 1, 1]);
    }

    #[test]
    fn nobody_gets_in_until_fewer_are_held_than_the_new_size() {
        let slots = Slots::new(4);
        let mut held: Vec<_> = (0..3).map(|_| slots.ask(id(1))).collect();
        slots.resize(1);
        let waiting = slots.ask(id(2));
        while held.pop().is_some() {
            assert_eq!(waiting.is_empty(), !held.is_empty());
        }
    }
}
