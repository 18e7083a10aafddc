//! A semaphore that can shrink while its permits are out.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Slots {
    free: Arc<Semaphore>,
    count: Mutex<Count>,
}

struct Count {
    size: usize,
    /// Slots beyond the size that are still held. Each goes when it is given back.
    surplus: usize,
}

/// Dropping it gives it back.
pub struct Slot {
    slots: Arc<Slots>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub fn new(size: usize) -> Arc<Self> {
        let count = Mutex::new(Count { size, surplus: 0 });
        Arc::new(Self { free: Arc::new(Semaphore::new(size)), count })
    }

    /// In the order of asking.
    pub async fn take(self: &Arc<Self>) -> Slot {
        Slot { permit: self.free.clone().acquire_owned().await.ok(), slots: self.clone() }
    }

    pub fn resize(&self, size: usize) {
        let mut count = self.count();
        let existing = count.size + count.surplus;
        self.free.add_permits(size.saturating_sub(existing));
        let surplus = existing.saturating_sub(size);
        *count = Count { size, surplus: surplus - self.free.forget_permits(surplus) };
    }

    fn count(&self) -> MutexGuard<'_, Count> {
        self.count.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut count = self.slots.count();
        // Given back under the lock, or a resize could miss it.
        if let Some(permit) = self.permit.take().filter(|_| count.surplus > 0) {
            count.surplus -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn nobody_gets_in_until_fewer_are_held_than_the_new_size() {
        let slots = Slots::new(4);
        let mut held: Vec<_> = (0..3).flat_map(|_| slots.take().now_or_never()).collect();
        slots.resize(1);
        let mut waiting = std::pin::pin!(slots.take());
        while !held.is_empty() {
            assert!(waiting.as_mut().now_or_never().is_none(), "{} are held", held.len());
            held.pop();
        }
        held.push(waiting.now_or_never().unwrap());
        for size in [3, 1, 2, 5] {
            slots.resize(size);
            held.extend(std::iter::from_fn(|| slots.take().now_or_never()));
            assert_eq!(held.len(), size.max(3));
        }
    }
}
