use super::*;
use crate::domain::sample::{self, id};
use crate::domain::{AuditEntry, Breach, Chain, Fact, Time};

/// A store's audit, open to tampering.
#[derive(Clone)]
struct Log {
    lines: Vec<AuditLine>,
    head: Option<AuditHead>,
}

fn key(name: &str) -> AuditKey {
    AuditKey::new(name)
}

impl Log {
    fn of(count: usize, secret: &str) -> Self {
        Self { lines: Vec::new(), head: Some(Chain::new(key(secret)).head()) }.go_on(count, secret)
    }

    fn last(&self) -> Checkpoint {
        self.lines.last().map_or(Checkpoint::START, AuditLine::place)
    }

    fn write(mut self, mut chain: Chain, facts: impl IntoIterator<Item = Fact>) -> Self {
        let entry = |fact| AuditEntry::of_the_chain(id(1), Time::UNIX_EPOCH, fact);
        self.lines.extend(facts.into_iter().map(|fact| chain.append(&entry(fact))));
        Self { head: Some(chain.head()), ..self }
    }

    /// The service starts with this key, and adds records.
    fn go_on(self, count: usize, secret: &str) -> Self {
        let mut chain = Chain::new(key(secret));
        let breach = chain.resume(self.head, self.last());
        self.write(chain, breach.into_iter().chain(vec![sample::audit_entry().record.fact; count]))
    }

    fn import(self, secret: &str) -> Self {
        let mut chain = Chain::new(key(secret));
        let facts = chain.adopt(self.head.unwrap(), self.last());
        self.write(chain, facts)
    }

    /// Replaces everything from a record on with a chain that holds together, without the key.
    fn rewrite(mut self, from: usize) -> Self {
        let (count, head) = (self.lines.drain(from - 1..).count(), self.head);
        let mut chain = Chain::new(key("a guess"));
        chain.resume(None, self.last());
        let forged = self.write(chain, vec![Fact::RunRestored; count]);
        Self { head: head.map(|head| AuditHead { end: forged.last(), ..head }), ..forged }
    }

    fn report(&self, secret: &str, checkpoints: &[Checkpoint]) -> Verification {
        let mut verifier = Verifier::new(Some(key(secret)), self.head.as_slice(), checkpoints);
        self.lines.iter().for_each(|line| verifier.take(line.sequence(), Some(line)));
        verifier.finish(self.head.as_slice())
    }

    fn flaws(&self, secret: &str, checkpoints: &[Checkpoint]) -> Vec<(u64, u64, Flaw)> {
        let report = self.report(secret, checkpoints);
        assert_eq!(report.ok, report.findings.is_empty());
        report.findings.iter().map(|it| (it.sequence, it.through, it.flaw)).collect()
    }
}

fn broken(sequence: u64, cause: Breach) -> (u64, u64, Flaw) {
    (sequence, sequence, Flaw::Broken { cause, at: Time::UNIX_EPOCH })
}

#[test]
fn every_changed_byte_of_a_record_is_found() {
    let log = Log::of(3, "a");
    assert_eq!(log.flaws("a", &[Checkpoint::START, log.last()]), []);
    for position in 0..log.lines[1].as_str().len() {
        let mut bytes = log.lines[1].as_str().as_bytes().to_vec();
        bytes[position] ^= 1;
        if let Ok(line) = AuditLine::try_from(String::from_utf8(bytes).unwrap()) {
            let lines = vec![log.lines[0].clone(), line, log.lines[2].clone()];
            assert_ne!(Log { lines, ..log.clone() }.flaws("a", &[]), [], "byte {position}");
        }
    }
}

#[test]
fn a_number_cannot_be_respelt() {
    let line = Log::of(1, "a").lines.remove(0);
    let (hash, seal) = (&line.as_str()[22..86], &line.as_str()[96..128]);
    for (old, new) in [(":1,", ":01,"), (hash, &hash.to_uppercase()), (seal, &seal.to_uppercase())]
    {
        assert!(AuditLine::try_from(line.as_str().replacen(old, new, 1)).is_err(), "{new}");
    }
}

#[test]
fn a_rewrite_is_named_from_its_first_record_and_no_start_or_import_hides_it() {
    let log = Log::of(5, "a").rewrite(3);
    assert_eq!(log.flaws("a", &[]), [(3, 5, Flaw::Unsealed), (5, 5, Flaw::HeadForged)]);
    let log = log.go_on(2, "a");
    assert_eq!(log.flaws("a", &[]), [broken(6, Breach::HeadForged), (3, 5, Flaw::Unsealed)]);
    assert_eq!(log.import("b").flaws("b", &[]), [broken(6, Breach::HeadForged)]);
    assert_eq!(
        Log::of(5, "a").rewrite(3).import("a").flaws("a", &[]),
        [(3, 5, Flaw::Unsealed), broken(7, Breach::HeadForged)]
    );
}

