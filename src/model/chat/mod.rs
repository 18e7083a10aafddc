//! OpenAI's Chat Completions protocol, as many servers speak it.

mod decode;
mod request;

pub use self::decode::Chunks;
pub use self::request::body;

/// Where Gemini puts its signature, on a call or on the message.
const SIGNED: &str = "extra_content";
