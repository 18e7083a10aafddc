//! What every store must do with the audit. The stores under test have [`sample::audit_key`].

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{commit, exported};
use crate::domain::sample::{self, id};
use crate::domain::verify::{Verification, Verifier};
use crate::domain::*;
use crate::store::{Store, Window};

const PEOPLE: [&str; 3] = ["alice", "Bob", "slack:U7"];
const TOOLS: [&str; 3] = ["shell", "file_read", "shell2"];

pub async fn read_all(
    store: &dyn Store,
    filter: &AuditFilter,
    mut window: Window<u64>,
) -> Vec<(u64, Option<AuditLine>)> {
    let mut all = Vec::new();
    loop {
        let page = store.audit(filter, window).await.unwrap();
        assert!(page.items.len() <= window.limit);
        all.extend(page.items);
        if page.next.is_none() {
            return all;
        }
        assert!(page.next > window.after, "a cursor moves on");
        window.after = page.next;
    }
}

async fn numbers_backwards(store: &dyn Store, filter: &AuditFilter, limit: usize) -> Vec<u64> {
    let (mut all, mut window) = (Vec::new(), Window { after: None, limit });
    loop {
        let page = store.latest_audit(filter, window).await.unwrap();
        assert!(page.items.len() <= limit);
        all.extend(page.items.iter().map(|it| it.0));
        let Some(next) = page.next else { return all };
        assert!(next < window.after.replace(next).unwrap_or(u64::MAX), "a cursor moves on");
    }
}

pub async fn numbers(store: &dyn Store, filter: &AuditFilter) -> Vec<u64> {
    let all = read_all(store, filter, Window { after: None, limit: 1000 }).await;
    all.into_iter().map(|(sequence, _)| sequence).collect()
}

pub async fn verified(store: &dyn Store) -> Verification {
    let heads = store.audit_heads().await.unwrap();
    let mut verifier = Verifier::new(Some(sample::audit_key()), &heads, &[]);
    let all = read_all(store, &AuditFilter::default(), Window { after: None, limit: 1000 }).await;
    all.iter().for_each(|(sequence, line)| verifier.take(*sequence, line.as_ref()));
    verifier.finish(&heads)
}

/// Ids come in bursts and times drift upward, as real ones do, but neither strictly.
fn random_record(random: &mut fastrand::Rng, place: usize) -> AuditRecord {
    let mut near = |spread| (place / 40 + random.usize(..spread)) as u128;
    let (call, approval, run, session) = (id(near(3)), id(near(2)), id(near(2)), id(near(9)));
    let person = PersonId(PEOPLE[random.usize(..3)].into());
    let tool = TOOLS[random.usize(..3)].to_owned();
    let fact = match random.usize(..200) {
        0 => Fact::PolicyAdopted { policy: Digest::of(&place), text: "x".repeat(9000) },
        1 => Fact::ServiceResumed { person },
        2..40 => Fact::AnswerRefused { approval, person, choice: Choice::Once, why: String::new() },
        40..100 => Fact::CallEnded { call, tool, status: CallStatus::Ok },
        _ => Fact::Decision {
            worktree: None,
            script: None,
            call,
            tool,
            arguments: Some(json!({"kind": "imported"})),
            digest: Digest::of(&place),
            effect: Permission::ALL[random.usize(..3)],
            rules: Vec::new(),
            policy: Digest::of(&0),
            approval: random.bool().then_some(approval),
            grants: (0..random.u128(..3)).map(id).collect(),
            agent: None,
            depth: 0,
            origin: Origin::Api,
        },
    };
    let drift = if random.usize(..300) == 0 { 2000 } else { 5 };
    let at = place as i64 + random.i64(-drift..drift);
    AuditRecord {
        at: Time::from_timestamp(10_000 + at, random.u32(..1_000_000_000)).unwrap(),
        session: Some(session),
        run: Some(run),
        audience: Some(Audience::ALL[random.usize(..3)]),
        requester: random.bool().then(|| PersonId(PEOPLE[random.usize(..2)].into())),
        fact,
    }
}

/// The filter's meaning, written again over the JSON.
fn plainly_admits(filter: &AuditFilter, record: &Value) -> bool {
    let at: Time = serde_json::from_value(record["at"].clone()).unwrap();
    let fields = json!(filter);
    let mut set = fields.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    set.all(|(name, wanted)| match name.as_str() {
        "since" => Some(at) >= filter.since,
        "until" => Some(at) <= filter.until,
        "person" => ["person", "requester"].iter().any(|field| {
            record[field]
                .as_str()
                .is_some_and(|it| it.eq_ignore_ascii_case(wanted.as_str().unwrap()))
        }),
        "grant" => record["grants"].as_array().is_some_and(|grants| grants.contains(wanted)),
        name => record[name] == *wanted,
    })
}

