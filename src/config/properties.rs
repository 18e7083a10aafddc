//! What must hold for any input. Property tests and the fuzzer both call it.

use super::schema::ConfigFile;
use super::{parse_toml, text};
use crate::policy::Policy;

pub fn settings(input: &[u8]) {
    let Ok(text) = text::decode(input) else {
        return;
    };
    assert!(!text.contains('\r'));
    let as_windows_saves_it = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = as_windows_saves_it.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        (text::decode(as_windows_saves_it.as_bytes()), text::decode(&utf16)),
        (Ok(text.clone()), Ok(text.clone()))
    );

    if let Err(problem) = parse_toml::<ConfigFile>(&text) {
        assert!(problem.starts_with("line "), "{problem}");
    }
    let policy = |text: &str| Policy::new(parse_toml(text).ok()?).ok().map(|policy| policy.digest);
    // An escape such as `\u` means something else in the other case.
    if let Some(digest) = policy(&text).filter(|_| !text.contains('\\')) {
        assert_eq!(policy(&text.to_ascii_uppercase()), Some(digest), "letter case changes nothing");
    }
}
