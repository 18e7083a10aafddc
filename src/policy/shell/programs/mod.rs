//! What single programs do with their arguments.

mod find;
mod forbidden;
mod git;
mod protected;
mod subcommands;
mod usage;

pub use find::Search;
pub use forbidden::{forbidden_use, targets};
pub use protected::{Protected, is_disk};
pub use subcommands::grantable;
pub use usage::{Usage, usage};
