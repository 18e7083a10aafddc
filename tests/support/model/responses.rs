//! OpenAI's Responses, for an account that stores nothing. Its models always reason.

use super::*;

pub const SPEECH: Speech = Speech { accept, reply };

fn reply(request: &Request, body: &Value, words: &str, calls: &Calls) -> String {
    let mut reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    if body["include"] == json!(["reasoning.encrypted_content"]) {
        reasoning["encrypted_content"] = signature(request, body, Value::Null).into();
    }
    let content = json!([{"type": "output_text", "text": words, "annotations": []}]);
    let message =
        json!({"type": "message", "id": "msg_1", "role": "assistant", "content": content});
    let mut items = vec![reasoning];
    items.extend(calls.is_empty().then_some(message));
    items.extend(calls.iter().enumerate().map(|(index, (tool, arguments))| {
        let call_id = format!("call_{}_{index}", list(&body["input"]).len());
        json!({"type": "function_call", "id": "fc_1", "call_id": call_id, "name": tool, "arguments": arguments_text(arguments)})
    }));
    let mut all = vec![json!({"type": "response.created", "response": {"error": null}})];
    for item in &items {
        all.push(json!({"type": "response.output_item.added", "item": {"type": item["type"]}}));
        all.extend(
            (item["type"] == "message")
                .then(|| json!({"type": "response.output_text.delta", "delta": words})),
        );
        all.push(json!({"type": "response.output_item.done", "item": item}));
    }
    let usage = json!({"input_tokens": 30, "input_tokens_details": {"cached_tokens": 20}, "output_tokens": 4});
    all.push(json!({"type": "response.completed", "response": {"output": items, "usage": usage}}));
    events(all)
}

fn accept(request: &Request, body: &Value) -> Checked<Value> {
    require(is_one_of(&body["model"], "m1 m2"), "no such model")?;
    has_only(
        body,
        "model instructions input tools stream store include reasoning max_output_tokens",
    )?;
    require(body["store"] == false, "this account cannot store responses")?;
    let input = list(&body["input"]);
    let mut seen = vec![json!({"role": "system", "content": body["instructions"]})];
    for (position, item) in input.iter().enumerate() {
        require(item["id"].is_null(), "Item not found. Items are not persisted")?;
        let is_said = |item: &Value| item["role"] == "assistant" || item["type"] == "function_call";
        if is_said(item) && seen.last().unwrap()["role"] != "assistant" {
            seen.push(json!({"role": "assistant", "content": "", "tool_calls": []}));
        }
        let last = seen.last_mut().unwrap();
        match text(&item["type"]).as_str() {
            "reasoning" => {
                let is_own = item["encrypted_content"] == signature(request, body, Value::Null);
                require(
                    is_own && item["summary"].is_array(),
                    "The encrypted content could not be verified",
                )?;
                require(
                    input.get(position + 1).is_some_and(is_said),
                    "reasoning without its following item",
                )?;
            }
            "message" if is_said(item) => {
                has_only(item, "type role content phase")?;
                require(item["content"][0]["type"] == "output_text", "needs output_text")?;
                last["content"] = item["content"][0]["text"].clone();
            }
            "message" => seen.push(json!({"role": item["role"], "content": item["content"]})),
            "function_call" => {
                has_only(item, "type call_id name arguments")?;
                require(text(&item["call_id"]).len() <= 64, "a call id that is too long")?;
                let function = json!({"name": item["name"], "arguments": item["arguments"]});
                last["tool_calls"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!({"id": item["call_id"], "function": function}));
            }
            "function_call_output" => {
                seen.push(json!({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}));
            }
            _ => return Err("an item of an unknown type"),
        }
    }
    let tools = list(&body["tools"]);
    require(
        tools.iter().all(|tool| tool["strict"] == false),
        "a strict schema with optional properties",
    )?;
    let tools: Vec<_> = tools.iter().map(|tool| json!({"function": tool})).collect();
    Ok(json!({"model": body["model"], "messages": seen, "tools": tools}))
}
