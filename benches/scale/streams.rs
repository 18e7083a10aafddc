//! Answers while this many runs each read a model's stream over HTTP.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::measure::*;
use crate::support::*;

const BETWEEN_TOKENS: Duration = Duration::from_millis(50);
const ENDLESS: &str = "talk without end";
const SAMPLES: usize = 300;

static STREAMING: AtomicUsize = AtomicUsize::new(0);
static TOKENS: AtomicUsize = AtomicUsize::new(0);

fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    format!("data: {}\n\n", json!({"object": "chat.completion.chunk", "choices": [choice]}))
}

/// Plays the cycle, or streams until the service hangs up.
async fn play(mut stream: TcpStream) -> std::io::Result<()> {
    let mut request = Vec::new();
    let body: Value = loop {
        stream.read_buf(&mut request).await?;
        let body = String::from_utf8_lossy(&request).split_once("\r\n\r\n").map(|it| it.1.parse());
        if let Some(Ok(body)) = body {
            break body;
        }
    };
    stream.set_nodelay(true)?;
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
    stream.write_all(head.as_bytes()).await?;
    let last = body["messages"].as_array().unwrap().last().unwrap();
    if last["content"].as_str().is_some_and(|words| words.contains(ENDLESS)) {
        let token = chunk(json!({"content": "word "}), None);
        let mut pace = tokio::time::interval(BETWEEN_TOKENS);
        STREAMING.fetch_add(1, Ordering::Relaxed);
        while stream.write_all(token.as_bytes()).await.is_ok() {
            TOKENS.fetch_add(1, Ordering::Relaxed);
            pace.tick().await;
        }
        STREAMING.fetch_sub(1, Ordering::Relaxed);
        return Ok(());
    }
    let arguments = json!({"path": "effects.log", "content": "x\n", "append": true}).to_string();
    let function = json!({"name": "file_write", "arguments": arguments});
    let call = json!({"index": 0, "id": "call_1", "type": "function", "function": function});
    let reply = match last["role"] == "tool" {
        true => chunk(json!({"content": "done"}), Some("stop")),
        false => chunk(json!({"tool_calls": [call]}), Some("tool_calls")),
    };
    stream.write_all((reply + "data: [DONE]\n\n").as_bytes()).await
}

fn model_server() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    rustix::net::listen(&listener, i32::MAX).unwrap();
    std::thread::spawn(move || {
        runtime().block_on(async {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(play(stream));
            }
        })
    });
    url
}

pub async fn measure(count: usize) -> Value {
    let home = cycle_home("");
    let config = format!(
        "[server]\nmax_active_runs = {}\n[models]\nmain = 'paced/any'\n\
         [providers.paced]\nkind = 'openai'\nbase_url = '{}'",
        count + 2 * IN_FLIGHT,
        model_server()
    );
    home.write("layby.toml", config);
    let service = home.serve();
    let client = &Client::of(&service);
    let tickets = client.park_many(SAMPLES).await;
    let talk = async |_| drop(client.say(&client.session().await, task() + ENDLESS).await);
    stream::iter(0..count).for_each_concurrent(IN_FLIGHT, talk).await;
    until_true("every stream", || STREAMING.load(Ordering::Relaxed) == count);

    let (began, cpu) = (std::time::Instant::now(), cpu_seconds(service.process.0.id()));
    TOKENS.store(0, Ordering::Relaxed);
    let latencies = client.answer_each(&home, tickets).await;
    std::thread::sleep(Duration::from_secs(20));
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(STREAMING.load(Ordering::Relaxed), count);
    json!({
        "streams": count,
        "tokens_per_s": rounded(TOKENS.load(Ordering::Relaxed) as f64 / seconds),
        "service_cores": rounded((cpu_seconds(service.process.0.id()) - cpu) / seconds),
        "answer_to_tool_p50_ms": percentile_ms(&latencies, 50),
        "answer_to_tool_p99_ms": percentile_ms(&latencies, 99),
        "peak_rss_mib": peak_mib(&service),
    })
}
