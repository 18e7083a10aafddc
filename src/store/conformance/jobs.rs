//! What every store must do with reminders, and with the history of jobs.

use futures_util::future::join_all;

use super::{commit, exported, first, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::{Store, Window};

fn person(name: &str) -> PersonId {
    PersonId(name.into())
}

fn reminder(number: u128, creator: &str) -> Reminder {
    let schedule = Schedule::parse("every 5m", Zone::default(), Time::UNIX_EPOCH).unwrap();
    Reminder {
        id: id(number),
        revision: 1,
        name: None,
        prompt: "x".repeat(10_000),
        next: schedule.after(Time::UNIX_EPOCH),
        schedule,
        creator: person(creator),
        audience: Audience::Team,
        created_at: Time::UNIX_EPOCH,
        made_in: None,
        in_session: false,
        deliver: Recipient::Chat(sample::address("t")),
        check: None,
        late: Late::Run,
        timeout: None,
        budget: None,
        alarm: None,
        paused: None,
        last: None,
        is_running: false,
        failures: 0,
        is_held: false,
        restored_at: None,
        in_tour: false,
    }
}

fn revise(reminder: &Reminder, revision: u64) -> Change {
    Change::Reminder(Box::new(Reminder { revision, ..reminder.clone() }))
}

fn hook(route: &str) -> JobId {
    JobId::Hook(route.into())
}

fn firing(number: u128, job: JobId) -> Firing {
    Firing::new(id(number), job, "A job".into(), person("alice"), Audience::Team, Time::UNIX_EPOCH)
}

fn fired(number: u128, job: JobId) -> Change {
    Change::Firing(Box::new(firing(number, job)))
}

fn payload() -> Payload {
    Payload { json: format!("{:?}", "😀".repeat(10_000)) }
}

async fn own(store: &dyn Store, creator: &str) -> Vec<u128> {
    let reminders = store.reminders_of(&person(creator)).await.unwrap();
    reminders.iter().map(|it| it.id.0.as_u128()).collect()
}

/// Read two at a time.
async fn history(store: &dyn Store, job: JobId) -> Vec<u128> {
    let (mut window, mut numbers) = (first(2), Vec::new());
    loop {
        let page = store.firings(&job, window).await.unwrap();
        assert!(page.items.len() <= 2);
        numbers.extend(page.items.iter().map(|it| it.id.0.as_u128()));
        window.after = page.next;
        if window.after.is_none() {
            return numbers;
        }
    }
}

pub async fn of_racing_claims_of_an_occurrence_one_wins(store: &dyn Store) {
    let it = reminder(1, "alice");
    assert!(is_refused(store, [revise(&it, 2)]).await);
    commit(store, [revise(&it, 1)]).await.unwrap();
    assert!(is_refused(store, [revise(&it, 1)]).await && is_refused(store, [revise(&it, 3)]).await);

    let claim = |number| commit(store, [fired(number, it.job()), revise(&it, 2)]);
    let verdicts = join_all((10..30).map(claim)).await;
    assert_eq!(verdicts.iter().filter(|verdict| verdict.is_ok()).count(), 1);
    assert_eq!(history(store, it.job()).await.len(), 1);
    assert!(store.reminder(it.id).await == Ok(Some(Reminder { revision: 2, ..it })));
}

pub async fn a_reminder_is_forgotten_at_its_revision_and_stays_so(store: &dyn Store) {
    let (it, forget) =
        (reminder(1, "alice"), |revision| Change::ForgetReminder { id: id(1), revision });
    commit(store, [revise(&it, 1), revise(&it, 2), fired(2, it.job())]).await.unwrap();
    assert!(is_refused(store, [forget(1)]).await);
    commit(store, [forget(2)]).await.unwrap();
    assert!(is_refused(store, [forget(2)]).await && is_refused(store, [revise(&it, 3)]).await);
    assert_eq!(store.reminder(it.id).await, Ok(None));
    assert_eq!(store.reminders(first(9)).await.unwrap().items, []);
    assert_eq!((own(store, "alice").await, history(store, it.job()).await), (vec![], vec![2]));
}

pub async fn reminders_are_listed_by_age_and_by_creator_until_done(store: &dyn Store) {
    let all = [(4, "alice"), (2, "al"), (3, "alice"), (1, "alice")];
    commit(store, all.map(|(number, by)| revise(&reminder(number, by), 1))).await.unwrap();
    let start = store.reminders(first(3)).await.unwrap();
    let rest = store.reminders(Window { after: start.next, limit: 3 }).await.unwrap();
    assert!(start.items.iter().chain(&rest.items).map(|it| it.id.0.as_u128()).eq(1..5));
    assert_eq!((start.items.len(), rest.next), (3, None));
    assert_eq!((own(store, "alice").await, own(store, "al").await), (vec![1, 3, 4], vec![2]));

    let later = [
        Reminder { paused: Some("a test".into()), ..reminder(1, "alice") },
        Reminder { next: None, ..reminder(3, "alice") },
        Reminder { next: None, is_running: true, ..reminder(4, "alice") },
    ];
    commit(store, later.map(|it| revise(&it, 2))).await.unwrap();
    assert_eq!(own(store, "alice").await, [1, 4]);
    assert_eq!(store.reminders(first(9)).await.unwrap().items.len(), 4);
}

pub async fn firings_come_newest_first_and_by_job(store: &dyn Store) {
    let own = [3, 300, 1, 256, 5].map(|number| fired(number, hook("ci")));
    let others = [fired(2, hook("ci2")), fired(4, JobId::Reminder(id(1)))];
    commit(store, own.into_iter().chain(others)).await.unwrap();
    assert!(is_refused(store, [fired(3, hook("c"))]).await);
    assert_eq!(history(store, hook("ci")).await, [300, 256, 5, 3, 1]);
    assert_eq!(history(store, JobId::Reminder(id(1))).await, [4]);
    assert_eq!(history(store, hook("c")).await, [0; 0]);
}

pub async fn a_firing_gathers_its_updates_and_takes_its_payload_with_it(store: &dyn Store) {
    let refused = Refused {
        tool: "shell".into(),
        arguments: "deploy".into(),
        rules: vec!["a rule".into()],
        offers: Vec::new(),
        grant_expires: None,
    };
    let ending = Ending { at: Time::UNIX_EPOCH, failure: None, output: "out".into(), footer: None };
    let (status, tally) = (FiringStatus::Completed, Tally::default());
    let updates = [
        FiringUpdate::Refused(refused.clone()),
        FiringUpdate::Refused(refused.clone()),
        FiringUpdate::Ended { status, ending: ending.clone(), tally, scripted: false },
        FiringUpdate::Delivery(Delivery::PENDING),
    ]
    .map(|update| Change::FiringUpdate(id(1), Box::new(update)));
    commit(store, [fired(1, hook("ci")), Change::Payload(id(1), payload()), fired(2, hook("ci"))])
        .await
        .unwrap();
    let verdicts = join_all(updates.clone().map(|update| commit(store, [update]))).await;
    assert!(verdicts.iter().all(Result::is_ok));
    let (ending, refused, delivery) = (Some(ending), vec![refused], Some(Delivery::PENDING));
    let whole = Firing { status, ending, refused, delivery, ..firing(1, hook("ci")) };
    assert_eq!(store.firing(id(1)).await, Ok(Some(whole)));
    assert!(store.payload(id(1)).await == Ok(Some(payload())));
    assert_eq!(store.payload(id(2)).await, Ok(None));

    commit(store, [Change::ForgetFiring(id(1))]).await.unwrap();
    // A child may outlive the firing, and its commits must not fail for that.
    commit(store, updates.into_iter().chain([Change::ForgetFiring(id(1))])).await.unwrap();
    assert_eq!((store.firing(id(1)).await, store.payload(id(1)).await), (Ok(None), Ok(None)));
    assert_eq!(history(store, hook("ci")).await, [2]);
}

async fn woken_by_settling(store: &dyn Store, approval: u128) -> Vec<Marked> {
    commit(store, [Change::Settle(id(approval), sample::withdrawal())]).await.unwrap();
    let marks = store.marks(MarkKind::Reminder, Time::UNIX_EPOCH, 9).await.unwrap();
    marks.iter().map(|mark| mark.subject).collect()
}

pub async fn only_an_open_request_holds_a_reminder_and_its_end_wakes_that(store: &dyn Store) {
    let (run, hold) = (sample::run(2), |reminder| Change::Hold(id(3), id(reminder)));
    let ask = |number| Change::Ask(Box::new(sample::approval(number, &run, "ls")));
    assert!(is_refused(store, [hold(5)]).await);
    commit(store, [put(&run), ask(3), ask(4), hold(5)]).await.unwrap();
    commit(store, [hold(6), hold(5)]).await.unwrap();
    assert!(store.approval(id(3)).await.unwrap().unwrap().is_intact());
    assert_eq!(woken_by_settling(store, 4).await, []);
    assert_eq!(woken_by_settling(store, 3).await, [5, 6].map(|it| Marked::Reminder(id(it))));
    assert!(is_refused(store, [hold(7)]).await);
}

pub async fn a_jobs_output_needs_its_session(store: &dyn Store) {
    let mail = SessionMail::JobOutput { run: id(2), output: "out".into(), footer: "foot".into() };
    let send = || [Change::MailSession(id(1), mail.clone())];
    assert!(is_refused(store, send()).await);
    assert_eq!(store.actors_with_work().await.unwrap(), []);
    commit(store, [Change::Session(sample::session(1))]).await.unwrap();
    commit(store, send()).await.unwrap();
    assert_eq!(store.session_inbox(id(1)).await.unwrap()[0].mail, Some(mail));
}

pub async fn jobs_are_exported_and_restored(from: &dyn Store, to: &dyn Store) {
    let (it, run) = (reminder(1, "alice"), sample::run(2));
    let dispatch = Dispatch { parcel: Parcel::Output(id(5)), since: Time::UNIX_EPOCH, failures: 2 };
    let retry = Mark { since: Time::UNIX_EPOCH, subject: Marked::Dispatch(dispatch) };
    let changes = [
        revise(&it, 1),
        revise(&it, 2),
        put(&run),
        Change::Ask(Box::new(sample::approval(3, &run, "ls"))),
        Change::Hold(id(3), it.id),
        fired(4, hook("ci")),
        fired(5, hook("ci")),
        Change::Payload(id(5), payload()),
        Change::FiringUpdate(id(5), Box::new(FiringUpdate::Delivery(Delivery::PENDING))),
        Change::Mark(retry),
    ];
    commit(from, changes).await.unwrap();
    to.restore(exported(from).await).await.unwrap();

    assert!(to.reminder(it.id).await == Ok(Some(Reminder { revision: 2, ..it.clone() })));
    assert_eq!((own(to, "alice").await, history(to, hook("ci")).await), (vec![1], vec![5, 4]));
    assert_eq!(to.firing(id(5)).await, from.firing(id(5)).await);
    assert!(to.payload(id(5)).await == Ok(Some(payload())));
    assert_eq!(to.marks(MarkKind::Deadline, Time::MAX_UTC, 9).await, Ok(vec![retry]));
    assert_eq!(woken_by_settling(to, 3).await, [Marked::Reminder(it.id)]);
    commit(to, [revise(&it, 3)]).await.unwrap();
}
