use super::*;
use crate::domain::{ModelName, Purpose, Thinking, ToolResult, Usage};
use crate::provider::Remote;
use crate::provider::completion::{Answer, RawCall, Slot, Stop};
use crate::provider::history::History;
use crate::provider::wire::{Options, Request};

fn remote(protocol: Arc<dyn Protocol>) -> Remote {
    Remote {
        protocol,
        base_url: "http://a.test".into(),
        api_key: None,
        model: "m".into(),
        max_tokens: Some(4000),
    }
}

fn body(remote: &Remote, context: &Context, thinking: Option<Thinking>) -> Value {
    let (history, options) =
        (History::new(context, remote, true), Options { thinking, replay: true });
    remote.protocol.body(&Request {
        remote,
        history,
        purpose: Purpose::Reply,
        options,
        begun: None,
    })
}

/// The conversation after that model has given this reply to "go".
fn after(remote: &Remote, completion: Completion) -> Context {
    let mut context = context(vec![user("go")]);
    let answer = Answer { completion, prefix: History::new(&context, remote, true).prefix };
    let name = ModelName { name: "m".into(), scripted: false };
    let reply = answer.into_reply(name, Usage::default(), &context).unwrap();
    let results = vec![ToolResult::error(""); reply.calls.len()];
    context.entries.push(Shown::Exchange { reply, results }.into());
    context
}

fn interleaved() -> Completion {
    let mut completion = Completion::default();
    for (thought, text, id) in [("one", "Ä", "functions.t:0"), ("two", "B", "fine")] {
        completion.layout.push(Slot::Opaque(json!({"type": "thinking", "thinking": thought})));
        completion.push_text(text, Some("commentary".into()));
        completion.push_call(RawCall { id: id.into(), tool: "t".into(), ..RawCall::default() });
    }
    completion
}

fn blocks(remote: &Remote, context: &Context) -> String {
    let body = body(remote, context, None);
    let blocks = body["messages"][1]["content"].as_array().unwrap().iter();
    let word = |it: &Value| {
        ["thinking", "text", "name"].map(|key| it[key].as_str().unwrap_or("")).concat()
    };
    blocks.map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn one_level_becomes_each_providers_own_setting() {
    let effort = || (json!({"reasoning_effort": "none"}), json!({"reasoning_effort": "high"}));
    let nested =
        || (json!({"reasoning": {"effort": "none"}}), json!({"reasoning": {"effort": "high"}}));
    let template = || {
        (
            json!({"chat_template_kwargs": {"enable_thinking": false}}),
            json!({"chat_template_kwargs": {"enable_thinking": true}, "reasoning_effort": "high"}),
        )
    };
    let disabled = || json!({"thinking": {"type": "disabled"}});
    for (protocol, (off, high)) in [
        (dialect(Dialect::Generic), effort()),
        (dialect(Dialect::Ollama), effort()),
        (dialect(Dialect::Gemini), effort()),
        (dialect(Dialect::OpenRouter), nested()),
        (dialect(Dialect::LlamaCpp), template()),
        (dialect(Dialect::Vllm), template()),
        (
            dialect(Dialect::DeepSeek),
            (disabled(), json!({"thinking": {"type": "enabled"}, "reasoning_effort": "high"})),
        ),
        (Arc::new(Responses), nested()),
        (
            anthropic(true),
            (
                disabled(),
                json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}),
            ),
        ),
        (
            anthropic(false),
            (disabled(), json!({"thinking": {"type": "enabled", "budget_tokens": 3000}})),
        ),
    ] {
        let (remote, context) = (remote(protocol.clone()), context(vec![user("go")]));
        let unset = body(&remote, &context, None);
        let added = |level| {
            let mut body = body(&remote, &context, Some(level));
            body.as_object_mut().unwrap().retain(|key, _| unset.get(key).is_none());
            body
        };
        assert_eq!((added(Thinking::Off), added(Thinking::High)), (off, high), "{protocol:?}");
        let cap = if protocol.name() == "Responses" { "max_output_tokens" } else { "max_tokens" };
        assert_eq!(
            (&unset[cap], unset.get("tools"), unset.get("tool_choice")),
            (&json!(4000), None, None)
        );
    }
}

#[test]
fn parts_go_back_in_their_order_and_only_after_the_same_conversation() {
    let own = remote(anthropic(true));
    let mut context = after(&own, interleaved());
    assert_eq!(blocks(&own, &context), "one Ä t two B t");
    let others = [
        Remote { model: "n".into(), ..own.clone() },
        Remote { base_url: "http://b.test".into(), ..own.clone() },
    ];
    for other in others {
        assert_eq!(blocks(&other, &context), "ÄB t t");
        let results = &body(&other, &context, None)["messages"][2]["content"];
        assert!(results[0]["tool_use_id"].as_str().unwrap().starts_with("call_"));
        assert_eq!(
            results[1],
            json!({"type": "tool_result", "tool_use_id": "fine", "content": "(nothing)", "is_error": true})
        );
    }
    let Shown::Exchange { reply, .. } = std::sync::Arc::make_mut(&mut context.entries[1]) else {
        panic!()
    };
    reply.text = "Ä[redacted]".into();
    assert_eq!(blocks(&own, &context), "one Ä t two [redacted] t");
    context.entries[0] = Shown::Note("A summary.".into()).into();
    assert_eq!(blocks(&own, &context), "Ä[redacted] t t");
}

#[test]
fn a_truncated_reply_keeps_its_calls_and_loses_its_thinking() {
    let own = remote(anthropic(true));
    let context = after(&own, Completion { stop: Stop::Truncated, ..interleaved() });
    assert_eq!(blocks(&own, &context), "ÄB t t");
}

#[test]
fn a_message_keeps_its_phase_and_reasoning_never_comes_last() {
    let (own, mut completion) = (remote(Arc::new(Responses)), interleaved());
    completion.layout.push(Slot::Opaque(json!({"type": "reasoning"})));
    let input = body(&own, &after(&own, completion), None)["input"].take();
    assert_eq!(
        (&input[2]["phase"], &input[7]["type"]),
        (&json!("commentary"), &json!("function_call_output"))
    );
}

#[test]
fn fields_go_back_to_their_own_server_and_others_get_what_they_demand() {
    let own = remote(dialect(Dialect::OpenRouter));
    let details = json!({"reasoning_details": [{"data": "x"}], "tool_calls": [{"id": "c", "function": {"name": "t", "arguments": "{"}}]});
    let context = after(&own, chat(&[details]));
    let said = |remote: &Remote| body(remote, &context, None)["messages"][2].take();
    let other =
        |server| said(&Remote { base_url: "http://b.test".into(), ..remote(dialect(server)) });
    assert_eq!(said(&own)["reasoning_details"], json!([{"data": "x"}]));

    let call = json!({"id": "c", "type": "function", "function": {"name": "t", "arguments": "{}"}});
    let plain = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    assert_eq!(other(Dialect::Ollama), plain);
    assert_eq!(other(Dialect::DeepSeek)["reasoning_content"], "");
    let signature = &other(Dialect::Gemini)["tool_calls"][0]["extra_content"]["google"];
    assert_eq!(signature["thought_signature"], "skip_thought_signature_validator");
}
