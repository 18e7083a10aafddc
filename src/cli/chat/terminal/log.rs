//! The warnings of a hosted service, printed above the rows that are redrawn.

use std::io::{self, Write, stderr};

use tracing::Level;

use crate::cli::screen;

struct AboveScreen;

impl Write for AboveScreen {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        screen::above(|| drop(stderr().write_all(line)));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The first log to be set up is the one that counts.
pub fn log_above_screen() {
    let lines = tracing_subscriber::fmt().with_max_level(Level::WARN).with_target(false);
    let _ = lines.without_time().with_writer(|| AboveScreen).try_init();
}
