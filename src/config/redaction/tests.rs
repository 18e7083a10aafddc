use std::time::{Duration, Instant};

use base64::engine::general_purpose::STANDARD;

use super::*;

const SECRET: &str = "correct horse/battery \"staple\" 8>>?Zq";

fn redact(text: &str) -> String {
    Redactor::new([SECRET, "short", "battery \"staple\" 8>>?Zq and more"].into_iter())
        .redact(text.to_owned())
}

/// Made here, so that no scanner takes this file for a leak.
fn filler(length: usize) -> String {
    "aB3dE6gH9".chars().cycle().take(length).collect()
}

#[test]
fn a_configured_secret_goes_in_each_of_its_encodings() {
    for form in [
        SECRET.to_owned(),
        format!("{SECRET} and more"),
        hex::encode(SECRET),
        hex::encode_upper(SECRET),
        "correct%20horse%2Fbattery%20%22staple%22%208%3E%3E%3FZq".to_owned(),
        SECRET.replace('"', "\\\""),
    ] {
        assert_eq!(redact(&format!("é {form} é")), "é [redacted] é", "{form}");
    }
    for before in ["", "u:", "me:", "you:"] {
        let text = format!("{before}{SECRET}\n");
        for encoded in [STANDARD.encode(&text), URL_SAFE_NO_PAD.encode(&text)] {
            let left = redact(&encoded).replace(MARK, "");
            assert!(left.len() <= 2 * before.len() + 6, "{left}");
        }
    }
}

#[test]
fn a_secret_that_is_cut_or_wrapped_leaves_no_telling_part() {
    for at in SHORTEST_PART_AT_CUT..=SECRET.len() - SHORTEST_PART_AT_CUT {
        let (start, end) = SECRET.split_at(at);
        assert_eq!(
            redact(&format!("a {start}\n[cut: 9 bytes]\n{end} z")),
            "a [redacted]\n[cut: 9 bytes]\n[redacted] z"
        );
    }
    let (start, end) = SECRET.split_at(18);
    assert_eq!(redact(&format!("f:1: {start}\n{end}.")), "f:1: [redacted]\n[redacted].");
}

#[test]
fn well_known_shapes_go() {
    assert_eq!(COMPILED_SHAPES.len(), SHAPES.len());
    let tokens = [
        ("ghp_", 36),
        ("github_pat_", 82),
        ("glpat-", 20),
        ("xoxb-12-", 30),
        ("sk-", 48),
        ("sk-proj-", 90),
        ("sk-ant-api03-", 90),
        ("AIza", 35),
        ("ya29.", 60),
        ("sk_live_", 24),
        ("whsec_", 32),
    ];
    let others =
        [format!("AKIA{}", filler(16).to_uppercase()), format!("eyJ{0}.eyJ{0}.{0}", filler(20))];
    for token in
        tokens.map(|(start, length)| start.to_owned() + &filler(length)).iter().chain(&others)
    {
        assert_eq!(redact(&format!("key='{token}' next")), "key='[redacted]' next", "{token}");
    }
    for setting in [
        "postgres://app:#@db.internal/main",
        "redis://:#@[::1]",
        "> Authorization: Bearer #\r\n",
        "{\"authorization\": \"Basic #\"}",
        "aws_secret_access_key = #\n",
    ] {
        assert_eq!(redact(&setting.replace('#', &filler(40))), setting.replace('#', MARK));
    }
}

#[test]
fn a_private_key_goes_whole_or_in_halves() {
    let edge = |which| format!("-----{which} RSA PRIVATE KEY-----");
    let (begin, end, line) = (edge("BEGIN"), edge("END"), filler(64));
    for key in [
        format!("{begin}\n{line}\n{line}\nab==\n{end}"),
        format!("{begin}\r\nProc-Type: 4,ENCRYPTED\r\n\r\n{line}\r\n{end}"),
        format!("{begin}\\n{line}\\nab==\\n{end}"),
        format!("{begin}\n{line}\n{line}"),
        format!("{line}\nab==\n{end}"),
    ] {
        assert_eq!(redact(&format!("one.\n{key}\ntwo words")), "one.\n[redacted]\ntwo words");
    }
}

#[test]
fn ordinary_text_stays() {
    for text in [
        "",
        "a short word, and a correct horse/battery that goes on",
        "commit 168cfc4e0b7a4c1d9f3e2a5b6c7d8e9f0a1b2c3d 01a2acce-7d47-775a-9e6e-ec38fdeeeb9c",
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "task-0123456789abcdef0123456789abcdef sk-learn-is-a-library-for-machine-learning",
        "https://example.com:8080/a@b ssh://git@example.com:22/x http://[::1]:80/@me",
        r#"{"url":"http://localhost:80","mail":"me@example.com"}"#,
        "postgres://app:${PASSWORD}@db https://user:<password>@host",
        "the bearer of responsibilities; Authorization: Bearer $TOKEN",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { parse() } // 你好",
        &format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----", filler(64)),
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn text_that_nearly_matches_everywhere_takes_no_longer() {
    let began = Instant::now();
    for piece in
        ["-----BEGIN PRIVATE KEY-----\n", "://a:b", "eyJaaaaaaaaa.", "AAAA\n", CUT, &SECRET[..20]]
    {
        redact(&piece.repeat(300_000 / piece.len()));
    }
    // Quadratic work would take minutes.
    assert!(began.elapsed() < Duration::from_secs(20));
}
