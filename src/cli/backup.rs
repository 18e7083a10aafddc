//! `layby export` and `layby import`.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions};
use std::io::{BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::pin::pin;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::client::unreachable;
use super::host::Signals;
use super::{Client, Fault, Output, host, meter};
use crate::config::Home;
use crate::domain::Record;
use crate::machine::Restoration;
use crate::store::Location;
use crate::store::backup::{self, Decoder, Item, Summary};

/// Records in one write, which is what an import holds in memory.
const RESTORE_BATCH: usize = 128;

pub async fn export(home: &Home, file: &Path, output: Output) -> Result<Summary, Fault> {
    let file = &target(home, file)?;
    let (summary, file) = if home.service_address().is_some() {
        let response = Client::new(home)?.download("/v1/export").await?;
        let chunks = stream::try_unfold(response, async |mut response| {
            Ok(response.chunk().await?.map(|bytes| (bytes.to_vec(), response)))
        });
        save(chunks.map_err(unreachable), file).await?
    } else {
        let location = Location::of(home)?;
        let fault = |error| about(&location, error);
        if !location.has_store().await.map_err(fault)? {
            return Err(about(&location, "there is no store here to export"));
        }
        let _lock = host::lock(home)?;
        // With the key, so that a false head is on record before it goes where none can check it.
        // Not on a database, where that would make this command a node.
        let store = match (home.load_audit_key()?, &location) {
            (Some(key), Location::Folder(_)) => location.open(key).await,
            _ => location.inspect().await,
        };
        let store = store.map_err(fault)?;
        let saved = save(backup::stream(store.clone()).err_into(), file).await;
        store.close().await;
        saved?
    };
    output
        .show(&summary, || format!("Exported {} records to {}.", summary.records, file.display()));
    Ok(summary)
}

/// A slip of the hand must not cost a file that is no backup, least of all the store's own.
fn target(home: &Home, file: &Path) -> Result<PathBuf, Fault> {
    let fault = |error| at(file, error);
    let (Some(name), false) = (file.file_name(), file.is_dir() || file == Path::new("-")) else {
        return Err(at(file, "name a file to write"));
    };
    let absolute = std::path::absolute(file).map_err(fault)?;
    let file = absolute.parent().unwrap_or(&absolute).canonicalize().map_err(fault)?.join(name);
    if home.store().canonicalize().is_ok_and(|store| file.starts_with(store)) {
        return Err(at(&file, "a backup cannot go into the store's folder"));
    }
    let is_backup =
        || File::open(&file).is_ok_and(|there| Decoder::new(BufReader::new(there)).is_ok());
    match file.metadata() {
        Ok(there) if !there.is_file() || (there.len() > 0 && !is_backup()) => {
            Err(at(&file, "it exists and is not a Layby backup, so it is left alone"))
        }
        _ => Ok(file),
    }
}

/// An older backup at that path is replaced only by one that lacks nothing, and has been
/// synced and read back. Returns where the new one is.
async fn save(
    chunks: impl Stream<Item = Result<Vec<u8>, Fault>>,
    file: &Path,
) -> Result<(Summary, PathBuf), Fault> {
    let mut signals = Signals::new()?;
    let draft = file.with_added_extension(format!("{}.partial", std::process::id()));
    let fault = |error| at(file, error);
    let mut out =
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft).map_err(fault)?;
    let saved = async {
        let mut chunks = pin!(chunks);
        let meter = meter::bytes("Exporting", None);
        while let Some(chunk) = chunks.next().await {
            meter.wrap_write(&mut out).write_all(&chunk?).map_err(fault)?;
        }
        out.sync_all().map_err(fault)?;
        drop(meter);
        let summary = read(&draft, "Reading it back", async |_| Ok(())).await?;
        let spares_older = summary.damaged > 0 && file.exists();
        let place =
            if spares_older { file.with_added_extension("incomplete") } else { file.to_owned() };
        fs::rename(&draft, &place)
            .and_then(|()| File::open(file.parent().unwrap_or(file))?.sync_all())
            .map_err(fault)?;
        Ok((summary, place))
    };
    let saved = tokio::select! {
        saved = saved => saved,
        () = signals.next() => Err(Fault::Failed("interrupted; no backup was written".into())),
    };
    saved.inspect_err(|_| drop(fs::remove_file(&draft)))
}

pub async fn import(home: &Home, file: &Path, output: Output) -> Result<Summary, Fault> {
    if !file.is_file() {
        return Err(at(file, "there is no such file"));
    }
    let location = Location::of(home)?;
    if location.has_store().await.map_err(|error| about(&location, error))? {
        return Err(match location {
            Location::Folder(_) => at(
                home.root(),
                "this home has a store already. Stop its service and move `store` aside, or choose another --home",
            ),
            _ => about(&location, "it holds a store already. Name an empty one in store.url"),
        });
    }
    let lock = host::lock(home)?;
    let summary = location.create(home.prepare_audit_key(&lock)?, async |store| {
        let (mut restoration, mut batch) = (Restoration::at(chrono::Utc::now()), Vec::new());
        let summary = read(file, "Importing", async |record| {
            batch.extend(restoration.adapt(record));
            if batch.len() >= RESTORE_BATCH {
                store.restore(std::mem::take(&mut batch)).await?;
            }
            Ok(())
        });
        let summary = summary.await?;
        store.restore([batch, restoration.finish()].concat()).await?;
        Ok::<_, Fault>(summary)
    });
    let summary = summary.await?;
    if matches!(location, Location::Database(_)) && home.store().exists() {
        // Without `[store]` it would be served again, with requests whose calls have run since.
        let aside =
            home.store().with_extension(chrono::Utc::now().format("moved-%F-%H%M%S").to_string());
        std::fs::rename(home.store(), &aside).map_err(|error| at(&home.store(), error))?;
        output.aside(&format!("The home's old store is now {}.", aside.display()));
    }
    output.show(&summary, || {
        format!(
            "Imported {} records into {location}.\nCalls that were approved but unfinished will be reported as uncertain, and open prompts warn that they may already have run.",
            summary.records,
        )
    });
    Ok(summary)
}

async fn read(
    file: &Path,
    doing: &'static str,
    mut take: impl AsyncFnMut(Record) -> Result<(), Fault>,
) -> Result<Summary, Fault> {
    let source = File::open(file).map_err(|error| at(file, error))?;
    let meter = meter::bytes(doing, source.metadata().ok().map(|about| about.len()));
    let source = BufReader::new(meter.wrap_read(source));
    let mut decoder = Decoder::new(source).map_err(|problem| at(file, problem))?;
    loop {
        match decoder.read().map_err(|problem| at(file, problem))? {
            Item::Record(record) => take(*record).await?,
            Item::End(summary) => return Ok(summary),
        }
    }
}

fn at(path: &Path, problem: impl Display) -> Fault {
    about(path.display(), problem)
}

fn about(place: impl Display, problem: impl Display) -> Fault {
    Fault::Failed(format!("{place}: {problem}"))
}
