use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::Time;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ConfigStatus {
    /// When the settings in force were read.
    pub loaded_at: Time,
    /// Why the files as they are now are not in force.
    pub problem: Option<String>,
    /// Edited keys that take effect only at the next start.
    pub needs_restart: Vec<String>,
}
