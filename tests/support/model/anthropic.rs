//! Anthropic Messages. `m1` and `m2` think unless told not to, and bind their thinking to all that
//! preceded it. `claude-haiku-4-5` thinks only on a budget.

use super::*;

pub const SPEECH: Speech = Speech { accept, reply };
const OLDER: &str = "claude-haiku-4-5";

/// Streams each block in the pieces that the real service uses.
pub fn anthropic_stream(blocks: &[Value], stop_reason: &str) -> String {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100, "output_tokens": 1});
    let mut all = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, block) in blocks.iter().enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for name in ["text", "thinking", "signature"].into_iter().filter(|it| block[it].is_string())
        {
            deltas.push(json!({"type": format!("{name}_delta"), name: block[name]}));
            start[name] = json!("");
        }
        if let Some(input) = block.get("input") {
            deltas.push(json!({"type": "input_json_delta", "partial_json": arguments_text(input)}));
            start["input"] = json!({});
        }
        all.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        all.extend(
            deltas
                .iter()
                .map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
        );
        all.push(json!({"type": "content_block_stop", "index": index}));
    }
    all.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 20}}));
    all.push(json!({"type": "message_stop"}));
    events(all)
}

/// What the model thinks after these messages.
fn thinking(request: &Request, body: &Value, before: &[Value]) -> [Value; 2] {
    let signed =
        signature(request, body, json!([body["system"][0]["text"], body["tools"], before]));
    [
        json!({"type": "thinking", "thinking": "", "signature": signed}),
        json!({"type": "redacted_thinking", "data": signed}),
    ]
}

fn reply(request: &Request, body: &Value, words: &str, calls: &Calls) -> String {
    let mut blocks = Vec::new();
    let messages = list(&body["messages"]);
    let mode = &body["thinking"]["type"];
    let thinks = mode == "enabled" || (body["model"] != OLDER && mode != "disabled");
    if thinks && messages.last().unwrap()["role"] == "user" {
        blocks.extend(thinking(request, body, messages));
    }
    blocks.extend((!words.is_empty()).then(|| json!({"type": "text", "text": words})));
    blocks.extend(calls.iter().enumerate().map(|(index, (tool, input))| {
        json!({"type": "tool_use", "id": format!("toolu_{}_{index}", messages.len()), "name": tool, "input": input})
    }));
    anthropic_stream(&blocks, if calls.is_empty() { "end_turn" } else { "tool_use" })
}

fn is_thought(block: &Value) -> bool {
    is_one_of(&block["type"], "thinking redacted_thinking")
}

fn accept(request: &Request, body: &Value) -> Checked<Value> {
    require(request.headers.contains_key("anthropic-version"), "anthropic-version is required")?;
    require(is_one_of(&body["model"], "m1 m2") || body["model"] == OLDER, "no such model")?;
    has_only(
        body,
        "model max_tokens stream system tools messages thinking output_config cache_control",
    )?;
    check_thinking(body)?;
    let messages = list(&body["messages"]);
    let mut seen = vec![
        json!({"role": "system", "content": body["system"][0]["text"].as_str().unwrap_or_default()}),
    ];
    for (position, message) in messages.iter().enumerate() {
        has_only(message, "role content")?;
        require(message["role"] == ["user", "assistant"][position % 2], "roles must alternate")?;
        let blocks = list(&message["content"]);
        require(!blocks.is_empty(), "a message without content")?;
        blocks.iter().try_for_each(|block| check_block(block, &message["role"]))?;
        let of_type = |kind| blocks.iter().filter(move |block| block["type"] == kind);
        if message["role"] == "user" {
            seen.extend(blocks.iter().map(|block| match block["type"] == "text" {
                true => json!({"role": "user", "content": block["text"]}),
                false => json!({"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]}),
            }));
            continue;
        }
        if blocks.iter().any(is_thought) {
            let thought = thinking(request, body, &messages[..position]);
            require(blocks.starts_with(&thought), "Invalid signature in thinking block")?;
        }
        let calls = of_type("tool_use").map(
            |it| json!({"id": it["id"], "function": {"name": it["name"], "arguments": it["input"].to_string()}}),
        );
        let words: String = of_type("text").map(|block| text(&block["text"])).collect();
        seen.push(
            json!({"role": "assistant", "content": words, "tool_calls": calls.collect::<Vec<_>>()}),
        );
    }
    let last = messages.last().ok_or("no messages")?;
    let was_paused = list(&last["content"]).iter().any(|block| block["type"] == "server_tool_use");
    require(last["role"] == "user" || was_paused, "the conversation must end with a user message")?;
    let tools = list(&body["tools"])
        .iter()
        .map(|it| json!({"function": {"name": it["name"], "parameters": it["input_schema"]}}));
    Ok(json!({"model": body["model"], "messages": seen, "tools": tools.collect::<Vec<_>>()}))
}

fn check_block(block: &Value, role: &Value) -> Checked {
    let is_blank = |words: &Value| words.as_str().is_none_or(|it| it.trim().is_empty());
    match (text(&block["type"]).as_str(), text(role).as_str()) {
        ("text", _) => {
            has_only(block, "type text").and(require(!is_blank(&block["text"]), "blank text"))
        }
        ("tool_use", "assistant") => has_only(block, "type id name input")
            .and(require(is_plain(&block["id"]), "an id that does not match the pattern"))
            .and(require(block["input"].is_object(), "input must be an object")),
        ("tool_result", "user") => has_only(block, "type tool_use_id content is_error").and(
            require(block["is_error"] != true || !is_blank(&block["content"]), "an empty error"),
        ),
        ("thinking" | "redacted_thinking" | "server_tool_use", "assistant") => Ok(()),
        _ => Err("a block of the wrong type"),
    }
}

fn check_thinking(body: &Value) -> Checked {
    let most = body["max_tokens"].as_u64().ok_or("max_tokens is required")?;
    match (body["thinking"]["type"].as_str(), body["model"] == OLDER) {
        (None | Some("disabled"), _) => Ok(()),
        (Some("adaptive"), false) => require(
            is_one_of(&body["output_config"]["effort"], "low medium high"),
            "no such effort",
        ),
        (Some("enabled"), true) => {
            let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
            require((1024..most).contains(&budget), "a thinking budget out of range")?;
            let messages = list(&body["messages"]);
            let asked = messages
                .iter()
                .rposition(|it| it["role"] == "user" && it["content"][0]["type"] == "text");
            let turn = asked.and_then(|asked| messages.get(asked + 1));
            require(
                turn.is_none_or(|first| is_thought(&first["content"][0])),
                "a final assistant message must start with a thinking block",
            )
        }
        _ => Err("this thinking type is not supported for this model"),
    }
}
