use chrono::DateTime;
use serde_json::Value;

use super::{inbound, render};
use crate::chat::Callback;

#[test]
fn signatures_are_judged_as_slacks_own_library_judges_them() {
    let file: Value =
        serde_json::from_str(include_str!("../../../tests/data/slack-signatures.json")).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert_eq!(vectors.len(), 7);
    for vector in vectors {
        let headers = vector["headers"].as_object().unwrap();
        let header =
            |name: &str| headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
        let callback = Callback {
            endpoint: "events",
            header: &header,
            body: vector["body"].as_str().unwrap().as_bytes(),
        };
        let now = DateTime::from_timestamp(vector["now"].as_i64().unwrap(), 0).unwrap();
        let verdict = inbound::verify(vector["secret"].as_str().unwrap(), &callback, now);
        assert_eq!(verdict.is_ok(), vector["valid"], "{}", vector["name"]);
    }
}

#[test]
fn a_long_text_is_cut_after_a_line_where_one_is_near() {
    let (first, second) = ("a".repeat(2000) + "\n", "b".repeat(2000));
    assert_eq!(render::split(&(first.clone() + &second)), [first, second]);
}
