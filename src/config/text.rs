use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::ConfigError;
use super::watch::Source;

/// Reads a file as editors save it: UTF-8 or UTF-16, with or without a byte order mark, with any line ends.
pub fn read_text(path: &Path, limit: usize) -> Result<String, ConfigError> {
    Source::noting(path, || read(path, limit))
}

fn read(path: &Path, limit: usize) -> Result<String, ConfigError> {
    let fault = |problem: String| ConfigError::in_file(path, problem);
    // Opening a named pipe would block for ever.
    if !fs::metadata(path).map_err(|error| fault(error.to_string()))?.is_file() {
        return Err(fault("not a regular file".into()));
    }
    File::open(path)
        .map_err(|error| error.to_string())
        .and_then(|file| read_opened(file, limit))
        .map_err(fault)
}

pub fn read_opened(file: File, limit: usize) -> Result<String, String> {
    if !file.metadata().is_ok_and(|about| about.is_file()) {
        return Err("not a regular file".into());
    }
    let mut bytes = Vec::new();
    if file.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|it| it.to_string())? > limit {
        return Err(format!("larger than the limit of {limit} bytes"));
    }
    decode(&bytes)
}

pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| "not valid UTF-16; save it as UTF-8".to_owned())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = line_of(bytes, error.utf8_error().valid_up_to());
            format!("line {line} is not UTF-8; save the file as UTF-8")
        }),
    }?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn line_of(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
