//! Reading what a platform sends. It passes on JSON that its users wrote, and one value that our
//! parser refuses must not cost the whole batch.

use serde_json::Value;

const DEEPEST: usize = 64;
const REPLACEMENT: &[u8] = br"\ufffd";

/// What is nested too deeply reads as null, and half a surrogate pair as U+FFFD.
pub fn read(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(bytes).or_else(|_| serde_json::from_slice(&tamed(bytes)))
}

fn tamed(mut rest: &[u8]) -> Vec<u8> {
    let (mut kept, mut depth, mut in_string) = (Vec::with_capacity(rest.len()), 0_usize, false);
    while let Some(first) = rest.first() {
        let length = match (first, unit(rest), rest.get(6..).and_then(unit)) {
            (_, Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (_, Some(_), _) => 6,
            (b'\\', ..) => rest.len().min(2),
            _ => 1,
        };
        let is_half = length == 6 && matches!(unit(rest), Some(0xd800..0xe000));
        let piece;
        (piece, rest) = rest.split_at(length);
        in_string ^= piece == b"\"";
        let (opens, closes) =
            (!in_string && b"[{".contains(first), !in_string && b"]}".contains(first));
        depth += usize::from(opens);
        match depth {
            ..=DEEPEST => kept.extend(if is_half { REPLACEMENT } else { piece }),
            _ if opens && depth == DEEPEST + 1 => kept.extend(b"null"),
            _ => {}
        }
        depth = depth.saturating_sub(usize::from(closes));
    }
    kept
}

/// Of a `\uXXXX` at the start.
fn unit(bytes: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(bytes.strip_prefix(br"\u")?.get(..4)?).ok()?, 16).ok()
}
