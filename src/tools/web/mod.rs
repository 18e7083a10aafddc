//! `web_fetch` and `web_search`.

mod address;
mod fetch;
mod readable;
mod search;

pub use self::fetch::{Hosts, WebFetch};
pub(super) use self::readable::convert_here;
pub use self::search::WebSearch;
use super::{Reach, failure};
use crate::domain::{ToolResult, limits};

/// Bounds the work by the policy's `network`, the time limit and a stop.
async fn bounded(reach: &Reach, work: impl Future<Output = Result<String, String>>) -> ToolResult {
    if !reach.confinement.network {
        return failure("this audience's policy has `network = false`");
    }
    let mut stop = reach.stop.clone();
    tokio::select! {
        done = work => done.map_or_else(failure, ToolResult::ok),
        () = tokio::time::sleep(limits::WEB_TIME) => {
            failure(format!("timed out after {}", humantime::format_duration(limits::WEB_TIME)))
        }
        _ = stop.wait_for(|stop| *stop) => failure("stopped before it finished"),
    }
}
