//! Bounds on what open connections can hold, so that waiting clients and large bodies leave
//! room for answers and cancels.

use std::sync::Arc;

use actix_web::HttpRequest;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::{Code, Problem};
use crate::domain::limits;

#[derive(Clone)]
pub struct Capacity {
    pub connections: usize,
    waiters: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
}

impl Capacity {
    /// Connections get half of the open files that the system allows. The store, the tools
    /// and outgoing requests need the rest.
    pub fn claim() -> Self {
        let wanted = 2 * limits::CONNECTIONS as u64;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        if current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: Some(maximum.map_or(wanted, |most| most.min(wanted))), maximum },
            );
        }
        let connections =
            (getrlimit(Resource::Nofile).current.map_or(wanted, |files| files.min(wanted)) / 2)
                as usize;
        let waiters = limits::WAITERS.min(connections / 2);
        Self {
            connections,
            waiters: Arc::new(Semaphore::new(waiters)),
            body_bytes: Arc::new(Semaphore::new(limits::LARGE_BODIES)),
        }
    }

    fn of(request: &HttpRequest) -> Result<&Self, Problem> {
        request.app_data().ok_or_else(|| Problem::not_found("service"))
    }

    /// For an event stream or a long poll.
    pub fn waiter(request: &HttpRequest) -> Result<OwnedSemaphorePermit, Problem> {
        let full = |_| {
            Problem::new(Code::TooManyWaiters, "too many event streams and long polls are open")
        };
        Self::of(request)?.waiters.clone().try_acquire_owned().map_err(full)
    }

    pub fn body_bytes(
        request: &HttpRequest,
        bytes: usize,
    ) -> Result<OwnedSemaphorePermit, Problem> {
        let full = |_| Problem::new(Code::Overloaded, "too many large bodies are being received");
        Self::of(request)?
            .body_bytes
            .clone()
            .try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX))
            .map_err(full)
    }
}