fn random_filter(random: &mut fastrand::Rng, records: &[AuditRecord]) -> AuditFilter {
    let mut filter = AuditFilter::default();
    let model = &records[random.usize(..records.len())];
    for _ in 0..random.usize(1..4) {
        let other = &records[random.usize(..records.len())];
        let like = if random.usize(..5) == 0 { other } else { model };
        match random.usize(..13) {
            0 => filter.since = Some(other.at),
            1 => filter.until = Some(other.at),
            2 => filter.person = Some(PEOPLE[random.usize(..3)].to_uppercase()),
            3 => filter.audience = like.audience,
            4 => filter.tool = like.fact.tool().map(str::to_owned),
            5 => filter.session = like.session,
            6 => filter.effect = like.fact.effect(),
            7 => filter.kind = Some(like.fact.kind()),
            8 => {
                filter.kind = random.choice([
                    FactKind::PolicyAdopted,
                    FactKind::ServiceResumed,
                    FactKind::ServicePaused,
                ])
            }
            9 => filter.run = like.run,
            10 => filter.call = like.fact.call(),
            11 => filter.approval = like.fact.approval(),
            _ => filter.grant = like.fact.grants().last().copied(),
        }
    }
    filter
}

pub async fn audit_filters_equal_a_plain_filter(store: &dyn Store) {
    let seed = std::env::var("AUDIT_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut records) = (fastrand::Rng::with_seed(seed), Vec::new());
    for length in [1, 255, 256, 257, 511, 512, 1030] {
        while records.len() < length {
            let from = records.len();
            let to = length.min(from + random.usize(1..300));
            records.extend((from..to).map(|place| random_record(&mut random, place)));
            commit(store, records[from..].iter().cloned().map(Change::Audit)).await.unwrap();
        }
        let plain: Vec<_> = records.iter().map(|record| json!(record)).collect();
        for round in 0..25 {
            let filter = random_filter(&mut random, &records);
            let after = random.choice([0, 0, 0, 254, 255, 256, 700, u64::MAX]).unwrap();
            let window =
                Window { after: Some(after), limit: random.choice([7, 64, 1000]).unwrap() };
            if round % 6 == 0 {
                let mut backwards = numbers_backwards(store, &filter, window.limit).await;
                backwards.reverse();
                assert_eq!(backwards, numbers(store, &filter).await, "seed {seed}, {filter:?}");
            }
            let found = read_all(store, &filter, window).await;
            let wanted = (1..)
                .zip(&plain)
                .filter(|(number, it)| *number > after && plainly_admits(&filter, it));
            assert_eq!(
                found.iter().map(|(sequence, _)| *sequence).collect::<Vec<_>>(),
                wanted.map(|(sequence, _)| sequence).collect::<Vec<u64>>(),
                "seed {seed}, {length} records, {window:?}, {filter:?}"
            );
        }
    }
    assert!(verified(store).await.ok);
    let unindexed = store.audit_unindexed(Window { after: None, limit: 1000 }).await.unwrap();
    assert_eq!(unindexed.items, [0; 0]);
}

pub async fn the_chain_holds_through_racing_and_refused_commits(store: &dyn Store) {
    assert!(verified(store).await.ok, "an empty audit has a sealed head");
    let attempt = |number: usize| {
        let refused = number.is_multiple_of(3).then(|| Change::Settle(id(9), sample::withdrawal()));
        commit(store, [sample::audited(), sample::audited()].into_iter().chain(refused))
    };
    join_all((0..90).map(attempt)).await;
    let report = verified(store).await;
    assert_eq!((report.findings, report.records), (vec![], 120));
}

pub async fn an_imported_audit_verifies_and_is_indexed(from: &dyn Store, to: &dyn Store) {
    commit(from, (0..300).map(|_| sample::audited())).await.unwrap();
    for batch in exported(from).await.chunks(128) {
        to.restore(batch.to_vec()).await.unwrap();
    }
    commit(to, [sample::audited()]).await.unwrap();
    let report = verified(to).await;
    assert_eq!((report.findings, report.imports[0].sequence), (vec![], 301));
    let resumed = AuditFilter { kind: Some(FactKind::ServiceResumed), ..AuditFilter::default() };
    assert_eq!(numbers(to, &resumed).await, (1..=300).chain([302]).collect::<Vec<_>>());
}
