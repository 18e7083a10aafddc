//! What must hold for any input. Property tests and the fuzzer both call it.

use super::{
    Block, Callback, Content, Dialect, Mention, Prompt, Resolution, Span, discord, markdown,
    matrix, mattermost, slack, telegram,
};
use crate::domain::{
    ApprovalState, AskUser, CallStatus, Choice, Loan, Offer, RequestKind, Shape, Terms, Time,
    limits, text,
};

pub const DIALECTS: [Dialect; 5] =
    [slack::DIALECT, discord::DIALECT, mattermost::DIALECT, telegram::DIALECT, matrix::DIALECT];

pub fn chat_text(input: &[u8]) {
    let words = String::from_utf8_lossy(input);
    let (timestamp, signature) = words.split_once(' ').unwrap_or(("0", &words));
    let header = |name: &str| Some(if name.ends_with("timestamp") { timestamp } else { signature });
    let callback = Callback { endpoint: "", header: &header, body: input };
    assert!(slack::verify("secret", &callback, Time::UNIX_EPOCH).is_err());
    assert!(discord::verify(&[7; 32], &callback, Time::UNIX_EPOCH).is_err());

    // Cutting is slow, so an input gets one platform, short messages, and now and then the prompts.
    let own = &DIALECTS[input.len() % DIALECTS.len()];
    let (is_slack, has_prompts) =
        (own.text_room == slack::DIALECT.text_room, input.len().is_multiple_of(7));
    let dialect = &Dialect { text_room: 300, ..own.clone() };
    let repeated = |bytes: usize| words.repeat(bytes / (words.len() + 1) + 1);
    let long = repeated(1000);
    let blocks = markdown(&long);
    let parts = dialect.split(blocks.clone());
    assert_eq!(letters(&parts.concat()), letters(&blocks), "splitting loses nothing");
    for part in parts {
        assert!((dialect.size)(&dialect.render(&part)) <= dialect.text_room);
        if is_slack {
            fits_slack(&Content::Text(part));
        }
    }
    let prompts = has_prompts.then(|| prompts(&words, &repeated(6000)));
    for card in prompts.iter().flatten().map(|prompt| prompt.card(dialect)) {
        assert!((dialect.size)(&dialect.render(&card.blocks())) <= dialect.card_room);
        assert!(card.buttons.iter().all(|it| it.action.on(card.request).len() <= 64));
        if is_slack {
            fits_slack(&Content::Card(card));
        }
    }
}

fn letters(blocks: &[Block]) -> String {
    Dialect::PLAIN.render(blocks).split_whitespace().collect()
}

fn fits_slack(content: &Content) {
    assert!(content.blocks().iter().flat_map(Block::spans).all(|it| Span::user(it).is_none()));
    let (notification, blocks) = slack::message(content);
    let sections: Vec<_> =
        blocks.iter().filter_map(|block| block["text"]["text"].as_str()).collect();
    for text in sections.iter().chain([&notification.as_str()]) {
        assert!(text.encode_utf16().count() <= 3000 && !text.contains('<'), "{text}");
    }
    assert!(blocks.len() <= 50 && sections.concat().encode_utf16().count() <= 12_900);
}

/// With these words wherever someone else's can stand.
fn prompts(words: &str, long: &str) -> [Prompt; 3] {
    let long = long.to_owned();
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
    let prompt = |resolution| Prompt {
        link: Some("https://layby.example.org/requests/1".into()),
        cause: None,
        kind: RequestKind::Approval,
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
    };
    let resolution = Resolution {
        state: ApprovalState::Approved,
        by: Some(person()),
        remark: Some(long.clone()),
        granted: Some(long.clone()),
        call_status: Some(CallStatus::Uncertain),
    };
    let question = AskUser { question: long.clone(), options: vec![long.clone(); limits::OPTIONS] };
    [prompt(None), prompt(Some(resolution)), Prompt { question: Some(question), ..prompt(None) }]
}
