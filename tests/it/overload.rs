use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::support::*;

/// Sends a request's head and `body`, and leaves the rest to the caller.
fn open(service: &Api, line: &str, headers: &str, body: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(service.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!(
        "{line} HTTP/1.1\r\nhost: layby\r\nauthorization: Bearer {}\r\n{headers}\r\n",
        service.token
    );
    // A request that is refused may be closed before all of it is sent.
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    stream
}

fn status(stream: &TcpStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

/// A parked run, and one that hangs in its model call.
struct Pending {
    model: FakeModel,
    parked: String,
    request: String,
    hanging: String,
}

impl Pending {
    fn begin(config: &str, wrapper: &[&str]) -> (Self, Service, Home) {
        let long = say(&"x".repeat(4 << 20));
        let model = FakeModel::new([
            ("park", vec![shell("touch a")]),
            ("hang", vec![Gate::default().then(say("never"))]),
            ("long", vec![long]),
        ]);
        let home = Home::with(&model, config);
        let service = home.serve_under(wrapper);
        let parked = service.start("park").1;
        let request = service.parked(&parked).remove(0);
        let hanging = service.start("hang").1;
        model.await_requests("hang", 1);
        (Self { model, parked, request, hanging }, service, home)
    }

    fn answer_and_cancel_get_through(&self, service: &Api) {
        service.approve(&self.request);
        service.cancel(&self.hanging);
        assert_eq!(service.ended(&self.parked)["outcome"], "completed");
        service.failed(&self.hanging, "cancelled");
    }
}

#[test]
fn with_too_many_runs_at_work_messages_are_refused_and_answers_are_not() {
    let (pending, service, _home) = Pending::begin("[server]\nmax_active_runs = 3", &[]);
    for count in 2..=3 {
        service.start("hang");
        pending.model.await_requests("hang", count);
    }
    let messages = format!("/v1/sessions/{}/messages", service.session("team"));
    assert_eq!(
        expect(503, service.post(&messages, json!({"text": "hello"})))["code"],
        "overloaded"
    );
    pending.answer_and_cancel_get_through(&service);
    until_true("room again", || service.post(&messages, json!({"text": "hello"})).0 == 202);
}

#[test]
fn a_sessions_queue_is_bounded() {
    let (pending, service, _home) = Pending::begin("", &[]);
    let session = text(&service.run(&pending.hanging)["session"]);
    (0..100).for_each(|_| drop(service.say(&session, "queued")));
    assert_eq!(
        expect(
            429,
            service.post(&format!("/v1/sessions/{session}/messages"), json!({"text": "more"}))
        )["code"],
        "queue_full"
    );
    pending.answer_and_cancel_get_through(&service);
}

#[test]
fn waiting_clients_cannot_take_every_connection() {
    // With 400 files the service takes 200 connections, and lets 100 of them wait.
    let (pending, service, _home) =
        Pending::begin("", &["sh", "-c", "ulimit -n 400; exec \"$@\"", "sh"]);
    let events = format!("GET /v1/sessions/{}/events", service.session("team"));
    let streams: Vec<_> = (0..100).map(|_| open(&service, &events, "", b"")).collect();
    assert!(streams.iter().all(|stream| status(stream).contains("200")));
    assert_has(&status(&open(&service, &events, "", b"")), &["429"]);
    assert_eq!(
        expect(429, service.get(&format!("/v1/runs/{}?wait=5s", pending.hanging)))["code"],
        "too_many_waiters"
    );
    pending.answer_and_cancel_get_through(&service);

    drop(streams);
    until_true("room again", || status(&open(&service, &events, "", b"")).contains("200"));
}

#[test]
fn large_bodies_in_flight_are_bounded_and_small_ones_get_through() {
    let (pending, service, _home) = Pending::begin("", &[]);
    let almost_all = vec![b' '; (1 << 20) - 1];
    let unfinished: Vec<_> = (0..80)
        .map(|_| open(&service, "POST /v1/sessions", "content-length: 1048576\r\n", &almost_all))
        .collect();
    let refused = |stream: &&TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let mut start = [0; 12];
        stream.peek(&mut start).is_ok() && start.ends_with(b"503")
    };
    until_true("refusals", || unfinished.iter().filter(refused).count() >= 10);
    pending.answer_and_cancel_get_through(&service);
}

#[test]
fn an_event_reader_that_reads_nothing_holds_up_nobody() {
    let (pending, service, _home) = Pending::begin("", &[]);
    let session = service.session("team");
    let _stalled = open(&service, &format!("GET /v1/sessions/{session}/events"), "", b"");
    // More than the socket's buffers hold.
    (0..3).for_each(|_| drop(service.completed(&service.say(&session, "long"))));
    assert_eq!(
        service
            .events(&session, "")
            .filter(|(_, event)| event["type"] == "run.ended")
            .take(3)
            .count(),
        3
    );
    pending.answer_and_cancel_get_through(&service);
}
