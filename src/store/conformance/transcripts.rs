//! What every store must do with a session's history and with long results.

use super::{commit, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::Store;

pub async fn history_is_read_by_range_with_a_gap_for_what_is_missing(store: &dyn Store) {
    let entry =
        |position: u32| HistoryEntry { run: id(2), content: HistoryContent::Summary(position) };
    let add = |session, position| Change::History {
        session: id(session),
        position,
        entry: entry(position),
    };
    // Past one byte, where the order of keys could part from that of numbers.
    let own = (0..300).filter(|position| *position != 256).map(|position| add(1, position));
    commit(store, own.chain([add(9, 256), add(9, 300)])).await.unwrap();

    let read = async |positions| store.history(id(1), positions).await.unwrap();
    assert_eq!(read(0..2).await, [Some(entry(0)), Some(entry(1))]);
    assert_eq!(read(255..258).await, [Some(entry(255)), None, Some(entry(257))]);
    assert_eq!(read(299..301).await, [Some(entry(299)), None]);
    assert_eq!(read(7..7).await, []);
}

pub async fn an_output_reads_back_whole_and_goes_with_its_run(store: &dyn Store) {
    let output = |call, run| ToolOutput {
        call: id(call),
        run: id(run),
        session: id(1),
        text: format!("{call} é\0\n").repeat(limits::TOOL_OUTPUT_SHOWN),
    };
    let ended = |number| put(&Run { phase: sample::ended(""), ..sample::run(number) });
    let outputs = [output(11, 2), output(12, 2), output(13, 3)];
    let records = [Change::Session(sample::session(1)), ended(2), ended(3)];
    commit(store, records.into_iter().chain(outputs.clone().map(Change::Output))).await.unwrap();
    assert!(is_refused(store, [Change::Output(output(14, 2)), ended(2)]).await);

    let stored = async || {
        let mut found = Vec::new();
        for call in 11..=14 {
            found.extend(store.output(id(call)).await.unwrap());
        }
        found
    };
    assert!(stored().await == outputs);
    commit(store, [Change::ForgetRun(id(2))]).await.unwrap();
    assert!(stored().await == outputs[2..]);
    commit(store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    assert!(stored().await.is_empty());
}
