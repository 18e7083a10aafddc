//! OpenAI's Responses protocol, with nothing stored at the provider.

mod decode;
mod request;

pub use self::decode::Items;
pub use self::request::body;
