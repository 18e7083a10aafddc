//! Seeded property tests: the fuzzer's seed files, changed at random.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const PIECES: &[&str] = &[
    "\n", "\r\n", "\"", "\\", ": ", "---", "[", "}", "<", "&", "```", "😀", "\u{202e}", "\0",
    "null", "1e999", "-1", " ",
];

fn check(name: &str, property: fn(&[u8])) {
    let folder = format!("{}/tests/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut seeds: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let insertion = prop_oneof![
        select(PIECES).prop_map(|piece| piece.as_bytes().to_vec()),
        prop::collection::vec(any::<u8>(), 0..3)
    ];
    let edits = prop::collection::vec((any::<Index>(), 0..6usize, insertion), 0..4);
    let config = Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(select(seeds), edits), |(mut input, edits)| {
        for (place, removed, inserted) in edits {
            let start = place.index(input.len() + 1);
            input.splice(start..input.len().min(start + removed), inserted);
        }
        property(&input);
        Ok(())
    });
    outcome.unwrap();
}

macro_rules! properties {
    ($($name:ident),+) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), crate::properties::$name);
        }
    )+};
}

properties!(agent_file, settings, model_stream, chat_text, record, backup, shell_line);
