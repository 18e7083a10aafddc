//! Chat Completions. The models `gemini` and `deepseek` have those providers' demands, and
//! `no-thinking` takes no level.

use std::collections::HashSet;

use super::*;

pub const SPEECH: Speech = Speech { accept, reply };

/// The ids repeat in every reply, as some servers' do.
pub fn call_deltas(calls: &[(String, Value)]) -> Value {
    let delta = |(index, (tool, arguments)): (usize, &(String, Value))| {
        let arguments = arguments_text(arguments);
        json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": {"name": tool, "arguments": arguments}})
    };
    json!({"tool_calls": calls.iter().enumerate().map(delta).collect::<Vec<_>>()})
}

pub fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
    )
}

pub fn streamed(delta: Value, finish_reason: &str) -> String {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}});
    format!(
        "{}{}data: {usage}\n\ndata: [DONE]\n\n",
        chunk(delta, None),
        chunk(json!({}), Some(finish_reason))
    )
}

fn thought_signature(request: &Request, body: &Value) -> Value {
    json!({"google": {"thought_signature": signature(request, body, Value::Null)}})
}

fn reply(request: &Request, body: &Value, words: &str, calls: &Calls) -> String {
    let (mut delta, mut finish) = match calls {
        [] => (json!({"content": words}), "stop"),
        calls => (call_deltas(calls), "tool_calls"),
    };
    if body["model"] == "deepseek" {
        delta["reasoning_content"] = json!("hmm");
    } else if body["model"] == "gemini" && !calls.is_empty() {
        finish = "stop";
        delta["tool_calls"][0]["extra_content"] = thought_signature(request, body);
        for call in delta["tool_calls"].as_array_mut().unwrap() {
            (call["index"], call["id"]) = (Value::Null, json!(""));
        }
    }
    streamed(delta, finish)
}

fn accept(request: &Request, body: &Value) -> Checked<Value> {
    let model = &body["model"];
    require(is_one_of(model, "m1 m2 gemini deepseek no-thinking"), "no such model")?;
    let own = if model == "deepseek" { "thinking" } else { "" };
    has_only(
        body,
        &format!(
            "model messages tools stream stream_options max_tokens max_completion_tokens reasoning_effort {own}"
        ),
    )?;
    require(
        model != "no-thinking" || body["reasoning_effort"].is_null(),
        "Unsupported parameter: 'reasoning_effort'",
    )?;
    for message in list(&body["messages"]) {
        // `m1` stands for any server that has reasoning or signatures of its own.
        let may_reason = is_one_of(model, "m1 deepseek");
        let own = if may_reason { "reasoning_content" } else { "" };
        has_only(message, &format!("role content tool_calls tool_call_id {own}"))?;
        require(
            model != "deepseek"
                || message["role"] != "assistant"
                || message["reasoning_content"].is_string(),
            "The reasoning_content in the thinking mode must be passed back",
        )?;
        for call in list(&message["tool_calls"]) {
            let own = if is_one_of(model, "m1 gemini") { "extra_content" } else { "" };
            has_only(call, &format!("id type function {own}"))?;
            require(text(&call["id"]).len() <= 40, "a call id that is too long")?;
        }
        if let Some(first) = message["tool_calls"].get(0).filter(|_| model == "gemini") {
            let signed = &first["extra_content"];
            require(
                *signed == thought_signature(request, body)
                    || signed["google"]["thought_signature"] == "skip_thought_signature_validator",
                "Function call is missing a thought_signature",
            )?;
        }
    }
    Ok(body.clone())
}

/// What every protocol demands of tools, calls and results.
pub fn check_conversation(body: &Value) -> Checked {
    for function in list(&body["tools"]).iter().map(|tool| &tool["function"]) {
        require(is_plain(&function["name"]), "a tool name that is not allowed")?;
        let properties = function["parameters"]["properties"]
            .as_object()
            .ok_or("a schema without properties")?;
        require(
            properties.values().all(|property| property["type"].is_string()),
            "a property without a type",
        )?;
    }
    let (mut ids, mut unanswered) = (HashSet::new(), HashSet::new());
    for message in body["messages"].as_array().ok_or("no messages")? {
        if message["role"] == "tool" {
            require(unanswered.remove(&message["tool_call_id"]), "a result that answers no call")?;
        } else {
            require(unanswered.is_empty(), "a call without its result")?;
        }
        require(
            message["content"].is_string() || message["tool_calls"][0].is_object(),
            "an empty message",
        )?;
        for call in list(&message["tool_calls"]) {
            require(
                call["id"] != "" && ids.insert(&call["id"]),
                "a call id that is empty or repeats",
            )?;
            require(
                serde_json::from_str::<Value>(&text(&call["function"]["arguments"])).is_ok(),
                "arguments that are not JSON",
            )?;
            require(is_plain(&call["function"]["name"]), "a tool name that is not allowed")?;
            unanswered.insert(&call["id"]);
        }
    }
    require(unanswered.is_empty(), "a call without its result")
}
