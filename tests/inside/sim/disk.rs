//! A workspace with two files, each of which holds one of a few versions.

use std::path::{Path, PathBuf};

use crate::domain::ToolCall;
use crate::policy::Files;

pub const WORKSPACE: &str = "/layby/workspace";
pub const FILES: [&str; 2] = ["top", "folder/below"];
pub const VERSIONS: [&str; 4] = ["one\n", "two\n", "three\n", "four\n"];

#[derive(Clone, Copy)]
pub struct Disk(pub [&'static str; FILES.len()]);

impl Disk {
    /// For a `file_write`: the position of its file, and what it writes.
    pub fn written_by(call: &ToolCall) -> Option<(usize, &'static str)> {
        let file = FILES.iter().position(|file| call.arguments["path"] == *file)?;
        Some((file, VERSIONS.into_iter().find(|text| call.arguments["content"] == *text)?))
    }
}

impl Files for Disk {
    fn repository(&self, _: &Path) -> Option<PathBuf> {
        Some(WORKSPACE.into())
    }

    fn text(&self, real: &Path) -> Result<String, String> {
        Ok(self.0[FILES.iter().position(|file| real.ends_with(file)).unwrap()].to_owned())
    }
}
