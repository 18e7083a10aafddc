//! The watchdogs and the backoff, on a paused clock.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::*;
use crate::config::{Watchdogs, WatchdogsSection};
use crate::model::backoff;
use crate::model::stream::Reader;
use crate::model::watchdog::Watch;
use crate::provider::tally::Tally;

/// After these seconds, these bytes.
type Piece = (u64, String);

/// How the read ends, and after how many seconds. Past the last piece the server stays silent.
async fn outcome(
    protocol: &dyn Protocol,
    pieces: impl IntoIterator<Item = Piece>,
) -> (&'static str, u64) {
    let limits: Watchdogs = WatchdogsSection::default().resolve().unwrap();
    let body = stream::iter(pieces).then(|(seconds, bytes)| async move {
        sleep(Duration::from_secs(seconds)).await;
        Ok(bytes)
    });
    let (began, mut tally) = (Instant::now(), Tally::default());
    let reader = Reader::new(protocol.decoder(), &mut tally);
    let read = reader.read(body.chain(stream::pending()), Watch::start(limits), &()).await;
    (read.map_or_else(fate, |_| "replied"), began.elapsed().as_secs())
}

fn every(seconds: u64, times: usize, bytes: &str) -> Vec<Piece> {
    vec![(seconds, bytes.to_owned()); times]
}

#[tokio::test(start_paused = true)]
async fn each_clock_runs_out_in_each_protocol() {
    let block = |kind| json!({"type": "content_block_start", "content_block": {"type": kind}});
    let add = |kind: &str, piece| json!({"type": "content_block_delta", "delta": {"type": format!("{kind}_delta"), kind: piece}});
    let item = |kind, piece| json!({"type": format!("response.{kind}.delta"), "delta": piece});
    for (protocol, pieces) in [
        (
            dialect(Dialect::Generic),
            [
                vec![delta(json!({"role": "assistant", "content": "", "reasoning": ""}))],
                vec![delta(json!({"content": "a"}))],
                vec![delta(json!({"content": "\n"}))],
                vec![delta(json!({"reasoning": "a"}))],
                vec![json!({"choices": [{"finish_reason": "stop"}]})],
            ],
        ),
        (
            anthropic(true),
            [
                vec![json!({"type": "message_start"}), json!({"type": "ping"})],
                vec![block("text"), add("text", "a")],
                vec![add("text", "\n")],
                vec![block("thinking"), add("thinking", "a")],
                vec![
                    json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
                    json!({"type": "message_stop"}),
                ],
            ],
        ),
        (
            Arc::new(Responses),
            [
                vec![json!({"type": "response.in_progress"})],
                vec![item("output_text", "a")],
                vec![item("output_text", "\n")],
                vec![item("reasoning_summary_text", "a")],
                vec![json!({"type": "response.completed"})],
            ],
        ),
    ] {
        let [ping, word, blank, thought, end] = pieces.map(|it| events(&it));
        let (once, end) = (|seconds, bytes| every(seconds, 1, bytes), end + "data: [DONE]\n");
        for (what, pieces, expected) in [
            ("nothing", vec![], ("first_token_timeout", 1800)),
            ("only pings", vec![every(70, 99, &ping)], ("first_token_timeout", 1800)),
            (
                "a slow prefill",
                vec![once(1, &ping), once(1798, &word), once(1, &end)],
                ("replied", 1800),
            ),
            ("a halt", vec![once(10, &word)], ("stream_silence_timeout", 610)),
            ("a halt in thinking", vec![once(10, &thought)], ("stream_silence_timeout", 610)),
            (
                "pings after a word",
                vec![once(10, &word), every(70, 99, &ping)],
                ("no_substantive_output_timeout", 1210),
            ),
            (
                "white space",
                vec![once(10, &word), every(70, 99, &blank)],
                ("no_substantive_output_timeout", 1210),
            ),
            ("endless thinking", vec![every(70, 99, &thought)], ("thinking_only_timeout", 3670)),
            (
                "long thoughts",
                vec![
                    every(500, 7, &thought),
                    once(1, &word),
                    every(500, 7, &thought),
                    once(1, &end),
                ],
                ("replied", 7002),
            ),
            ("a slow reply", vec![every(599, 20, &word), once(0, &end)], ("replied", 11_980)),
        ] {
            assert_eq!(
                outcome(&*protocol, pieces.concat()).await,
                expected,
                "{what}, {protocol:?}"
            );
        }
    }
}

#[test]
fn pauses_double_with_jitter_and_are_never_shorter_than_asked() {
    for (tries, asked, millis) in
        [(1, None, 500..=750), (2, None, 1000..=1500), (1, Some(60), 60_000..=60_250)]
    {
        let pause = |_| backoff::pause(tries, asked.map(Duration::from_secs)).unwrap().as_millis();
        let pauses: std::collections::BTreeSet<_> = (0..50).map(pause).collect();
        assert!(pauses.len() > 10 && pauses.iter().all(|it| millis.contains(it)), "{pauses:?}");
    }
    assert_eq!(backoff::pause(3, None).unwrap_err(), "tried 3 times");
    assert!(backoff::pause(1, Some(Duration::MAX)).unwrap_err().contains("the limit is 1m"));
}
