//! What every store must do. `conforms!` makes each case a test of one implementation.

use futures_util::future::join_all;

use super::*;
use crate::domain::sample::{self, id};
use crate::domain::{
    AuditRecord, Batch, Change, Claim, EventKind, Fact, HistoryContent, Phase, Run, Time,
};

macro_rules! conforms {
    ($open:expr) => {
        $crate::store::conformance::conforms!($open;
            a_commit_is_stored_whole_or_not_at_all,
            of_racing_commits_one_wins,
            indexes_follow_a_runs_state,
            inboxes_and_logs_keep_their_order,
            long_and_awkward_values_read_back_unchanged);
    };
    ($open:expr; $($case:ident),+) => {$(
        #[tokio::test]
        async fn $case() {
            let (store, _keep) = $open;
            $crate::store::conformance::$case(&store).await;
        }
    )+};
}
pub(crate) use conforms;

pub async fn commit(store: &dyn Store, changes: impl IntoIterator<Item = Change>) -> Result<()> {
    store
        .commit(Commit { id: id(7), epoch: store.epoch(), changes: changes.into_iter().collect() })
        .await
}

pub fn put(run: &Run) -> Change {
    Change::Run(Box::new(run.clone()))
}

fn first<Cursor>(limit: usize) -> Window<Cursor> {
    Window { after: None, limit }
}

fn audited(run: &Run) -> Change {
    let fact = Fact::CancelRequested { person: run.authority.requester.clone() };
    Change::Audit(AuditRecord::new(Time::UNIX_EPOCH, run.id, &run.authority, fact))
}

pub async fn a_commit_is_stored_whole_or_not_at_all(store: &dyn Store) {
    let run = sample::run(2);
    let threaded = |number| {
        Change::Session(Session { address: Some(sample::address("t")), ..sample::session(number) })
    };
    let entry = HistoryEntry { run: run.id, content: HistoryContent::Messages(0..1) };
    let once_only = [
        threaded(1),
        put(&run),
        Change::Message { run: run.id, position: 0, message: Message::Opening("hi".into()) },
        Change::History { session: id(1), position: 0, entry },
        Change::Ask(Box::new(sample::approval(3, &run, "ls"))),
        Change::Settle(id(3), sample::withdrawal()),
        Claim { key: Digest::of(&1), request: Digest::of(&2) }.receipt(id(2)),
    ];
    commit(store, once_only.clone()).await.unwrap();

    let others = [
        threaded(9),
        put(&Run { revision: 3, ..run.clone() }),
        Change::Settle(id(9), sample::withdrawal()),
        Change::Consume { inbox: ActorId::Run(run.id), sequence: 1 },
    ];
    for stale in once_only.into_iter().chain(others) {
        let refused = commit(store, [audited(&run), put(&sample::run(8)), stale.clone()]).await;
        assert!(matches!(refused, Err(StoreError::Conflict(_))), "{stale:?}");
    }
    let from_before =
        Commit { id: id(7), epoch: Epoch(store.epoch().0 - 1), changes: vec![audited(&run)] };
    assert!(matches!(store.commit(from_before).await, Err(StoreError::Conflict(_))));
    assert_eq!(store.run(id(8)).await, Ok(None));

    commit(store, [audited(&run)]).await.unwrap();
    let audit = store.audit(first(9)).await.unwrap().items;
    assert_eq!(
        audit.iter().map(|(number, _)| *number).collect::<Vec<_>>(),
        [1],
        "a refused commit leaves no gap"
    );
    assert_eq!(store.session_at(&sample::address("t"), Audience::Team).await, Ok(Some(id(1))));
    assert_eq!(store.session_at(&sample::address("t"), Audience::Public).await, Ok(None));
    assert_eq!(store.receipt(Digest::of(&1)).await.unwrap().unwrap().subject, id::<uuid::Uuid>(2));
}

pub async fn of_racing_commits_one_wins(store: &dyn Store) {
    let run = sample::run(2);
    commit(store, [put(&run), Change::Ask(Box::new(sample::approval(3, &run, "ls")))])
        .await
        .unwrap();
    let settle = || {
        [Change::Settle(id(3), sample::withdrawal()), Change::MailRun(run.id, RunMail::Floor(0))]
    };
    let verdicts = join_all((0..50).map(|_| commit(store, settle()))).await;
    assert_eq!(verdicts.iter().filter(|verdict| verdict.is_ok()).count(), 1);
    assert_eq!(store.run_inbox(run.id).await.unwrap().len(), 1);
}

