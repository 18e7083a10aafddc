//! What must hold for any input. Property tests and the fuzzer both call it.

use super::backup::{Decoder, Encoder, Item};
pub use super::sled::properties::record;
use crate::domain::Record;

/// The records so far, and whether the file was whole.
fn decode(bytes: &[u8]) -> (Vec<Record>, bool) {
    let mut records = Vec::new();
    let Ok(mut decoder) = Decoder::new(bytes) else {
        return (records, false);
    };
    loop {
        match decoder.read() {
            Ok(Item::Record(record)) => records.push(*record),
            end => return (records, end.is_ok()),
        }
    }
}

pub fn backup(input: &[u8]) {
    let (records, _) = decode(input);
    let mut encoder = Encoder::default();
    let mut file = [Encoder::header(), encoder.records(&records), encoder.trailer(0)].concat();
    assert_eq!(decode(&file), (records.clone(), true));

    let position = crc32fast::hash(input) as usize % (file.len() - 1);
    assert!(!decode(&file[..position]).1, "a cut file is never taken for whole");
    file[position] ^= 1;
    let (changed, whole) = decode(&file);
    assert!(!whole || changed == records, "a changed record is never taken for whole");
}
