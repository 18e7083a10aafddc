//! The ways in which servers of Chat Completions differ in what they send.

use super::*;

fn piece(index: Value, id: &str, name: &str, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

#[test]
fn calls_are_told_apart_however_the_server_numbers_them() {
    let (none, zero, one) = (|| Value::Null, || json!(0), || json!(1));
    let (a, b) = (r#"{"a":{}}"#, "{}");
    let (start, middle) = (r#"{"a":"#, "{}");
    for (server, deltas) in [
        (
            "OpenAI",
            vec![
                piece(zero(), "x", "a", start),
                piece(one(), "y", "b", b),
                piece(zero(), "", "", "{}}"),
            ],
        ),
        ("old Ollama", vec![piece(none(), "x", "a", a), piece(none(), "y", "b", b)]),
        (
            "Ollama",
            vec![
                piece(zero(), "x", "a", a),
                piece(zero(), "y", "b", "{"),
                piece(zero(), "y", "b", "}"),
            ],
        ),
        (
            "Gemini",
            vec![
                piece(none(), "", "a", start),
                piece(none(), "", "", "{}}"),
                piece(none(), "", "b", b),
            ],
        ),
        ("no id and one index", vec![piece(zero(), "", "a", a), piece(zero(), "", "b", b)]),
        ("one id", vec![piece(zero(), "x", "a", a), piece(one(), "x", "b", b)]),
        (
            "repeated names",
            vec![
                piece(zero(), "x", "a", start),
                piece(zero(), "", "a", middle),
                piece(zero(), "", "a", "}"),
                piece(one(), "y", "b", b),
            ],
        ),
    ] {
        // These streams all finish with `stop`, as Gemini's and vLLM's can in spite of calls.
        assert_eq!(calls(&chat(&deltas)), [("a", a), ("b", b)], "{server}");
    }
}

#[test]
fn reasoning_is_kept_under_each_of_its_names() {
    for name in ["reasoning_content", "reasoning"] {
        let completion =
            chat(&[json!({name: "h"}), json!({name: null}), json!({name: "m", "content": "!"})]);
        assert_eq!(
            (completion.text.as_str(), Value::from(completion.fields)),
            ("!", json!({name: "hm"}))
        );
    }
    let details = [
        json!({"type": "reasoning.text", "text": "a"}),
        json!({"type": "reasoning.encrypted", "data": "b"}),
    ];
    let completion = chat(&details.clone().map(|detail| json!({"reasoning_details": [detail]})));
    assert_eq!(completion.fields["reasoning_details"], json!(details));
}

#[test]
fn a_signature_in_its_own_delta_goes_to_the_first_call() {
    let signature =
        json!({"tool_calls": [{"extra_content": {"google": {"thought_signature": "s"}}}]});
    for position in 0..=2 {
        let mut deltas = vec![piece(Value::Null, "", "a", "{}"), piece(Value::Null, "", "b", "{}")];
        deltas.insert(position, signature.clone());
        let signed: Vec<_> =
            chat(&deltas).calls.into_iter().map(|it| (it.tool, it.extra.len())).collect();
        assert_eq!(signed, [("a".to_owned(), 1), ("b".to_owned(), 0)]);
    }
}

#[test]
fn usage_is_read_wherever_it_is() {
    let finish = |usage| json!({"choices": [{"finish_reason": "stop"}], "usage": usage});
    let after = |usage| vec![finish(Value::Null), json!({"choices": [], "usage": usage})];
    for (server, chunks) in [
        (
            "OpenAI",
            after(
                json!({"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 5}}),
            ),
        ),
        (
            "Gemini",
            after(
                json!({"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 13, "prompt_tokens_details": {"cached_tokens": 5}}),
            ),
        ),
        (
            "DeepSeek",
            vec![
                finish(
                    json!({"prompt_tokens": 9, "completion_tokens": 4, "prompt_cache_hit_tokens": 5}),
                ),
                json!({"usage": {}}),
            ],
        ),
    ] {
        let stream = format!(
            ": keep-alive\n\n: OPENROUTER PROCESSING\n\n:\n\n{}data: [DONE]",
            events(&chunks)
        );
        let (completion, tokens) = read::<Chunks>(&stream);
        assert_eq!(
            (completion.is_ok(), tokens.input, tokens.cached, tokens.output),
            (true, 9, 5, 4),
            "{server}"
        );
    }
}

#[test]
fn an_error_under_http_200_is_no_reply() {
    let data = |event| events(&[event]);
    let finish = |reason| data(json!({"choices": [{"finish_reason": reason}]}));
    let routed = |code| {
        data(
            json!({"error": {"code": code, "message": "no"}, "choices": [{"finish_reason": "error"}]}),
        )
    };
    for (server, end, expected) in [
        (
            "llama.cpp",
            "error: {\"code\":500,\"message\":\"no\"}\n\ndata: [DONE]\n\n".to_owned(),
            "retried",
        ),
        (
            "llama.cpp",
            "error: {\"code\":400,\"type\":\"exceed_context_size_error\"}\n".to_owned(),
            "context_overflow",
        ),
        ("Ollama", data(delta(json!({"content": ""}))), "retried"),
        ("vLLM", data(json!({"error": {"code": 400, "message": "no"}})), "model_error"),
        ("old vLLM", data(json!({"object": "error", "code": 400, "message": "no"})), "model_error"),
        ("OpenRouter", routed(json!(502)), "retried"),
        ("OpenRouter", routed(json!("server_error")), "retried"),
        ("OpenRouter", routed(json!("402")), "model_error"),
        ("OpenRouter", json!({"error": {"code": 402, "message": "no"}}).to_string(), "model_error"),
        ("DeepSeek", finish("insufficient_system_resource"), "retried"),
        ("DeepSeek", finish("aborted"), "retried"),
        ("OpenAI", finish("content_filter"), "model_error"),
    ] {
        let stream = data(delta(piece(json!(0), "x", "a", "{}"))) + &end;
        assert_eq!(fate(read::<Chunks>(&stream).0.unwrap_err()), expected, "{server}: {end}");
    }
}

#[test]
fn each_servers_http_errors_have_their_fate() {
    let saying = |message| json!({"error": {"message": message}});
    for (server, status, body, expected) in [
        ("OpenAI", 400, json!({"error": {"code": "context_length_exceeded"}}), "context_overflow"),
        (
            "old vLLM",
            400,
            json!({"object": "error", "message": "This model's maximum context length is 8 tokens"}),
            "context_overflow",
        ),
        (
            "vLLM",
            400,
            saying("The prompt (length 9) is longer than the maximum model length of 8"),
            "context_overflow",
        ),
        (
            "OpenRouter",
            400,
            json!({"error": {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}}),
            "context_overflow",
        ),
        (
            "Gemini",
            400,
            json!([saying(
                "The input token count (9) exceeds the maximum number of tokens allowed (8)."
            )]),
            "context_overflow",
        ),
        (
            "Ollama",
            500,
            json!({"error": "the input length exceeds the context length"}),
            "context_overflow",
        ),
        ("Anthropic", 400, saying("prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
        ("Anthropic", 413, json!({"error": {"type": "request_too_large"}}), "context_overflow"),
        ("Anthropic", 529, saying("Overloaded"), "retried"),
        ("Anthropic", 429, saying("Reduce the context length, or wait"), "retried"),
        (
            "Anthropic",
            429,
            json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}),
            "model_error",
        ),
        ("OpenRouter", 402, saying("Insufficient credits"), "model_error"),
    ] {
        assert_eq!(
            fate(ProviderError::classify(&body, Some(status), None)),
            expected,
            "{server}: {body}"
        );
    }
}
