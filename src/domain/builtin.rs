//! Tools that the run machine carries out itself. The doc comments on their fields are what a
//! model reads in their schemas.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportFailure {
    /// Why it cannot be done, and what you did manage.
    pub reason: String,
}

impl ReportFailure {
    pub const NAME: &str = "report_failure";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolOutputRead {
    /// From the note at the cut.
    pub call_id: String,
    /// The first byte to read, from 0.
    #[serde(default)]
    pub offset: usize,
}

impl ToolOutputRead {
    pub const NAME: &str = "tool_output_read";
}
