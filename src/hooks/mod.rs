//! Webhooks on the wire: proving and reading those that come in, and sending our own.

mod payload;
mod proof;
mod send;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::payload::{Arrival, gist, group};
pub use self::proof::{sign, unsendable, verify};
pub use self::send::{Undelivered, Webhook};

/// A delivery as it was sent.
#[derive(Clone, Default)]
pub struct Request {
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}
