use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Reach, Tool, blocking};
use crate::domain::{ATTACH_FILE, Access, Subject, ToolKind, ToolResult, limits};

/// It only sets a copy aside. The post is owed in the commit that stores its result, so it may run again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AttachFile {
    /// Relative to the workspace, or absolute.
    path: String,
}

impl Tool for AttachFile {
    const NAME: &str = ATTACH_FILE;
    const DESCRIPTION: &str = include_str!("descriptions/attach_file.md");
    const KIND: ToolKind = ToolKind::ReadOnly;
    const SUBJECT: Subject = Subject::Path(Access::Read);

    async fn run(self, reach: Reach) -> ToolResult {
        blocking(move || {
            let fault = |problem: &dyn std::fmt::Display| format!("{}: {problem}", self.path);
            let (place, mut bytes) = (reach.place(&self.path, Access::Read)?, Vec::new());
            if (reach.is_guarded)(&place.real) {
                return Err(fault(&"a rule guards it from being read, so it is not sent"));
            }
            let most = limits::ATTACHMENT as u64 + 1;
            place
                .open_to_read()
                .and_then(|it| it.take(most).read_to_end(&mut bytes))
                .map_err(|it| fault(&it))?;
            if !(1..=limits::ATTACHMENT).contains(&bytes.len()) {
                return Err(fault(&format!("a file must have 1 to {} bytes", limits::ATTACHMENT)));
            }
            let text = String::from_utf8_lossy(&bytes).into_owned();
            if reach.secrets.redact(text.clone()) != text {
                return Err(fault(&"it holds a secret, so it is not sent"));
            }
            keep(&reach.attachment, &bytes).map_err(|error| fault(&error))?;
            Ok(ToolResult::ok(format!(
                "{} bytes will be posted in this conversation.",
                bytes.len()
            )))
        })
        .await
    }
}

fn keep(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    folder.ancestors().take(3).try_for_each(|it| File::open(it)?.sync_all())
}
