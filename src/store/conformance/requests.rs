//! What every store must do with a request's votes, prompts, diff and deadlines.

use futures_util::future::join_all;

use super::{commit, first, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::Store;

fn yes(by: usize) -> Answer {
    let by = PersonId(format!("person {by}"));
    Answer { at: Time::UNIX_EPOCH, by, choice: Choice::Once, scope: None, note: None }
}

pub(super) fn vote(position: usize, by: usize) -> Change {
    Change::Vote { approval: id(3), position, answer: yes(by) }
}

/// Request 3 of run 2.
async fn ask(store: &dyn Store) -> Approval {
    let diff = Some("+a long line\n".repeat(5_000));
    let request = Approval { diff, ..sample::approval(3, &sample::run(2), "ls") };
    commit(store, [put(&sample::run(2)), Change::Ask(Box::new(request.clone()))]).await.unwrap();
    request
}

pub async fn a_vote_needs_its_position_and_an_open_request(store: &dyn Store) {
    assert!(is_refused(store, [vote(0, 0)]).await);
    let request = ask(store).await;
    assert!(is_refused(store, [vote(1, 0)]).await);
    let race = join_all((0..20).map(|by| commit(store, [vote(0, by)]))).await;
    assert_eq!(race.iter().filter(|verdict| verdict.is_ok()).count(), 1);
    commit(store, [vote(1, 99)]).await.unwrap();

    let winner = race.iter().position(Result::is_ok).unwrap();
    let voted = Approval { votes: vec![yes(winner), yes(99)], ..request };
    let open = store.approvals(Some(ApprovalState::Open), first(9)).await.unwrap().items;
    assert_eq!(open.iter().map(|it| &it.votes).collect::<Vec<_>>(), [&voted.votes]);
    assert!(store.approval(id(3)).await.unwrap() == Some(voted));

    commit(store, [Change::Settle(id(3), sample::withdrawal())]).await.unwrap();
    assert!(is_refused(store, [vote(2, 0)]).await);
}

pub async fn a_request_keeps_its_diff_and_votes_and_learns_how_its_call_went(store: &dyn Store) {
    let (request, settlement) = (ask(store).await, Settlement::Answered(yes(1)));
    let changes = [
        vote(0, 0),
        Change::Settle(id(3), settlement.clone()),
        Change::CallWent(id(3), CallStatus::Ok),
        Change::CallWent(id(3), CallStatus::Uncertain),
        Change::CallWent(id(9), CallStatus::Ok),
    ];
    commit(store, changes).await.unwrap();
    let (settlement, call_status) = (Some(settlement), Some(CallStatus::Uncertain));
    let expected = Approval { votes: vec![yes(0)], settlement, call_status, ..request };
    assert!(store.approval(id(3)).await.unwrap() == Some(expected));
    assert_eq!(store.approval(id(9)).await, Ok(None));
}

pub async fn an_expired_request_is_listed_as_neither_open_nor_denied(store: &dyn Store) {
    ask(store).await;
    commit(store, [Change::Settle(id(3), Settlement::Expired { at: Time::UNIX_EPOCH })])
        .await
        .unwrap();
    for state in ApprovalState::ALL {
        let listed = store.approvals(Some(*state), first(9)).await.unwrap().items.len();
        assert_eq!(listed, usize::from(*state == ApprovalState::Expired), "{state}");
    }
    assert!(is_refused(store, [Change::Settle(id(3), Settlement::Answered(yes(0)))]).await);
}

pub async fn a_prompt_has_one_message_at_each_address(store: &dyn Store) {
    ask(store).await;
    let posted = |(thread, message): (&str, &str)| Change::PromptPosted {
        approval: id(3),
        address: sample::address(thread),
        message: message.into(),
    };
    let at = async |thread| store.prompt_message(id(3), &sample::address(thread)).await.unwrap();
    commit(store, [("t", "1"), ("", "2"), ("t", "3")].map(posted)).await.unwrap();
    assert_eq!(
        [at("t").await, at("").await, at("u").await],
        [Some("3".into()), Some("2".into()), None]
    );

    let ended = Run { revision: 2, phase: sample::ended(""), ..sample::run(2) };
    let end = [put(&ended), Change::Settle(id(3), sample::withdrawal()), Change::ForgetRun(id(2))];
    commit(store, end).await.unwrap();
    assert_eq!([at("t").await, at("").await], [None, None]);
}

pub async fn a_bookmark_is_replaced_and_a_sessions_own_goes_with_it(store: &dyn Store) {
    let marks = [Bookmark::Named(Digest::of(&"cursor")), Bookmark::Status(id(1))];
    let keep = |text: &str| marks.map(|mark| Change::Bookmark(mark, text.into()));
    let kept =
        async || [store.bookmark(marks[0]).await.unwrap(), store.bookmark(marks[1]).await.unwrap()];
    commit(store, [Change::Session(sample::session(1))]).await.unwrap();
    commit(store, [keep("a"), keep("b")].concat()).await.unwrap();
    assert_eq!(kept().await, [Some("b".into()), Some("b".into())]);

    commit(store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    assert_eq!(kept().await, [Some("b".into()), None]);
    commit(store, keep("c")).await.unwrap();
    assert_eq!(kept().await, [Some("c".into()), None]);
}

pub async fn deadlines_fall_due_in_order_and_not_a_moment_early(store: &dyn Store) {
    let at = |millis| Time::from_timestamp_millis(millis).unwrap();
    let deadline =
        |millis, number| Mark { since: at(millis), subject: Marked::Deadline(id(number)) };
    let marks = [deadline(1_001, 2), deadline(1_002, 1), deadline(30_000_000_000_000, 3)];
    let child = Mark { since: at(0), subject: Marked::Child(id(1)) };
    commit(store, marks.into_iter().rev().chain([child]).map(Change::Mark)).await.unwrap();
    let due = async |until| store.marks(MarkKind::Deadline, until, 9).await.unwrap();
    assert_eq!(due(at(1_000)).await, []);
    assert_eq!(due(at(1_001)).await, marks[..1]);
    assert_eq!(due(Time::MAX_UTC).await, marks);
}
