//! What must hold for any input. Property tests and the fuzzer both call it.

use super::stream::Reader;
use crate::domain::to_json;
use crate::provider::anthropic;
use crate::provider::completion::{Completion, arguments};
use crate::provider::error::ProviderError;
use crate::provider::openai::{chat, responses};
use crate::provider::tally::{Tally, Tokens};
use crate::provider::wire::Decoder;

pub(super) type Read = (Result<Completion, ProviderError>, Tokens);

pub(super) fn read<'a, Events: Decoder + Default + 'static>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Read {
    let mut tally = Tally::default();
    let mut reader = Reader::new(Box::<Events>::default(), &mut tally);
    let fed = pieces.into_iter().try_for_each(|piece| reader.feed(piece));
    (fed.and_then(|()| reader.finish()), tally.tokens)
}

pub fn model_stream(input: &[u8]) {
    stream::<chat::Chunks>(input);
    stream::<anthropic::Blocks>(input);
    stream::<responses::Items>(input);
}

fn stream<Events: Decoder + Default + 'static>(input: &[u8]) {
    let whole = read::<Events>([input]);
    let in_pieces = read::<Events>(input.chunks(1 + input.len() % 7));
    assert_eq!(whole, in_pieces, "where the reads fall changes nothing");
    for call in whole.0.into_iter().flat_map(|completion| completion.calls) {
        let stored = to_json(&[[[[&arguments(call.arguments)]]]]);
        let read_back: serde_json::Value = serde_json::from_slice(&stored).unwrap();
        assert_eq!(to_json(&read_back), stored, "stored arguments keep their digest");
    }
}