#[test]
fn a_cut_tail_stays_missing() {
    let mut log = Log::of(5, "a");
    log.lines.truncate(3);
    assert_eq!(log.flaws("a", &[]), [(4, 5, Flaw::Cut)]);
    assert_eq!(log.clone().go_on(1, "a").flaws("a", &[]), [(4, 5, Flaw::Missing)]);
    assert_eq!(log.clone().import("b").flaws("b", &[]), [(4, 5, Flaw::Missing)]);

    log.head = None;
    assert_eq!(log.flaws("a", &[]), [(3, 3, Flaw::HeadMissing)]);
    assert_eq!(log.go_on(1, "a").flaws("a", &[]), [broken(4, Breach::HeadMissing)]);
}

#[test]
fn an_older_head_is_not_built_on() {
    let log = Log { head: Log::of(3, "a").head, ..Log::of(5, "a") };
    assert_eq!(log.flaws("a", &[]), [(4, 5, Flaw::PastTheHead)]);
    assert_eq!(log.go_on(0, "a").flaws("a", &[]), [broken(6, Breach::HeadBehind)]);
}

#[test]
fn only_a_checkpoint_shows_a_rollback_or_a_rewrite_with_the_key() {
    let (older, kept) = (Log::of(3, "a"), [Log::of(2, "a").last(), Log::of(5, "a").last()]);
    assert_eq!(older.flaws("a", &[]), []);
    assert_eq!(older.flaws("a", &kept), [(4, 5, Flaw::RolledBack)]);
    let regrown = older.import("a").go_on(4, "a");
    assert_eq!(regrown.flaws("a", &kept), [(5, 5, Flaw::CheckpointDiffers)]);
}

#[test]
fn a_change_of_key_fails_until_an_import_accepts_it() {
    let log = Log::of(3, "a");
    assert_eq!(log.flaws("b", &[]), [(1, 3, Flaw::OtherKey { key: key("a").id() })]);
    let log = log.go_on(2, "b").go_on(1, "b");
    assert_eq!(log.flaws("b", &[]), [broken(4, Breach::KeyChanged)]);
    for secret in ["b", "c"] {
        let report = log.clone().import(secret).report(secret, &[]);
        assert!(report.ok && report.accepted.len() == 1, "{report}");
    }
}

#[test]
fn an_import_cannot_be_claimed_without_the_key() {
    let forged = Log::of(3, "a guess").import("another guess");
    assert!(!forged.go_on(1, "a").report("a", &[]).ok);
    let moved_twice = Log::of(3, "a").import("b").go_on(1, "b").import("c").import("c");
    let report = moved_twice.report("c", &[]);
    assert_eq!(report.imports.iter().map(|it| it.same_key).collect::<Vec<_>>(), [false, true]);
    assert!(report.ok);
}

#[test]
fn chains_are_checked_together_in_any_order_and_none_goes_missing_unseen() {
    let logs = [0, 1, 2].map(|number| {
        let mut chain = Chain::new(key("a"));
        chain.begin(number);
        Log { lines: Vec::new(), head: None }.write(chain, vec![Fact::RunRestored; 3])
    });
    let heads = logs.each_ref().map(|log| log.head.unwrap());
    let flaws = |chains: &[usize], first: &[AuditHead], kept: &[Checkpoint]| {
        let mut verifier = Verifier::new(Some(key("a")), first, kept);
        let lines = (0..3).flat_map(|place| chains.iter().map(move |chain| (*chain, place)));
        lines
            .map(|(chain, place)| &logs[chain].lines[place])
            .for_each(|it| verifier.take(it.sequence(), Some(it)));
        let latest = Vec::from_iter(chains.iter().map(|chain| heads[*chain]));
        Vec::from_iter(
            verifier
                .finish(&latest)
                .findings
                .iter()
                .map(|it| (Checkpoint::chain_of(it.sequence), it.flaw)),
        )
    };
    let kept = heads.map(|head| head.end);
    assert_eq!(flaws(&[2, 0, 1], &heads, &kept), []);
    assert_eq!(flaws(&[2, 0, 1], &heads[..1], &[]), [], "two nodes joined meanwhile");
    assert_eq!(flaws(&[0, 2], &[heads[0], heads[2]], &[]), [(1, Flaw::HeadMissing)]);
    assert_eq!(flaws(&[0, 1], &heads[..2], &kept), [(2, Flaw::HeadMissing), (2, Flaw::RolledBack)]);
}
