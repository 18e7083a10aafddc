//! What must hold for any input. Property tests and the fuzzer both call it.

use super::{inbound, render};
use crate::chat::{Callback, Content, Incoming, Mention, Prompt, Resolution};
use crate::domain::{
    ApprovalState, AskUser, CallStatus, Choice, Loan, Offer, Shape, Terms, Time, limits, text,
};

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
    let shape = Shape::Exact(vec![words.chars().take(100).collect()]);
    let terms = Terms {
        rules: vec![long.clone()],
        remarks: vec![long.clone()],
        choices: Choice::ALL.to_vec(),
        offers: vec![Offer { shape, directory: Some("/work".into()), repository: None }],
        loan: Loan { secrets: [long.clone()].into(), ..Loan::default() },
        ..Terms::default()
    };
    let prompt = |resolution| {
        Box::new(Prompt {
            cause: None,
            kind: crate::domain::RequestKind::Approval,
            question: None,
            approval: uuid::Uuid::nil().into(),
            requester: person(),
            agent: Some(long.clone()),
            tool: words.chars().take(300).collect(),
            arguments: text::visible(&long),
            rationale: Some(long.clone()),
            terms: terms.clone(),
            approvers: long.clone(),
            awaited: (0..10).map(|_| person()).collect(),
            votes: vec![person()],
            park_size: 2,
            expires_at: Some(Time::UNIX_EPOCH),
            may_have_run: true,
            resolution,
        })
    };
    let resolution = Resolution {
        state: ApprovalState::Approved,
        by: Some(person()),
        remark: Some(long.clone()),
        granted: Some(long.clone()),
        call_status: Some(CallStatus::Uncertain),
    };
    let question = AskUser { question: long.clone(), options: vec![long.clone(); limits::OPTIONS] };
    let prompts = [
        Content::Prompt(prompt(None)),
        Content::Prompt(prompt(Some(resolution))),
        Content::Reminder(prompt(None)),
        Content::Prompt(Box::new(Prompt { question: Some(question), ..*prompt(None) })),
    ];
    let texts = parts.into_iter().map(|text| Content::Text { text, scripted: false });
    for (notification, blocks) in texts.chain(prompts).map(|content| render::message(&content)) {
        let sections: Vec<_> =
            blocks.iter().filter_map(|block| block["text"]["text"].as_str()).collect();
        for text in sections.iter().chain([&notification.as_str()]) {
            assert!(text.encode_utf16().count() <= 3000 && !text.contains('<'), "{text}");
        }
        assert!(sections.concat().encode_utf16().count() <= 12_900);
    }
}
