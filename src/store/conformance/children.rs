//! What every store must do for delegation.

use futures_util::future::join_all;

use super::{commit, first, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::Store;

fn ended(number: u128) -> Run {
    Run { phase: sample::ended(""), ..sample::run(number) }
}

pub async fn passed_definitions_stay_and_go_with_their_session(store: &dyn Store) {
    let agents = |name: &str| {
        vec![Agent { name: name.into(), prompt: "é\0".repeat(9_000), ..Agent::default() }]
    };
    let open = |number, name| {
        [Change::Session(sample::session(number)), Change::Agents(id(number), agents(name))]
    };
    commit(store, [open(1, "one"), open(9, "nine")].concat()).await.unwrap();
    assert!(is_refused(store, open(1, "other")).await);
    assert!(store.session_agents(id(1)).await == Ok(agents("one")));
    assert_eq!(store.session_agents(id(5)).await, Ok(vec![]));

    commit(store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    assert_eq!(store.session_agents(id(1)).await, Ok(vec![]));
    assert!(store.session_agents(id(9)).await == Ok(agents("nine")));
}

pub async fn a_letter_and_its_readers_end_cannot_both_win(store: &dyn Store) {
    let send = |run| [Change::GoesOn(id(run)), Change::MailRun(id(run), RunMail::Released)];
    let end =
        |run| [Change::NoMail(ActorId::Run(id(run))), put(&Run { revision: 2, ..ended(run) })];
    commit(store, [put(&sample::run(2)), put(&sample::run(3))]).await.unwrap();
    assert!(is_refused(store, send(9)).await, "there is no such run");
    let stopping = Phase::Stopping(Batch::default(), Failure::new(Reason::Cancelled, ""));
    commit(store, [put(&Run { phase: stopping, ..sample::run(4) })]).await.unwrap();
    assert!(is_refused(store, send(4)).await, "it would never read the letter");

    commit(store, send(2)).await.unwrap();
    assert!(is_refused(store, end(2)).await);
    commit(store, end(3)).await.unwrap();
    assert!(is_refused(store, send(3)).await);
    assert_eq!(store.run_inbox(id(3)).await, Ok(vec![]));

    let sequence = store.run_inbox(id(2)).await.unwrap()[0].sequence;
    let read = Change::Consume { inbox: ActorId::Run(id(2)), sequence };
    commit(store, [read].into_iter().chain(end(2))).await.unwrap();
}

pub async fn a_tree_takes_exactly_as_many_children_as_it_may(store: &dyn Store) {
    let enrol = |root, children| [Change::Enrol { root: id(root), children, most: 7 }];
    let count = async |root| store.meter(Account::Tree(id(root))).await.unwrap().spawned;
    let verdicts = join_all((0..20).map(|_| commit(store, enrol(2, 2)))).await;
    assert_eq!((verdicts.iter().filter(|it| it.is_ok()).count(), count(2).await), (3, 6));
    commit(store, enrol(2, 1)).await.unwrap();
    assert!(is_refused(store, enrol(2, 1)).await && is_refused(store, enrol(3, 8)).await);
    assert_eq!((count(2).await, count(3).await), (7, 0));
}

pub async fn children_are_listed_until_they_are_archived(store: &dyn Store) {
    let listed = async || {
        let children = store.listed_children(id(1)).await.unwrap();
        children.iter().map(|it| it.run.id.0.as_u128()).collect::<Vec<_>>()
    };
    let turn = Run { kind: RunKind::Turn(Turn::default()), ..sample::run(5) };
    let mut foreign = sample::run(6);
    foreign.authority.session = id(9);
    commit(store, [ended(4), ended(3), sample::run(2), turn, foreign].iter().map(put))
        .await
        .unwrap();
    assert_eq!(listed().await, [2, 3, 4]);

    let mut archived = Run { revision: 2, ..ended(3) };
    archived.child_mut().unwrap().is_archived = true;
    commit(store, [put(&archived), Change::ForgetRun(id(4))]).await.unwrap();
    assert_eq!(listed().await, [2]);
    assert_eq!(store.run(id(3)).await.unwrap().unwrap().run, archived);
}

pub async fn a_queued_run_has_work_and_a_waiting_one_has_none(store: &dyn Store) {
    let queued = Run { live_in: None, ..sample::run(2) };
    let waiting = Run { phase: Phase::Waiting(Batch::default()), live_in: None, ..sample::run(3) };
    assert_eq!((queued.state(), waiting.state()), (RunState::Queued, RunState::Waiting));
    commit(store, [put(&queued), put(&waiting)]).await.unwrap();
    assert_eq!(store.actors_with_work().await.unwrap(), [ActorId::Run(queued.id)]);
}

pub async fn a_closed_session_hands_its_thread_on_and_never_takes_it_away(store: &dyn Store) {
    let thread = sample::address("t");
    let open = |number| Session { address: Some(thread.clone()), ..sample::session(number) };
    let closed =
        |revision| Change::Session(Session { revision, successor: Some(id(2)), ..open(1) });
    for changes in [
        vec![Change::Session(open(1)), closed(2), Change::Session(open(2))],
        vec![closed(3)],
        vec![Change::ForgetSession { id: id(1), revision: 3 }],
    ] {
        commit(store, changes).await.unwrap();
        assert_eq!(store.session_at(&thread, Audience::Team).await, Ok(Some(id(2))));
    }
}

pub async fn notes_are_found_by_book_and_only_candidates_go_with_a_session(store: &dyn Store) {
    let (by, waiting) = (PersonId("alice".into()), Notebook::Candidates(id(1)));
    let note = |number, book: &Notebook| {
        let (text, project) = ("A fact.".to_owned(), "/work".into());
        Note {
            id: id(number),
            book: book.clone(),
            text,
            at: Time::UNIX_EPOCH,
            by: by.clone(),
            session: id(1),
            project,
            found_by: None,
        }
    };
    let own = Notebook::Personal(by.clone());
    let put =
        [note(2, &own), note(3, &waiting), note(4, &waiting)].map(|it| Change::Note(Box::new(it)));
    commit(store, [Change::Session(sample::session(1))].into_iter().chain(put)).await.unwrap();
    commit(store, [Change::ForgetNote(id(3)), Change::Note(Box::new(note(3, &Notebook::Team)))])
        .await
        .unwrap();
    assert_eq!(store.notes_in(&waiting).await, Ok(vec![note(4, &waiting)]));

    commit(store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    assert!(is_refused(store, [Change::ForgetNote(id(4))]).await);
    assert_eq!(
        store.notes(first(9)).await.unwrap().items,
        [note(2, &own), note(3, &Notebook::Team)]
    );
    assert_eq!(
        (store.notes_in(&own).await, store.note(id(4)).await),
        (Ok(vec![note(2, &own)]), Ok(None))
    );
}
