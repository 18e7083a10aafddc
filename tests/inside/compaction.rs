//! Where conversations are cut, and what later and parked turns then read.

use serde_json::json;

use super::desk::Desk;
use crate::domain::*;
use crate::machine::{Compacted, Input, Summariser};
use crate::runtime::model_call::Next;

const WINDOW: u64 = 4_000;

fn desk() -> Desk {
    let mut desk = Desk::new(Audience::Team, "shell = 'ask'\nfile_read = 'allow'");
    desk.window = WINDOW;
    desk
}

/// Returns what was hidden, if it had to compact.
fn compact(desk: &mut Desk, run: RunId, summary: &str) -> Option<String> {
    let Next::Summarise(compaction) = desk.prepare(run) else {
        return None;
    };
    let compacted =
        Compacted { cut: compaction.cut, summary: Ok(summary.into()), spent: Vec::new() };
    desk.step(run, Input::Compacted(compacted));
    Some(compaction.hidden)
}

fn read_round(desk: &mut Desk, run: RunId, name: &str, size: usize) {
    let read = |part| ("file_read", json!({"path": format!("{name}-{part}")}));
    desk.reply(run, "", &[read("a"), read("b")]);
    for part in ["a", "b"] {
        desk.end_tool(run, ToolResult::ok(format!("<{name}-{part}>{}", "x".repeat(size / 2))));
    }
}

fn chat(desk: &mut Desk, name: &str) -> Option<String> {
    let turn = desk.say(&format!("<{name}>"));
    let hidden = compact(desk, turn, &format!("summary by {name}"));
    desk.reply(turn, &"y".repeat(1000), &[]);
    hidden
}

#[test]
fn a_long_run_stays_within_its_window_and_loses_nothing_unsummarised() {
    let mut desk = desk();
    let turn = desk.say("the task");
    let mut hidden = String::new();
    for round in 0..100 {
        let before = desk.context(turn).size();
        let more = compact(&mut desk, turn, "so far");
        assert_eq!(more.is_some(), before >= 3 * WINDOW, "round {round}");
        hidden.extend(more);
        let context = desk.context(turn);
        let replies = context.entries.iter().filter(|it| matches!(***it, Shown::Exchange { .. }));
        assert_eq!(replies.count() as u32 + context.hidden_replies, round);
        assert!(context.size() < 3 * WINDOW && desk.shown(turn).contains("USER the task"));
        read_round(&mut desk, turn, &round.to_string(), 200 + round as usize * 37 % 1500);
    }
    let all = hidden + &desk.shown(turn);
    for name in (0..100).flat_map(|round| ["a", "b"].map(|part| format!("<{round}-{part}>"))) {
        assert_eq!(all.matches(&name).count(), 1, "{name}");
    }
    assert!(!all.contains("uncertain"), "a call was parted from its result");

    let last_seen = desk.context(turn).entries;
    desk.reply(turn, "Done.", &[]);
    let next = desk.say("next");
    assert!(desk.context(next).entries.starts_with(&last_seen), "the cached prefix is lost");
}

#[test]
fn nothing_before_a_sessions_horizon_is_read_again() {
    let mut desk = desk();
    let compactions = (0..60).filter_map(|turn| chat(&mut desk, &turn.to_string())).count();
    assert!((5..15).contains(&compactions), "{compactions}");
    let turn = desk.say("now");
    let (shown, from) = (desk.shown(turn), desk.run(turn).horizon.history_from());
    assert!(from > 45 && shown.contains("<59>") && shown.contains("summary by"));
    for position in 0..from {
        desk.store.tables().history.set((sample::id(1), position), None);
    }
    assert_eq!(desk.shown(turn), shown);
}

