//! Changing how the terminal takes input, and changing it back.

use std::io::stdin;

use rustix::termios::{self, OptionalActions, Termios};

use super::Fault;

/// The terminal is as it was once this is dropped.
pub struct Mode(Termios);

impl Mode {
    pub fn set(change: impl FnOnce(&mut Termios)) -> Result<Self, Fault> {
        let fault = |error| Fault::Failed(format!("cannot set up the terminal: {error}"));
        let before = termios::tcgetattr(stdin()).map_err(fault)?;
        let mut changed = before.clone();
        change(&mut changed);
        termios::tcsetattr(stdin(), OptionalActions::Now, &changed).map_err(fault)?;
        Ok(Self(before))
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}
