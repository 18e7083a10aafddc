//! What must hold for any input. Property tests and the fuzzer both call it.

use super::{inbound, render};
use crate::chat::{Callback, Content, Incoming, Mention, Prompt, Resolution};
use crate::domain::{ApprovalState, Time, text};

pub fn slack(input: &[u8]) {
    let words = String::from_utf8_lossy(input);
    let form = serde_urlencoded::to_string([("payload", &words)]).unwrap();
    for incoming in
        [inbound::event(input), inbound::action(input), inbound::action(form.as_bytes())]
    {
        assert!(
            !matches!(incoming, Ok(Incoming::Message(message)) if message.text.trim().is_empty())
        );
    }
    let (timestamp, signature) = words.split_once(' ').unwrap_or(("0", &words));
    let header = |name: &str| Some(if name.ends_with("timestamp") { timestamp } else { signature });
    assert!(
        inbound::verify(
            "secret",
            &Callback { endpoint: "events", header: &header, body: input },
            Time::UNIX_EPOCH
        )
        .is_err()
    );

    let long = words.repeat(10_000 / (words.len() + 1) + 1);
    let parts = render::split(&long);
    assert_eq!(parts.concat(), long);
    let person = || Mention { name: Some(long.clone()), user: None };
    let prompt = Prompt {
        approval: uuid::Uuid::nil().into(),
        requester: person(),
        agent: Some(long.clone()),
        tool: long.clone(),
        arguments: text::visible(&long),
        rationale: Some(long.clone()),
        may_have_run: true,
        resolution: Some(Resolution {
            state: ApprovalState::Denied,
            by: Some(person()),
            remark: Some(long.clone()),
        }),
    };
    let texts = parts.into_iter().map(|text| Content::Text { text, scripted: false });
    for (notification, blocks) in
        texts.chain([Content::Prompt(Box::new(prompt))]).map(|content| render::message(&content))
    {
        let sections: Vec<_> =
            blocks.iter().filter_map(|block| block["text"]["text"].as_str()).collect();
        for text in sections.iter().chain([&notification.as_str()]) {
            assert!(text.encode_utf16().count() <= 3000 && !text.contains('<'), "{text}");
        }
        assert!(sections.concat().encode_utf16().count() <= 12_000);
    }
}
