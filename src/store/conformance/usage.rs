//! What every store must do with meters and the lines of the usage report.

use chrono::{Days, NaiveDate};
use futures_util::future::join_all;

use super::{commit, exported_while, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::Store;

fn day(number: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2026, 12, 28).unwrap() + Days::new(number)
}

fn used(times: u64) -> Usage {
    Usage {
        input_tokens: 100 * times,
        output_tokens: 10 * times,
        cached_tokens: times,
        cost: Some(Money(1_000_001 * times)),
        estimated: false,
    }
}

fn meter(times: u64) -> Meter {
    Meter { spawned: 0, used: used(times), ..Meter::default() }
}

fn line(number: u64, person: &str, calls: u64) -> UsageLine {
    let heading = UsageHeading {
        day: day(number),
        audience: Audience::Team,
        person: PersonId(person.into()),
        agent: None,
        model: "m".into(),
    };
    UsageLine { heading, calls, unpriced_calls: calls, usage: used(calls) }
}

/// Within a day a store may have any order.
fn sorted(mut lines: Vec<UsageLine>) -> Vec<UsageLine> {
    lines.sort_by(|a, b| a.heading.cmp(&b.heading));
    lines
}

async fn all_lines(store: &dyn Store) -> Vec<UsageLine> {
    sorted(store.usage(NaiveDate::MIN..=NaiveDate::MAX).await.unwrap())
}

pub async fn charges_and_reports_merge_in_any_order_and_only_with_their_commit(store: &dyn Store) {
    let account = Account::Day(Audience::Team, day(0));
    let once = [Change::Charge(account, meter(1)), Change::Usage(line(0, "alice", 1))];
    assert!(is_refused(store, [&once[..], &[Change::Lift(OrderKey::PAUSE)]].concat()).await);
    assert_eq!(
        (store.meter(account).await, all_lines(store).await),
        (Ok(Meter::default()), vec![])
    );

    let twice = || commit(store, [once.clone(), once.clone()].concat());
    assert!(join_all((0..20).map(|_| twice())).await.iter().all(Result::is_ok));
    let guess = Usage { input_tokens: 7, estimated: true, ..Usage::default() };
    let excused = |used, excused_tokens, cost| Meter {
        spawned: 0,
        used,
        excused_tokens,
        excused_cost: Money(cost),
    };
    let more = [
        Change::Charge(account, excused(guess, 9, 1)),
        Change::Charge(account, excused(Usage::default(), 2, 5)),
        Change::Usage(UsageLine { usage: guess, ..line(0, "alice", 1) }),
    ];
    commit(store, more).await.unwrap();
    let sum = Usage { input_tokens: 4007, estimated: true, ..used(40) };
    assert_eq!(store.meter(account).await, Ok(excused(sum, 9, 5)));
    for other in [Account::Day(Audience::Public, day(0)), Account::Day(Audience::Team, day(1))] {
        assert_eq!(store.meter(other).await, Ok(Meter::default()));
    }

    let differences: [fn(&mut UsageHeading); 5] = [
        |it| it.day = day(1),
        |it| it.audience = Audience::Public,
        |it| it.person = PersonId("bob".into()),
        |it| it.agent = Some(String::new()),
        |it| it.model = "n".into(),
    ];
    let mut lines = vec![line(0, "alice", 1); differences.len()];
    lines.iter_mut().zip(differences).for_each(|(line, differ)| differ(&mut line.heading));
    commit(store, lines.iter().cloned().map(Change::Usage)).await.unwrap();
    lines.push(UsageLine { usage: sum, ..line(0, "alice", 41) });
    assert_eq!(all_lines(store).await, sorted(lines));
}

pub async fn an_excuse_is_for_all_that_was_charged_before_it(store: &dyn Store) {
    let account = Account::Session(id(1));
    let charge = || Change::Charge(account, meter(1));
    commit(store, [charge()]).await.unwrap();
    commit(store, [charge(), Change::Excuse(account), charge()]).await.unwrap();
    let excused = Meter { excused_tokens: 220, excused_cost: Money(2_000_002), ..meter(3) };
    assert_eq!(store.meter(account).await, Ok(excused));
}

pub async fn usage_comes_by_day_however_many_lines_a_day_has(store: &dyn Store) {
    let sizes = [(300, 1), (4, limits::PAGE_ITEMS + 1), (0, 2), (3, limits::PAGE_ITEMS), (6, 3)];
    let of_day = |(day, count)| (0..count).map(move |person| line(day, &format!("p{person}"), 1));
    let lines: Vec<_> = sizes.into_iter().flat_map(of_day).collect();
    commit(store, lines.iter().cloned().map(Change::Usage)).await.unwrap();
    for (first, last) in
        [(0, 300), (0, 0), (3, 3), (3, 4), (4, 6), (1, 2), (5, 299), (301, 400), (4, 3)]
    {
        let days = day(first)..=day(last);
        let found = store.usage(days.clone()).await.unwrap();
        let expected = lines.iter().filter(|line| days.contains(&line.heading.day));
        assert!(found.is_sorted_by_key(|line| line.heading.day), "{days:?}");
        assert!(sorted(found) == sorted(expected.cloned().collect()), "{days:?}");
    }
}

/// Session 1 with the ended runs 2 and 3. Returns the accounts, each charged once.
async fn charged(store: &dyn Store) -> [Account; 5] {
    let accounts = [
        Account::Tree(id(2)),
        Account::Tree(id(3)),
        Account::Session(id(1)),
        Account::Session(id(2)),
        Account::Day(Audience::Team, day(0)),
    ];
    let runs = [2, 3].map(|number| put(&Run { phase: sample::ended(""), ..sample::run(number) }));
    let others = [Change::Session(sample::session(1)), Change::Usage(line(0, "alice", 1))];
    let charges = accounts.map(|account| Change::Charge(account, meter(1)));
    commit(store, others.into_iter().chain(runs).chain(charges)).await.unwrap();
    accounts
}

async fn meters(store: &dyn Store, accounts: [Account; 5]) -> Vec<Meter> {
    join_all(accounts.map(async |account| store.meter(account).await.unwrap())).await
}

pub async fn a_meter_goes_with_its_run_or_session_and_the_report_stays(store: &dyn Store) {
    let (accounts, kept, gone) = (charged(store).await, meter(1), Meter::default());
    commit(store, [Change::ForgetRun(id(2))]).await.unwrap();
    assert_eq!(meters(store, accounts).await, [gone, kept, kept, kept, kept]);
    commit(store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    assert_eq!(meters(store, accounts).await, [gone, gone, gone, kept, kept]);
    assert_eq!(all_lines(store).await, [line(0, "alice", 1)]);
}

pub async fn meters_and_usage_are_exported_as_of_one_moment_and_restored(
    from: &dyn Store,
    to: &dyn Store,
) {
    let accounts = charged(from).await;
    let excuse = Meter { excused_tokens: 110, excused_cost: Money(3), ..Meter::default() };
    commit(from, [Change::Charge(accounts[0], excuse)]).await.unwrap();
    let before = meters(from, accounts).await;
    let records = exported_while(from, async {
        let charges = accounts.map(|account| Change::Charge(account, meter(1)));
        let reports = [line(0, "alice", 1), line(1, "bob", 1)].map(Change::Usage);
        commit(from, charges.into_iter().chain(reports)).await.unwrap();
    });
    to.restore(records.await).await.unwrap();
    assert_eq!(meters(to, accounts).await, before);
    assert_eq!(all_lines(to).await, [line(0, "alice", 1)]);
}
