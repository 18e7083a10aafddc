use fastrand::Rng;

use super::*;

struct Trial {
    db: sled::Db,
    tree: Tree,
    journal: Journal,
    model: BTreeMap<Key, Bytes>,
}

impl Trial {
    fn new() -> Self {
        let db = sled::Config::new().temporary(true).open().unwrap();
        let (tree, journal) = Tree::open(db.clone()).unwrap();
        Self { db, tree, journal, model: BTreeMap::new() }
    }

    fn write(&mut self, writes: Writes) {
        self.journal.append(&self.db, &writes).unwrap();
        apply(&mut self.model, &writes);
        self.tree.add(writes);
    }

    fn fold(&mut self) {
        let batch = self.tree.begin_fold(&mut self.journal).unwrap();
        self.tree.finish_fold(batch).unwrap();
    }

    fn open_again(&mut self) {
        (self.tree, self.journal) = Tree::open(self.db.clone()).unwrap();
    }
}

fn apply(model: &mut BTreeMap<Key, Bytes>, writes: &Writes) {
    for (key, value) in writes.clone() {
        match value {
            Some(value) => model.insert(key, value),
            None => model.remove(&key),
        };
    }
}

/// Short and from few bytes, so that keys recur and are prefixes of one another.
fn key(rng: &mut Rng) -> Key {
    let rest = (0..rng.usize(..5)).map(|_| rng.choice([0, 1, 7, 0xff]).unwrap()).collect();
    [vec![rng.u8(b'a'..b'd')], rest].concat()
}

fn writes(rng: &mut Rng, removals_in_ten: u8) -> Writes {
    let write = |_| {
        let size = rng.choice([0, 30, 900, 900, 3072, 3073, 12_000]).unwrap();
        let mut value = vec![0; size];
        rng.fill(&mut value[..size / 2]);
        (key(rng), (rng.u8(..10) >= removals_in_ten).then(|| value.into()))
    };
    (0..60).map(write).collect()
}

fn check(view: View, model: &BTreeMap<Key, Bytes>, rng: &mut Rng) {
    assert!(view.scan(b"", None, usize::MAX).unwrap().iter().eq(model.keys()));
    for _ in 0..20 {
        let (key, limit) = (key(rng), rng.usize(..40));
        assert!(view.get(&key).unwrap().as_ref() == model.get(&key), "{key:?}");
        assert_eq!(view.has(&key).unwrap(), model.contains_key(&key));
        let prefix = &key[..rng.usize(1..=key.len())];
        let under = || model.keys().filter(|it| it.starts_with(prefix));
        let after = view.scan(prefix, Some(key.clone()), limit).unwrap();
        assert!(after.iter().eq(under().filter(|it| **it > key).take(limit)), "{key:?}");
        let before = view.scan_back(prefix, key.clone(), limit).unwrap();
        assert!(before.iter().eq(under().rev().filter(|it| **it < key).take(limit)), "{key:?}");
        assert_eq!(view.last(prefix).unwrap().as_ref(), under().next_back());
    }
}

#[test]
fn it_reads_like_a_sorted_map_through_folds_and_reopenings() {
    for seed in 0..3 {
        let (mut trial, rng) = (Trial::new(), &mut Rng::with_seed(seed));
        for round in 0..60 {
            trial.write(writes(rng, if round % 30 < 15 { 1 } else { 9 }));
            match rng.u8(..5) {
                0 | 1 => trial.fold(),
                2 => trial.open_again(),
                _ => {}
            }
            let (layer, mut model) = (writes(rng, 5), trial.model.clone());
            check(trial.tree.view(), &model, rng);
            apply(&mut model, &layer);
            check(trial.tree.under(&layer), &model, rng);
        }
    }
}

#[test]
fn many_keys_take_few_of_sleds_and_removed_ones_take_none() {
    let (mut trial, rng) = (Trial::new(), &mut Rng::with_seed(1));
    for group in 0..20_u32 {
        let entry = |it: u32| ([*b"keys", it.to_be_bytes()].concat(), Some(vec![1; 100].into()));
        trial.write((500 * group..500 * (group + 1)).map(entry).collect());
        trial.fold();
    }
    assert!(trial.db.len() < 100, "{}", trial.db.len());
    for _ in 0..10 {
        trial.write(writes(rng, 1));
        trial.fold();
    }
    trial.write(trial.model.keys().map(|key| (key.clone(), None)).collect());
    trial.fold();
    assert_eq!(trial.db.len(), 1, "one block, for all keys");
}

#[test]
fn a_group_that_a_crash_cut_short_is_not_read_and_leaves_nothing_behind() {
    let (mut trial, rng) = (Trial::new(), &mut Rng::with_seed(1));
    trial.journal.append(&trial.db, &writes(rng, 0)).unwrap();
    trial.db.remove(b"J\0\0\0\0\0\0\0\0").unwrap().unwrap();
    trial.open_again();
    trial.write([(b"a".to_vec(), Some(Bytes::new()))].into());
    trial.open_again();
    check(trial.tree.view(), &trial.model, rng);
    trial.fold();
    assert_eq!(trial.db.len(), 1);
}
