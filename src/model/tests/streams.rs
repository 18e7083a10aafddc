use super::*;
use crate::domain::limits;
use crate::provider::anthropic::Blocks;
use crate::provider::completion::{Slot, Stop};
use crate::provider::openai::responses::Items;

fn capture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn captures<Events: Decoder + Default + 'static>(protocol: &str) {
    for (name, text, arguments, stop) in [
        ("text", "The capital of France is Paris.", None, Stop::Finished),
        ("tool-call", "", Some(r#"{"command": "echo hello"}"#), Stop::Finished),
        ("after-tool", "The command printed: hello", None, Stop::Finished),
        ("max-tokens", "One, two,", None, Stop::Truncated),
        ("tool-call-cut", "", Some(r#"{"command": "echo"#), Stop::Truncated),
    ] {
        let stream = capture(&format!("{protocol}-{name}.sse"));
        let (completion, tokens) = read::<Events>(&stream);
        let completion = completion.unwrap();
        assert_eq!((completion.text.as_str(), completion.stop), (text, stop), "{name}");
        assert_eq!(calls(&completion), Vec::from_iter(arguments.map(|it| ("shell", it))));
        assert!(name != "tool-call" || (tokens.input, tokens.output) == (244, 30));

        let end = stream.find("event: message_stop").or(stream.find(r#""finish_reason":""#));
        for cut in (0..end.unwrap()).step_by(7) {
            let (unfinished, _) = properties::read::<Events>([&stream.as_bytes()[..cut]]);
            assert_eq!(fate(unfinished.unwrap_err()), "retried", "{name} cut at {cut}");
        }
    }
    let response = capture(&format!("{protocol}-context-overflow.http"));
    let body = serde_json::from_str(response.lines().last().unwrap()).unwrap();
    assert_eq!(fate(ProviderError::classify(&body, Some(400), None)), "context_overflow");
}

#[test]
fn chat_captures_read_alike_wherever_they_are_split() {
    captures::<Chunks>("openai");
}

#[test]
fn anthropic_captures_read_alike_wherever_they_are_split() {
    captures::<Blocks>("anthropic");
}

fn block(index: u32, start: Value, deltas: &[Value]) -> String {
    let deltas =
        deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it}));
    let start = json!({"type": "content_block_start", "index": index, "content_block": start});
    events(&[start].into_iter().chain(deltas).collect::<Vec<_>>())
}

fn stop(reason: &str) -> String {
    events(&[
        json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
        json!({"type": "message_stop"}),
    ])
}

fn response(kind: &str, response: Value) -> String {
    events(&[json!({"type": format!("response.{kind}"), "response": response})])
}

#[test]
fn characters_survive_being_split_between_reads() {
    let arguments = "{\"a\":\"你好\"}";
    let call =
        json!({"tool_calls": [{"index": 0, "function": {"name": "t", "arguments": arguments}}]});
    let blocks = block(
        0,
        json!({"type": "text", "text": "你"}),
        &[json!({"type": "text_delta", "text": "好"})],
    ) + &block(
        1,
        json!({"type": "tool_use", "name": "t", "input": {}}),
        &[json!({"type": "input_json_delta", "partial_json": arguments})],
    ) + &stop("tool_use");
    let output = json!([
        {"type": "message", "content": [{"type": "output_text", "text": "你好"}]},
        {"type": "function_call", "name": "t", "arguments": arguments},
    ]);
    for completion in [
        chat(&[json!({"content": "你好"}), call]),
        read::<Blocks>(&blocks).0.unwrap(),
        read::<Items>(&response("completed", json!({"output": output}))).0.unwrap(),
    ] {
        assert_eq!(
            (completion.text.as_str(), calls(&completion)),
            ("你好", vec![("t", arguments)])
        );
    }
}

#[test]
fn nothing_counts_after_the_end_of_the_stream() {
    let ended = chunks(&[json!({"content": "all"})]) + "\ndata: [DONE]\n";
    let stream = ended + &chunks(&[json!({"content": " and more"})]);
    assert_eq!(read::<Chunks>(&stream).0.unwrap().text, "all");
}

#[test]
fn anthropic_stops_and_errors_each_have_their_fate() {
    let error =
        |kind| events(&[json!({"type": "error", "error": {"type": kind, "message": "no"}})]);
    let call = block(0, json!({"type": "tool_use", "name": "t", "input": {}}), &[]);
    for (end, expected) in [
        (stop("refusal"), "model_error"),
        (stop("model_context_window_exceeded"), "context_overflow"),
        (stop("schema_enforcement_failed"), "retried"),
        (error("overloaded_error"), "retried"),
        (error("invalid_request_error"), "model_error"),
    ] {
        assert_eq!(fate(read::<Blocks>(&(call.clone() + &end)).0.unwrap_err()), expected, "{end}");
    }
    assert_eq!(calls(&read::<Blocks>(&(call + &stop("tool_use"))).0.unwrap()), [("t", "{}")]);
}

#[test]
fn responses_end_in_each_of_their_ways() {
    let begun = events(&[
        json!({"type": "response.output_item.done", "item": {"type": "reasoning", "id": "rs", "encrypted_content": "e"}}),
        json!({"type": "response.output_item.done", "item": {"type": "reasoning", "id": "only an id"}}),
        json!({"type": "response.output_text.delta", "delta": "half"}),
    ]);
    let ending = |end: String| read::<Items>(&(begun.clone() + &end)).0;
    let incomplete = |reason| {
        response("incomplete", json!({"output": [], "incomplete_details": {"reason": reason}}))
    };
    let failed = |code| response("failed", json!({"error": {"code": code, "message": "no"}}));

    let cut = ending(incomplete("max_output_tokens")).unwrap();
    assert_eq!((cut.text.as_str(), cut.stop), ("half", Stop::Truncated));
    let reasoning = Slot::Opaque(json!({"type": "reasoning", "encrypted_content": "e"}));
    assert_eq!(cut.layout, [reasoning, Slot::Text { bytes: 4, phase: None }]);
    for (end, expected) in [
        (String::new(), "retried"),
        (incomplete("content_filter"), "model_error"),
        (failed("server_error"), "retried"),
        (failed("insufficient_quota"), "model_error"),
        (failed("context_length_exceeded"), "context_overflow"),
        (
            events(&[json!({"type": "error", "code": "rate_limit_exceeded", "message": "no"})]),
            "retried",
        ),
    ] {
        assert_eq!(fate(ending(end.clone()).unwrap_err()), expected, "{end}");
    }
}

#[test]
fn a_stream_without_end_is_refused_at_the_limit() {
    fn endless<Events: Decoder + Default + 'static>(piece: &str) {
        let pieces = std::iter::repeat_n(piece.as_bytes(), 2 * limits::MODEL_REPLY / piece.len());
        let error = properties::read::<Events>(pieces).0.unwrap_err();
        assert!(format!("{error:?}").contains("past the limit"), "{error:?}");
    }
    let much = "x".repeat(1 << 20);
    endless::<Chunks>(&much);
    endless::<Chunks>(&events(&[delta(json!({"reasoning": much}))]));
    endless::<Chunks>(&events(&[delta(json!({"tool_calls": [{"function": {"name": "t"}}]}))]));
    endless::<Blocks>(&block(0, json!({"type": "redacted_thinking", "data": much}), &[]));
    endless::<Items>(&events(&[json!({"type": "response.output_item.done", "item": much})]));
}
