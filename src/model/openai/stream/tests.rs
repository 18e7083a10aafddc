use serde_json::json;

use super::*;
use crate::domain::Reason;

macro_rules! capture {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/openai-", $name))
    };
}

/// Reads the stream whole and a byte at a time, which must agree.
fn read(stream: &str) -> Result<Completion, ProviderError> {
    let in_pieces = |size| {
        let mut reader = StreamReader::default();
        stream.as_bytes().chunks(size).try_for_each(|piece| reader.feed(piece))?;
        reader.finish()
    };
    assert_eq!(in_pieces(1), in_pieces(stream.len()));
    in_pieces(1)
}

fn stream(deltas: &[Value]) -> String {
    let chunks = deltas
        .iter()
        .map(|delta| format!("data: {}\r\n\r\n: ping\r\n", json!({"choices": [{"delta": delta}]})));
    chunks.collect::<String>() + "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}"
}

fn calls(completion: &Completion) -> Vec<(&str, &str)> {
    completion.calls.iter().map(|call| (call.tool.as_str(), call.arguments.as_str())).collect()
}

#[test]
fn captures_from_llama_cpp_are_read() {
    let call = read(capture!("tool-call.sse")).unwrap();
    assert_eq!(calls(&call), [("shell", r#"{"command": "echo hello"}"#)]);
    assert_eq!(call.usage, Usage { input_tokens: 244, output_tokens: 30, ..Usage::default() });
    assert_eq!(read(capture!("after-tool.sse")).unwrap().text, "The command printed: hello");
    assert!(!read(capture!("text.sse")).unwrap().truncated);
    assert!(read(capture!("max-tokens.sse")).unwrap().truncated);
    assert!(read(capture!("tool-call-cut.sse")).unwrap().truncated);

    let overflow =
        serde_json::from_str(capture!("context-overflow.http").lines().last().unwrap()).unwrap();
    assert!(
        matches!(classify(&overflow, Some(400), None), ProviderError::Final(failure) if failure.reason == Reason::ContextOverflow)
    );
}

#[test]
fn characters_survive_being_split_between_reads() {
    let call =
        json!({"tool_calls": [{"index": 0, "function": {"name": "t", "arguments": "\"你好\""}}]});
    let completion = read(&stream(&[json!({"content": "你好"}), call])).unwrap();
    assert_eq!((completion.text.as_str(), calls(&completion)), ("你好", vec![("t", "\"你好\"")]));
}

#[test]
fn calls_are_told_apart_however_the_server_numbers_them() {
    let part = |index: Value, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (none, zero, one) = (|| Value::Null, || json!(0), || json!(1));
    for deltas in [
        vec![
            part(zero(), "x", "a", "1"),
            part(one(), "y", "b", "3"),
            part(zero(), "", "", "2"),
            part(one(), "", "", "4"),
        ],
        vec![
            part(zero(), "x", "a", "12"),
            part(zero(), "y", "b", "3"),
            part(zero(), "y", "b", "4"),
        ],
        vec![part(none(), "", "a", "1"), part(none(), "", "", "2"), part(none(), "", "b", "34")],
        vec![part(zero(), "x", "a", "12"), part(one(), "x", "b", "34")],
    ] {
        assert_eq!(
            calls(&read(&stream(&deltas)).unwrap()),
            [("a", "12"), ("b", "34")],
            "{deltas:?}"
        );
    }
}

#[test]
fn nothing_counts_after_the_end_of_the_stream() {
    let ended = stream(&[json!({"content": "all"})]) + "\ndata: [DONE]\n";
    assert_eq!(read(&(ended + &stream(&[json!({"content": " and more"})]))).unwrap().text, "all");
}

#[test]
fn a_stream_that_breaks_off_is_no_reply() {
    for broken in [
        "data: {\"choices\":[{\"delta\":{\"content\":\"half\"}}]}\n\ndata: [DONE]\n\n",
        "error: {\"message\":\"boom\"}\n\ndata: [DONE]\n\n",
        "data: {\"error\":{\"message\":\"boom\",\"code\":502},\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n",
        "data: {\"choices\":[{\"finish_reason\":\"insufficient_system_resource\"}]}\n\n",
    ] {
        assert!(matches!(read(broken), Err(ProviderError::Passing { .. })), "{broken}");
    }
}
