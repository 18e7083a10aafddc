//! Keys as they are pressed.

use std::collections::VecDeque;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::cli::tty::Mode;
use crate::cli::{Fault, screen};

const MARK_PASTES: &str = "\x1b[?2004h";
const UNMARK_PASTES: &str = "\x1b[?2004l";
/// How soon the reading thread notices that nobody listens.
const POLL: Duration = Duration::from_millis(50);

pub struct Press {
    pub event: Event,
    /// When it was read, which can be long before it is handled.
    pub at: Instant,
}

impl Press {
    pub fn is_control(&self, letter: char) -> bool {
        let key = self.event.as_key_event().map(|key| (key.code, key.modifiers));
        key == Some((KeyCode::Char(letter), KeyModifiers::CONTROL))
    }
}

/// The terminal is given back when this is dropped.
pub struct Keyboard {
    presses: mpsc::UnboundedReceiver<Press>,
    put_aside: VecDeque<Press>,
    mode: Option<Mode>,
}

impl Keyboard {
    pub fn take() -> Result<Self, Fault> {
        let (sender, presses) = mpsc::unbounded_channel();
        let mut keyboard = Self { presses, put_aside: VecDeque::new(), mode: None };
        keyboard.seize()?;
        std::thread::spawn(move || -> std::io::Result<()> {
            while !sender.is_closed() {
                if event::poll(POLL)? {
                    let _ = sender.send(Press { event: event::read()?, at: Instant::now() });
                }
            }
            Ok(())
        });
        Ok(keyboard)
    }

    /// `None` when the terminal is gone.
    pub async fn next(&mut self) -> Option<Press> {
        match self.put_aside.pop_front() {
            None => self.presses.recv().await,
            earlier => earlier,
        }
    }

    /// Other keys are kept for later.
    pub async fn until_ctrl_c(&mut self) {
        while let Some(press) = self.presses.recv().await.filter(|it| !it.is_control('c')) {
            self.put_aside.push_back(press);
        }
    }

    /// Returns when the shell lets the process go on.
    pub fn suspend(&mut self) -> Result<(), Fault> {
        self.release();
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTSTP);
        self.seize()
    }

    /// Not raw mode: a line feed that is printed still starts a line.
    fn seize(&mut self) -> Result<(), Fault> {
        self.mode = Some(Mode::set(|mode| {
            let output = mode.output_modes;
            mode.make_raw();
            mode.output_modes = output;
        })?);
        screen::send(MARK_PASTES);
        Ok(())
    }

    fn release(&mut self) {
        screen::erase();
        screen::send(UNMARK_PASTES);
        self.mode = None;
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.release();
    }
}
