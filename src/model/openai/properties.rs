//! What must hold for any input. Property tests and the fuzzer both call it.

use super::stream::StreamReader;
use crate::domain::to_json;

pub fn model_stream(input: &[u8]) {
    let read = |piece_size: usize| {
        let mut reader = StreamReader::default();
        for piece in input.chunks(piece_size) {
            if !reader.is_done() {
                reader.feed(piece).ok()?;
            }
        }
        reader.finish().ok()
    };
    let whole = read(input.len() + 1);
    assert_eq!(whole, read(1 + input.len() % 7), "where the reads fall changes nothing");
    for call in whole.into_iter().flat_map(|completion| completion.calls) {
        let arguments = crate::model::arguments(call.arguments);
        let stored = to_json(&[[[[&arguments]]]]);
        let read_back: serde_json::Value = serde_json::from_slice(&stored).unwrap();
        assert_eq!(to_json(&read_back), stored, "stored arguments keep their digest");
    }
}
