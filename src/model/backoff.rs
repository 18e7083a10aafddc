//! Whether and when to try a model again.

use std::time::Duration;

use crate::domain::{Span, limits};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// Runs that failed together should not come back together.
const JITTER: f64 = 0.5;

/// The pause after this many tries, or why there is to be no other.
pub fn pause(tries: u32, retry_after: Option<Duration>) -> Result<Duration, String> {
    if let Some(asked) = retry_after.filter(|asked| *asked > limits::MODEL_RETRY_WAIT) {
        let (asked, most) = (asked.as_secs(), Span(limits::MODEL_RETRY_WAIT));
        return Err(format!("it asks for a wait of {asked} s; the limit is {most}"));
    }
    if tries >= limits::MODEL_ATTEMPTS {
        return Err(format!("tried {tries} times"));
    }
    let own = FIRST_PAUSE * 2u32.pow(tries.saturating_sub(1));
    let least = retry_after.unwrap_or(own);
    let chance = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    Ok(least + least.min(own).mul_f64(JITTER * chance))
}
