//! What a disk could hold if the power went at some moment of a trace.

use std::fs;
use std::path::PathBuf;

use crate::strace::Syscall;
use crate::support::*;

const SECTOR: usize = 512;

/// What becomes of the writes that no sync has covered.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    AllDropped,
    SomeDropped,
    OneDropped,
    /// Each sector of each write arrives or not.
    Torn,
}

pub struct Disk<'a> {
    store: PathBuf,
    /// The `db` file before the trace began.
    base: Vec<u8>,
    pub writes: Vec<&'a Syscall>,
    pub syncs: Vec<&'a Syscall>,
}

impl<'a> Disk<'a> {
    pub fn new(home: &Home, base: Vec<u8>, trace: &'a [Syscall]) -> Self {
        let db = home.path("store/db").display().to_string();
        let of_db = |is_it: fn(&Syscall) -> bool| {
            trace.iter().filter(|call| is_it(call) && !call.failed && call.path() == db).collect()
        };
        let writes = of_db(|call| ["pwrite64", "ftruncate"].contains(&call.name.as_str()));
        Self { store: home.path("store"), base, writes, syncs: of_db(Syscall::is_sync) }
    }

    /// Writes that returned before this line are on stable storage at that moment.
    pub fn durable_before(&self, moment: usize) -> usize {
        self.syncs
            .iter()
            .filter(|sync| sync.ended < moment)
            .map(|sync| sync.began)
            .max()
            .unwrap_or(0)
    }

    pub fn unsynced(&self, moment: usize) -> impl Iterator<Item = &&Syscall> {
        let durable = self.durable_before(moment);
        self.writes.iter().filter(move |write| write.began < moment && write.ended >= durable)
    }

    /// A home with that store. Its other files are written and synced only at the start.
    pub fn after_power_loss(&self, moment: usize, fate: Fate, rng: &mut fastrand::Rng) -> Home {
        let (mut db, durable) = (self.base.clone(), self.durable_before(moment));
        let unlucky =
            rng.choice(self.unsynced(moment).collect::<Vec<_>>()).map(|write| write.began);
        for write in self.writes.iter().filter(|write| write.began < moment) {
            let (offset, synced) = (write.last_number as usize, write.ended < durable);
            let whole = synced
                || match fate {
                    Fate::AllDropped => false,
                    Fate::OneDropped => unlucky != Some(write.began),
                    Fate::SomeDropped | Fate::Torn => rng.bool(),
                };
            if write.name == "ftruncate" {
                db.resize(if whole { offset } else { db.len() }, 0);
                continue;
            }
            let (data, mut start) = (&write.strings[1], 0);
            while start < data.len() {
                let tears = !synced && matches!(fate, Fate::Torn);
                let end = if tears {
                    data.len().min(start + SECTOR - (offset + start) % SECTOR)
                } else {
                    data.len()
                };
                if if tears { rng.u8(..10) > 0 } else { whole } {
                    db.resize(db.len().max(offset + end), 0);
                    db[offset + start..offset + end].copy_from_slice(&data[start..end]);
                }
                start = end;
            }
        }
        let home = Home::empty();
        for file in fs::read_dir(&self.store)
            .unwrap()
            .map(Result::unwrap)
            .filter(|file| file.path().is_file())
        {
            home.write(
                &format!("store/{}", file.file_name().display()),
                fs::read(file.path()).unwrap(),
            );
        }
        home.write("store/db", db);
        home
    }
}