#[test]
fn a_parked_turn_keeps_its_own_context_and_reads_a_summary_of_what_it_missed() {
    let mut desk = desk();
    chat(&mut desk, "before");
    let parked = desk.say("deploy it");
    desk.reply(parked, "", &[("shell", json!({"command": "deploy"}))]);
    let asked = desk.context(parked).entries;
    (0..60).for_each(|turn| drop(chat(&mut desk, &turn.to_string())));
    desk.crash();
    desk.answer(parked, Choice::Once, None);
    desk.end_tool(parked, ToolResult::ok("deployed"));
    let shown = desk.shown(parked);
    assert!(desk.context(parked).entries.starts_with(&asked[..asked.len() - 1]));
    assert!(["CALL shell -> deployed", "summary by", "<59>"].iter().all(|it| shown.contains(it)));
    assert!(!shown.contains("<30>"));

    // Its summary is no heir to the session's, so it must not replace that.
    while compact(&mut desk, parked, "the parked turn's own").is_none() {
        let name = desk.run(parked).message_count.to_string();
        read_round(&mut desk, parked, &name, 2000);
    }
    desk.reply(parked, "Deployed.", &[]);
    let next = desk.say("next");
    let shown = desk.shown(next);
    assert!(
        ["summary by", "<59>", "the parked turn's own", "Deployed."]
            .iter()
            .all(|it| shown.contains(it))
    );
}

#[test]
fn an_overflow_is_met_with_one_more_compaction_and_no_second() {
    let mut desk = desk();
    let turn = desk.say("go");
    for round in ["one", "two"] {
        read_round(&mut desk, turn, round, 1000);
        desk.fail(turn, Reason::ContextOverflow);
        desk.crash();
        assert!(compact(&mut desk, turn, "short").unwrap().contains(round));
    }
    desk.fail(turn, Reason::ContextOverflow);
    assert_eq!(desk.run(turn).ending().unwrap().reason(), Some(Reason::ContextOverflow));
}

#[test]
fn a_model_sees_the_results_that_it_asked_for_if_they_fit_at_all() {
    for (size, is_seen) in [(10_500, true), (16_000, false)] {
        let mut desk = desk();
        let turn = desk.say("go");
        read_round(&mut desk, turn, "small", 1000);
        read_round(&mut desk, turn, "large", size);
        assert!(compact(&mut desk, turn, "short").is_some());
        assert_eq!(desk.shown(turn).contains("<large-a>"), is_seen);
        assert!(compact(&mut desk, turn, "again").is_none());
    }
}

#[test]
fn a_text_of_any_length_is_summarised_in_bounded_requests_that_fit() {
    for (length, window, real_bytes) in
        [(10, 1000, 4000), (50_000, 1000, 4000), (9_000_000, 1000, 4000), (90_000, 100_000, 8000)]
    {
        let mut summariser = Summariser::new(format!("START{}END", "é".repeat(length)), window);
        let (mut requests, mut read) = (0, String::new());
        while let Some(request) = summariser.request() {
            requests += 1;
            if request.size() > real_bytes {
                assert!(summariser.shrink());
                continue;
            }
            read += &format!("{request:?}");
            summariser.take(&"s".repeat(100_000));
        }
        assert!(
            requests <= limits::SUMMARY_REQUESTS && read.contains("START") && read.contains("END"),
            "{length}"
        );
        assert!(summariser.finish().len() < limits::SUMMARY);
    }
}

#[test]
fn an_opening_that_nearly_fills_the_window_does_not_bring_a_summary_every_round() {
    let mut empty = desk();
    let turn = empty.say("o");
    let up_to_the_mark = 3 * WINDOW - empty.context(turn).size();
    let mut desk = desk();
    let turn = desk.say(&"o".repeat(up_to_the_mark as usize));
    let mut hidden = Vec::new();
    for round in 0..30 {
        hidden.extend(compact(&mut desk, turn, "so far"));
        read_round(&mut desk, turn, &round.to_string(), 100);
    }
    assert!(
        (2..8).contains(&hidden.len()) && hidden.iter().all(|it| it.len() < 5000),
        "{}",
        hidden.len()
    );
}
