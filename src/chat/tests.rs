use chrono::DateTime;
use serde_json::Value;

use super::properties::DIALECTS;
use super::*;

fn check_vectors(file: &str, count: usize, verify: fn(&Value, &Callback, Time) -> bool) {
    let file: Value = serde_json::from_str(file).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert_eq!(vectors.len(), count);
    for vector in vectors {
        let headers = vector["headers"].as_object().unwrap();
        let header =
            |name: &str| headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
        let body = vector["body"].as_str().unwrap().as_bytes();
        let now = DateTime::from_timestamp(vector["now"].as_i64().unwrap(), 0).unwrap();
        let verdict = verify(vector, &Callback { endpoint: "", header: &header, body }, now);
        assert_eq!(verdict, vector["valid"], "{}", vector["name"]);
    }
}

#[test]
fn signatures_are_judged_as_the_platforms_own_libraries_judge_them() {
    check_vectors(
        include_str!("../../tests/data/slack-signatures.json"),
        7,
        |it, callback, now| slack::verify(it["secret"].as_str().unwrap(), callback, now).is_ok(),
    );
    check_vectors(
        include_str!("../../tests/data/discord-signatures.json"),
        4,
        |it, callback, now| {
            let key = hex::FromHex::from_hex(it["public_key"].as_str().unwrap()).unwrap();
            discord::verify(&key, callback, now).is_ok()
        },
    );
}

#[test]
fn markdown_is_written_in_each_platforms_own_markup() {
    let source = "**a<b** _c_ `x&y` [docs](https://e.org/a_b) @all\n```sh\nls <d>\n```";
    let expected = [
        "*a&lt;b* _c_ `x&amp;y` docs (https://e.org/a_b) @all\n\n```\nls &lt;d&gt;\n```",
        "**a\\<b** *c* `x&y` docs (https://e.org/a_b) @\u{200b}all\n\n```sh\nls <d>\n```",
        "**a\\<b** *c* `x&y` docs (https://e.org/a_b) @\u{200b}all\n\n```sh\nls <d>\n```",
        "<b>a&lt;b</b> <i>c</i> <code>x&amp;y</code> docs (https://e.org/a_b) @\u{200b}all\n\n\
         <pre><code class=\"language-sh\">ls &lt;d&gt;</code></pre>",
        "<b>a&lt;b</b> <i>c</i> <code>x&amp;y</code> docs (https://e.org/a_b) @\u{200b}all<br><br>\
         <pre><code class=\"language-sh\">ls &lt;d&gt;</code></pre>",
    ];
    assert_eq!(DIALECTS.map(|dialect| dialect.render(&markdown(source))), expected);
}

#[test]
fn what_a_platform_cannot_draw_becomes_text() {
    for (source, expected) in [
        ("# Plan\n1. one\n   - two\n2. three", "Plan\n\n1. one\n\u{2003}• two\n2. three"),
        ("| a | bb |\n|-|-|\n| ccc | d |", "a   | bb\nccc | d"),
        ("> said\n\n![cat](https://e.org/c.png)", "│ said\n\ncat (https://e.org/c.png)"),
        ("-\n\ntext", "text"),
        ("<script>x</script>", "<script>x</script>"),
        ("a\u{202e}b", "a\\u{202e}b"),
        ("**APPROVAL  needed**: click", "[quoted] APPROVAL  needed: click"),
    ] {
        assert_eq!(Dialect::PLAIN.render(&markdown(source)), expected);
    }
}

#[test]
fn a_code_block_moves_whole_to_the_next_message_and_one_that_fits_none_is_fenced_in_each() {
    let dialect = discord::DIALECT;
    let parts = |source: String| -> Vec<_> {
        dialect.split(markdown(&source)).iter().map(|part| dialect.render(part)).collect()
    };
    let code = |lines| format!("```sh\n{}```", "echo 1234\n".repeat(lines));
    assert_eq!(parts("a".repeat(1500) + "\n" + &code(100)), ["a".repeat(1500), code(100)]);
    assert_eq!(parts(code(300)), [code(199), code(101)]);
}

#[test]
fn our_name_counts_only_as_a_whole_word_and_comes_off_the_start() {
    for (words, names_us, text) in [
        ("@Layby: go", true, "go"),
        ("ask @layby.", true, "ask @layby."),
        ("@layby", true, "@layby"),
        ("@layby-two go", false, "@layby-two go"),
        ("ann@layby go", false, "ann@layby go"),
    ] {
        let mut message = ChatMessage::new(Address::new("x", "c", ""), "u", "1", words);
        message.heed("@layby");
        assert_eq!((message.names_us, &*message.text), (names_us, text), "{words}");
    }
}

#[test]
fn a_link_with_an_at_sign_still_opens() {
    let text = matrix::DIALECT.render(&markdown("see https://e.org/@ann/x, a@e.org or @ann"));
    assert_eq!(text, "see https://e.org/%40ann/x, a@e.org or @\u{200b}ann");
}

#[test]
fn a_value_that_the_parser_would_refuse_costs_only_itself() {
    let (open, close) = ("[{\"a\":".repeat(500), "}]".repeat(500));
    let text =
        format!(r#"{{"deep": {open}"]\\"{close}, "half": "\ud83d[\ud83d\ude00\"", "next": 1}}"#);
    let read = json::read(text.as_bytes()).unwrap();
    assert_eq!((&read["half"], &read["next"]), (&"\u{fffd}[😀\"".into(), &1.into()));
}