pub async fn indexes_follow_a_runs_state(store: &dyn Store) {
    let (mut run, mut other) = (sample::run(2), sample::run(3));
    other.authority.session = id(9);
    other.phase = sample::ended("");
    let listed = async |session: Option<u128>, state| {
        let page =
            store.runs(RunFilter { session: session.map(id), state }, first(9)).await.unwrap();
        page.items.iter().map(|status| status.run.id.0.as_u128()).collect::<Vec<_>>()
    };
    let requests = async |state| store.approvals(Some(state), first(9)).await.unwrap().items.len();
    commit(store, [put(&other), put(&run)]).await.unwrap();
    assert_eq!((listed(None, None).await, listed(Some(9), None).await), (vec![2, 3], vec![3]));
    assert_eq!(store.runs(RunFilter::default(), first(1)).await.unwrap().next, Some(run.id));
    assert_eq!(
        store
            .runs(RunFilter::default(), Window { after: Some(run.id), limit: 1 })
            .await
            .unwrap()
            .next,
        None
    );
    assert_eq!(store.actors_with_work().await.unwrap(), [ActorId::Run(run.id)]);

    (run.revision, run.phase) = (2, Phase::Parked(Batch::default()));
    commit(store, [put(&run), Change::Ask(Box::new(sample::approval(4, &run, "ls")))])
        .await
        .unwrap();
    assert_eq!(
        (
            listed(None, Some(RunState::Running)).await,
            listed(Some(1), Some(RunState::Parked)).await
        ),
        (vec![], vec![2])
    );
    assert_eq!(store.actors_with_work().await.unwrap(), []);
    assert_eq!(
        store.live_children(id(1)).await.unwrap(),
        [RunStatus { run: run.clone(), open: vec![id(4)] }]
    );
    assert_eq!(requests(ApprovalState::Open).await, 1);

    (run.revision, run.phase) = (3, sample::ended("out"));
    commit(store, [put(&run), Change::Settle(id(4), sample::withdrawal())]).await.unwrap();
    assert_eq!(listed(None, Some(RunState::Ended)).await, [2, 3]);
    assert_eq!(store.run(run.id).await.unwrap(), Some(RunStatus { run, open: vec![] }));
    assert_eq!(store.live_children(id(1)).await.unwrap(), []);
    assert_eq!(
        (requests(ApprovalState::Open).await, requests(ApprovalState::Withdrawn).await),
        (0, 1)
    );
}

pub async fn inboxes_and_logs_keep_their_order(store: &dyn Store) {
    let said = |number: u128| Event {
        at: Time::UNIX_EPOCH,
        run: id(number),
        kind: EventKind::RunSaid { text: String::new() },
    };
    for number in 0..300 {
        let mail = Change::MailSession(id(1), SessionMail::TurnWantsFloor { run: id(number) });
        let errand = Change::Errand(Errand::Folder { session: id(1), run: id(number) });
        commit(store, [mail, errand, Change::Event(id(number % 2), said(number))]).await.unwrap();
    }
    let letters = store.session_inbox(id(1)).await.unwrap();
    assert!(letters.iter().zip(0..).all(
        |(letter, number)| letter.mail == Some(SessionMail::TurnWantsFloor { run: id(number) })
    ));
    assert_eq!(store.actors_with_work().await.unwrap(), [ActorId::Session(id(1))]);
    commit(
        store,
        letters.iter().map(|letter| Change::Consume {
            inbox: ActorId::Session(id(1)),
            sequence: letter.sequence,
        }),
    )
    .await
    .unwrap();
    assert_eq!(store.actors_with_work().await.unwrap(), []);

    let start = store.events(id(1), first(149)).await.unwrap();
    let rest = store.events(id(1), Window { after: start.next, limit: 9 }).await.unwrap();
    assert_eq!((rest.items.len(), &rest.items[0].1, rest.next), (1, &Some(said(299)), None));

    let errands = store.errands(first(2)).await.unwrap().items;
    commit(store, [Change::ErrandDone(errands[0].0)]).await.unwrap();
    assert_eq!(store.errands(first(1)).await.unwrap().items, errands[1..]);
}

pub async fn long_and_awkward_values_read_back_unchanged(store: &dyn Store) {
    let long = "\0'\"\\\u{2028}😀".repeat(50_000);
    let mut run = Run { phase: sample::ended(&long), ..sample::run(2) };
    let (approval, message) = (sample::approval(3, &run, &long), Message::Opening(long.clone()));
    let setup = Arc::new(Setup { system: long, tools: Vec::new() });
    let changes = [
        put(&run),
        Change::Ask(Box::new(approval.clone())),
        Change::Message { run: run.id, position: 0, message: message.clone() },
        Change::Setup(run.setup, setup.clone()),
        Change::Setup(run.setup, setup.clone()),
        Change::PromptPosted { approval: id(3), message: "1.2".into() },
    ];
    commit(store, changes).await.unwrap();
    assert!(store.run(run.id).await.unwrap().unwrap().run == run);
    assert!(
        store
            .approval(id(3))
            .await
            .unwrap()
            .is_some_and(|stored| stored == approval && stored.is_intact())
    );
    assert!(
        store.messages(run.id, 0..1).await.unwrap() == [message]
            && store.setup(run.setup).await.unwrap() == setup
    );
    assert_eq!(store.prompt_message(id(3)).await.unwrap().as_deref(), Some("1.2"));

    (run.revision, run.phase) = (2, sample::ended("short"));
    commit(store, [put(&run)]).await.unwrap();
    assert_eq!(store.run(run.id).await.unwrap().unwrap().run, run);
}
