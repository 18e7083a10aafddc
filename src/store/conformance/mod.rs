//! What every store must do. `conforms!` makes each case a test of one implementation,
//! with the attribute that it is given.

mod audit;
mod census;
mod children;
mod forgetting;
mod jobs;
mod marks;
mod orders;
mod requests;
mod transcripts;
mod usage;

use futures_util::future::join_all;

pub use self::audit::*;
pub use self::census::*;
pub use self::children::*;
pub use self::forgetting::*;
pub use self::jobs::*;
pub use self::marks::*;
pub use self::orders::*;
pub use self::requests::*;
pub use self::transcripts::*;
pub use self::usage::*;
use super::*;
use crate::domain::sample::{self, id};
use crate::domain::{
    AuditRecord, Batch, CallStatus, Change, Claim, EventKind, Extent, Fact, HistoryContent, Marked,
    OrderKey, Phase, Run, Time,
};

macro_rules! conforms {
    ($mark:meta, $open:expr) => {
        $crate::store::conformance::conforms!($mark, $open;
            a_commit_is_stored_whole_or_not_at_all,
            of_racing_commits_one_wins,
            indexes_follow_a_runs_state,
            the_census_follows_what_is_stored_and_nothing_that_is_refused,
            inboxes_and_logs_keep_their_order,
            long_and_awkward_values_read_back_unchanged,
            history_is_read_by_range_with_a_gap_for_what_is_missing,
            an_output_reads_back_whole_and_goes_with_its_run,
            only_what_is_finished_can_be_forgotten,
            marks_come_oldest_first_and_by_kind,
            a_vote_needs_its_position_and_an_open_request,
            a_request_keeps_its_diff_and_votes_and_learns_how_its_call_went,
            an_expired_request_is_listed_as_neither_open_nor_denied,
            a_bookmark_is_replaced_and_a_sessions_own_goes_with_it,
            notes_are_found_by_book_and_only_candidates_go_with_a_session,
            a_prompt_has_one_message_at_each_address,
            deadlines_fall_due_in_order_and_not_a_moment_early,
            an_order_replaces_its_namesake_and_is_lifted_once,
            a_start_is_refused_exactly_while_a_pause_stands,
            a_grant_counts_each_use_until_it_expires_or_is_lifted,
            a_session_takes_its_own_orders_with_it_and_no_others,
            charges_and_reports_merge_in_any_order_and_only_with_their_commit,
            an_excuse_is_for_all_that_was_charged_before_it,
            usage_comes_by_day_however_many_lines_a_day_has,
            a_meter_goes_with_its_run_or_session_and_the_report_stays,
            passed_definitions_stay_and_go_with_their_session,
            a_letter_and_its_readers_end_cannot_both_win,
            a_tree_takes_exactly_as_many_children_as_it_may,
            children_are_listed_until_they_are_archived,
            a_closed_session_hands_its_thread_on_and_never_takes_it_away,
            a_queued_run_has_work_and_a_waiting_one_has_none,
            of_racing_claims_of_an_occurrence_one_wins,
            a_reminder_is_forgotten_at_its_revision_and_stays_so,
            reminders_are_listed_by_age_and_by_creator_until_done,
            firings_come_newest_first_and_by_job,
            a_firing_gathers_its_updates_and_takes_its_payload_with_it,
            only_an_open_request_holds_a_reminder_and_its_end_wakes_that,
            a_jobs_output_needs_its_session,
            audit_filters_equal_a_plain_filter,
            the_chain_holds_through_racing_and_refused_commits);

        $crate::store::conformance::conforms!($mark, $open => $open;
            an_imported_audit_verifies_and_is_indexed,
            meters_and_usage_are_exported_as_of_one_moment_and_restored,
            jobs_are_exported_and_restored,
            a_restored_store_has_the_same_counts,
            an_export_is_of_one_moment_and_restores_to_the_same);
    };
    ($mark:meta, $from:expr => $to:expr; $($case:ident),+) => {$(
        #[tokio::test]
        #[$mark]
        async fn $case() {
            let ((from, _keep), (to, _keep_too)) = ($from, $to);
            $crate::store::conformance::$case(&from, &to).await;
        }
    )+};
    ($mark:meta, $open:expr; $($case:ident),+) => {$(
        #[tokio::test]
        #[$mark]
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

async fn is_refused(store: &dyn Store, changes: impl IntoIterator<Item = Change>) -> bool {
    matches!(commit(store, changes).await, Err(StoreError::Conflict(_)))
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
        Change::Message { run: run.id, position: 0, message: Message::opening("hi") },
        Change::History { session: id(1), position: 0, entry },
        Change::Ask(Box::new(sample::approval(3, &run, "ls"))),
        Change::Settle(id(3), sample::withdrawal()),
        Change::Receipt(Receipt {
            claim: Claim { key: Digest::of(&1), request: Digest::of(&2) },
            subject: id(2),
        }),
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
    let audit = store.audit(&AuditFilter::default(), first(9)).await.unwrap().items;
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
    let settle =
        || [Change::Settle(id(3), sample::withdrawal()), Change::MailRun(run.id, sample::floor(0))];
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
    for (set, after, limit, ids, next) in [
        (RunSet::All, None, 9, vec![3, 2], None),
        (RunSet::Of(run.authority.requester.clone()), None, 1, vec![3], Some(other.id)),
        (RunSet::All, Some(other.id), 1, vec![2], None),
        (RunSet::In(RunState::Ended), None, 9, vec![3], None),
        (RunSet::OfSession(run.session()), None, 9, vec![2], None),
        (RunSet::Of(PersonId("nobody".into())), None, 9, vec![], None),
    ] {
        let page = store.latest_runs(&set, Window { after, limit }).await.unwrap();
        let found: Vec<_> = page.items.iter().map(|status| status.run.id.0.as_u128()).collect();
        assert_eq!((found, page.next), (ids, next), "{set:?}");
    }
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
        spawn_call: None,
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
    let (approval, message) = (sample::approval(3, &run, &long), Message::opening(long.clone()));
    let setup = Arc::new(Setup { system: long, ..Setup::default() });
    let changes = [
        put(&run),
        Change::Ask(Box::new(approval.clone())),
        Change::Message { run: run.id, position: 0, message: message.clone() },
        Change::Setup(run.setup, setup.clone()),
        Change::Setup(run.setup, setup.clone()),
        Change::PromptPosted {
            approval: id(3),
            address: sample::address("t"),
            message: "1.2".into(),
        },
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
    assert_eq!(
        store.prompt_message(id(3), &sample::address("t")).await.unwrap().as_deref(),
        Some("1.2")
    );

    (run.revision, run.phase) = (2, sample::ended("short"));
    commit(store, [put(&run)]).await.unwrap();
    assert_eq!(store.run(run.id).await.unwrap().unwrap().run, run);
}

/// One record of every kind, all of session 1 and its parked run 2.
pub async fn fill(store: &dyn Store) {
    let (at, long) = (Time::UNIX_EPOCH, "x".repeat(10_000));
    let run = Run { phase: Phase::Parked(Batch::default()), ..sample::run(2) };
    let changes = [
        Change::Session(Session { address: Some(sample::address("t")), ..sample::session(1) }),
        Change::History {
            session: id(1),
            position: 0,
            entry: HistoryEntry { run: run.id, content: HistoryContent::Line(long.clone()) },
        },
        Change::Setup(run.setup, Arc::default()),
        Change::Agents(id(1), vec![Agent::default()]),
        put(&run),
        Change::Message { run: run.id, position: 0, message: Message::opening(&long) },
        Change::Ask(Box::new(sample::approval(3, &run, &long))),
        Change::Ask(Box::new(sample::approval(4, &run, "ls"))),
        Change::Settle(id(4), sample::withdrawal()),
        Change::PromptPosted {
            approval: id(3),
            address: sample::address("t"),
            message: "1.2".into(),
        },
        Change::PromptPosted {
            approval: id(3),
            address: sample::address(""),
            message: "3.4".into(),
        },
        vote(0, 1),
        Change::CallWent(id(4), CallStatus::NotRun),
        Change::Mark(Mark { since: at, subject: Marked::Deadline(id(3)) }),
        Change::MailRun(run.id, sample::floor(1)),
        Change::MailSession(id(1), SessionMail::ChildParked { run: run.id, agent: long }),
        Change::Event(
            id(1),
            Event {
                at,
                run: run.id,
                spawn_call: None,
                kind: EventKind::RunParked { approvals: vec![id(3)] },
            },
        ),
        audited(&run),
        Change::Errand(Errand::Folder { session: id(1), run: run.id }),
    ];
    let receipt = Claim { key: Digest::of(&1), request: Digest::of(&2) }.receipt(id(2), at);
    commit(
        store,
        changes.into_iter().chain(receipt).chain(orders_of_session(1).map(Change::Stand)),
    )
    .await
    .unwrap();
}

/// Ends what `fill` began, and reads its mail.
pub async fn finish(store: &dyn Store) {
    let letters = [
        (ActorId::Run(id(2)), store.run_inbox(id(2)).await.unwrap()[0].sequence),
        (ActorId::Session(id(1)), store.session_inbox(id(1)).await.unwrap()[0].sequence),
    ];
    let ended = [
        put(&Run { revision: 2, phase: sample::ended(""), ..sample::run(2) }),
        Change::Settle(id(3), sample::withdrawal()),
    ];
    commit(
        store,
        ended
            .into_iter()
            .chain(letters.map(|(inbox, sequence)| Change::Consume { inbox, sequence })),
    )
    .await
    .unwrap();
}

pub async fn exported(store: &dyn Store) -> Vec<Record> {
    exported_while(store, async {}).await
}

/// `meanwhile` runs once the export has begun, and holds it up.
async fn exported_while(store: &dyn Store, meanwhile: impl Future<Output = ()>) -> Vec<Record> {
    let (sink, mut batches) = mpsc::channel(1);
    let (damaged, records) = tokio::join!(store.export(sink), async {
        let mut records = batches.recv().await.unwrap();
        meanwhile.await;
        while let Some(batch) = batches.recv().await {
            records.extend(batch);
        }
        records
    });
    assert_eq!(damaged, Ok(0));
    records
}

pub async fn an_export_is_of_one_moment_and_restores_to_the_same(from: &dyn Store, to: &dyn Store) {
    fill(from).await;
    let always = grant(8, Extent::Anywhere);
    let used = Change::UseGrant(always.key(), Time::UNIX_EPOCH);
    commit(from, [Change::Stand(pause()), Change::Stand(always), used.clone()]).await.unwrap();
    let (before, orders) = (exported(from).await, from.orders().await.unwrap());
    let request = from.approval(id(3)).await.unwrap();
    assert_eq!(before.len(), 23);
    let records = exported_while(from, async {
        finish(from).await;
        commit(
            from,
            [
                Change::ForgetSession { id: id(1), revision: 1 },
                Change::Lift(OrderKey::PAUSE),
                used,
                put(&sample::run(5)),
                audited(&sample::run(5)),
            ],
        )
        .await
        .unwrap();
    })
    .await;
    assert!(records == before, "commits during an export are not in it");

    to.restore(records).await.unwrap();
    let is_kept = |record: &&Record| match record {
        Record::Audit(line) => line.sequence() == 1,
        other => !matches!(other, Record::AuditHead(_)),
    };
    assert!(exported(to).await.iter().filter(is_kept).eq(before.iter().filter(is_kept)));
    assert_eq!(to.live_children(id(1)).await.unwrap()[0].open, [id(3)]);
    assert_eq!(to.session_at(&sample::address("t"), Audience::Team).await, Ok(Some(id(1))));
    assert_eq!(to.actors_with_work().await.unwrap().len(), 2);
    assert_eq!(to.session_agents(id(1)).await, Ok(vec![Agent::default()]));
    assert_eq!(to.listed_children(id(1)).await.unwrap().len(), 1);
    assert!(to.orders().await.unwrap() == orders && to.approval(id(3)).await.unwrap() == request);
    assert_eq!(to.prompt_message(id(3), &sample::address("")).await, Ok(Some("3.4".into())));
    assert_eq!(to.marks(MarkKind::Deadline, Time::MAX_UTC, 9).await.unwrap().len(), 1);
    assert!(is_refused(to, [Change::Unpaused]).await && is_refused(to, [vote(0, 2)]).await);

    let (last_id, event) = to.events(id(1), first(9)).await.unwrap().items.remove(0);
    commit(to, [Change::Event(id(1), event.unwrap()), audited(&sample::run(2))]).await.unwrap();
    assert_eq!(
        to.events(id(1), Window { after: Some(last_id), limit: 9 }).await.unwrap().items.len(),
        1
    );
    assert_eq!(to.audit(&AuditFilter::default(), first(9)).await.unwrap().items[2].0, 3);
}
