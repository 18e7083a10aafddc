use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use crate::config::Home;
use crate::domain::SessionId;

/// The terminal's last session, and the last of its events that was shown. It is a
/// convenience: without it a chat begins anew, and nothing is lost.
pub struct Bookmark(File);

impl Bookmark {
    /// `None` while another chat has it, so that two terminals do not share a session.
    pub fn take(home: &Home) -> Option<Self> {
        let file = home.open_own(&home.root().join("chat.bookmark")).ok()?;
        file.try_lock().ok().map(|()| Self(file))
    }

    pub fn read(&mut self) -> Option<(SessionId, u64)> {
        let mut text = String::new();
        self.0.read_to_string(&mut text).ok()?;
        let (session, shown) = text.split_once(' ')?;
        Some((session.parse().ok()?, shown.trim().parse().ok()?))
    }

    pub fn write(&self, session: SessionId, shown: u64) {
        // Of fixed length, so one write replaces all of it.
        let _ = self.0.write_all_at(format!("{session} {shown:020}\n").as_bytes(), 0);
    }
}
