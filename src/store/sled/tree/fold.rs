//! Rewriting the blocks that journalled writes fall in.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::blocks::{self, Block, Blocks};
use super::pack::{self, Entry};
use super::{Writes, entry, parcel};
use crate::store::Result;

/// A block is cut at about this size, and one of under a quarter of it joins the next.
const BLOCK: usize = 16 * 1024;
/// A larger value lies apart, so that it is not written again with each change to its neighbours.
const LARGE: usize = 3 * 1024;

pub fn fold(blocks: &Blocks, writes: &Writes, batch: &mut sled::Batch) -> Result<()> {
    let mut next = writes.keys().next();
    while let Some(key) = next {
        let mut block = blocks.holding(key)?;
        let mut stretch = vec![block.clone()];
        while !block.is_last() && size(&merged(&stretch, writes)) < BLOCK / 4 {
            block = blocks.holding(&block.end)?;
            stretch.push(block.clone());
        }
        rewrite(blocks, &stretch, writes, batch)?;
        next = writes.range::<[u8], _>((Included(&*block.end), Unbounded)).next().map(|it| it.0);
    }
    Ok(())
}

fn rewrite(
    blocks: &Blocks,
    stretch: &[Arc<Block>],
    writes: &Writes,
    batch: &mut sled::Batch,
) -> Result<()> {
    for block in stretch {
        for (key, value) in within(block, writes) {
            if block.find(key).is_some_and(|(_, old)| old.is_none()) {
                parcel::remove(batch, &blocks.db, &blocks::large_value(key))?;
            }
            if let Some(value) = value.filter(|value| value.len() > LARGE) {
                parcel::put(batch, &blocks::large_value(key), value);
            }
        }
    }
    let entries = merged(stretch, writes);
    let (Some(first), Some(last)) = (stretch.first(), stretch.last()) else { return Ok(()) };
    // As when letters have come and gone since the last fold.
    if stretch.len() == 1 && first.entries().eq(entries.iter().copied()) {
        return Ok(());
    }
    for block in stretch {
        parcel::remove(batch, &blocks.db, &blocks::block_key(&block.end))?;
    }
    let (mut start, mut rest, mut left) = (first.start(), entries.as_slice(), size(&entries));
    loop {
        // The last is left room to be large, or each block that grows would shed a sliver.
        let room = if left > BLOCK + BLOCK / 2 { BLOCK } else { usize::MAX };
        let (before, mut count) = (left, 0);
        while let Some(entry) = rest.get(count).filter(|_| before - left < room) {
            (left, count) = (left - pack::size(*entry), count + 1);
        }
        let (piece, after) = rest.split_at(count);
        let end = after.first().map_or(&*last.end, |(key, _)| key);
        parcel::put(batch, &blocks::block_key(end), &blocks::encode(start, piece));
        if after.is_empty() {
            return Ok(());
        }
        (start, rest) = (end, after);
    }
}

/// The entries that these blocks have once the writes are made.
fn merged<'a>(stretch: &'a [Arc<Block>], writes: &'a Writes) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for block in stretch {
        let mut old = block.entries().peekable();
        for (key, value) in within(block, writes) {
            entries.extend(std::iter::from_fn(|| old.next_if(|(stored, _)| *stored < key)));
            old.next_if(|(stored, _)| *stored == key);
            entries.extend(value.map(|value| (key, (value.len() <= LARGE).then_some(value))));
        }
        entries.extend(old);
    }
    entries
}

fn within<'a>(block: &'a Block, writes: &'a Writes) -> impl Iterator<Item = Entry<'a>> {
    writes.range::<[u8], _>((Included(block.start()), Excluded(&*block.end))).map(entry)
}

fn size(entries: &[Entry]) -> usize {
    entries.iter().copied().map(pack::size).sum()
}
