//! What must hold for any input. Property tests and the fuzzer both call it.

use super::schema::ConfigFile;
use super::{parse_policy, parse_toml, text};
use crate::policy::Layout;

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
    let layout = Layout { home: "/nonexistent/home".into(), ..Layout::default() };
    let digest = |text: &str| parse_policy(text, &layout).map(|policy| policy.digest);
    match digest(&text) {
        Ok(digest_before) => assert_eq!(digest(&format!("# note\n\n{text}")), Ok(digest_before)),
        Err(problem) => assert!(problem.starts_with("line "), "{problem}"),
    }
}
