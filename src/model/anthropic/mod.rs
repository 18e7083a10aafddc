//! Anthropic's Messages protocol.

mod decode;
mod request;

pub use self::decode::Blocks;
pub use self::request::body;
