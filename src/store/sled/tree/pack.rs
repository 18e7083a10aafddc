//! Keys and their values, laid end to end.
//!
//! An entry is `key length: u16, key, value length: u32, value`. The greatest length stands for no value.

use std::ops::Range;

use bytes::Bytes;

const NO_VALUE: u32 = u32::MAX;

pub type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

pub fn size((key, value): Entry) -> usize {
    size_of::<u16>() + key.len() + size_of::<u32>() + value.map_or(0, <[u8]>::len)
}

pub fn encode<'a>(entries: impl Iterator<Item = Entry<'a>> + Clone) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.clone().map(size).sum());
    for (key, value) in entries {
        bytes.extend((key.len() as u16).to_be_bytes());
        bytes.extend_from_slice(key);
        bytes.extend(value.map_or(NO_VALUE, |value| value.len() as u32).to_be_bytes());
        bytes.extend_from_slice(value.unwrap_or_default());
    }
    bytes
}

pub struct Pack {
    bytes: Bytes,
    /// Where each entry begins.
    starts: Vec<u32>,
}

impl Pack {
    /// `None` if the bytes end within an entry.
    pub fn decode(bytes: Bytes) -> Option<Self> {
        let (mut starts, mut rest) = (Vec::new(), &*bytes);
        while !rest.is_empty() {
            starts.push((bytes.len() - rest.len()) as u32);
            rest = split(rest)?.1;
        }
        Some(Self { bytes, starts })
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn entries(
        &self,
        positions: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        self.starts.get(positions).unwrap_or_default().iter().map(|start| self.at(*start))
    }

    /// How many entries come before this key, if they are in order.
    pub fn position(&self, key: &[u8]) -> usize {
        self.starts.partition_point(|start| self.at(*start).0 < key)
    }

    /// One of its values, with no copy.
    pub fn share(&self, value: &[u8]) -> Bytes {
        self.bytes.slice_ref(value)
    }

    fn at(&self, start: u32) -> Entry<'_> {
        self.bytes.get(start as usize..).and_then(split).unwrap_or_default().0
    }
}

fn split(bytes: &[u8]) -> Option<(Entry<'_>, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    let (length, rest) = rest.split_first_chunk()?;
    match u32::from_be_bytes(*length) {
        NO_VALUE => Some(((key, None), rest)),
        length => {
            let (value, rest) = rest.split_at_checked(length as usize)?;
            Some(((key, Some(value)), rest))
        }
    }
}
