//! What `Models` hands to the runtime.

use std::io::{BufRead, BufReader, Read as _, Write};
use std::net::TcpListener;
use std::time::Duration;

use super::*;
use crate::config::{Config, Home};
use crate::domain::{Attempt, Casting, Money, Plan, Purpose, Reason, Span, Usage};
use crate::model::Models;

const SCRIPT: &str = "
[providers.play]
kind = 'script'
file = 'play.toml'
context_window = 500
price = { input = 1, output = 1 }
";

fn models(config: &str) -> Models {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(Some(folder.path().into())).unwrap();
    std::fs::write(home.config(), format!("{config}{SCRIPT}")).unwrap();
    let script = "turn = [{ steps = [{ say = 'first' }, { say = 'second' }] }]";
    std::fs::write(home.root().join("play.toml"), script).unwrap();
    Models::new(&Config::preview(&home).unwrap()).unwrap()
}

/// Gives these responses, one to each request.
fn server(responses: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (response, stream) in responses.iter().zip(listener.incoming()) {
            let mut stream = BufReader::new(stream.unwrap());
            let head = stream.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty());
            let length =
                head.filter_map(|it| it.strip_prefix("content-length: ")?.parse().ok()).max();
            stream.read_exact(&mut vec![0; length.unwrap()]).unwrap();
            stream.get_mut().write_all(format!("HTTP/1.0 {response}").as_bytes()).unwrap();
        }
    });
    url
}

async fn ask(models: &Models, purpose: Purpose, context: &Context) -> Attempt {
    models.reply(Casting { agent: None, plan: &Plan::default(), purpose }, context, &()).await
}

#[tokio::test]
async fn every_request_that_used_tokens_is_charged_to_its_model() {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100, "output_tokens": 1});
    let broken = events(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "content_block": {"type": "text", "text": "12345678"}}),
    ]);
    let url = server(vec![format!("200 OK\r\n\r\n{broken}"), "401 No\r\n\r\n".into()]);
    let models = models(&format!(
        "models = {{ main = 'a/m', fallback = 'play/any' }}
        providers.a = {{ kind = 'anthropic', base_url = '{url}', price = {{ input = 4, output = 20, cached_input = 0.4 }} }}"
    ));
    let context = context(vec![user("go")]);
    let Attempt { reply, spent } = ask(&models, Purpose::Reply, &context).await;
    let estimate = |input_tokens, cached_tokens, cost| Usage {
        input_tokens,
        output_tokens: 2,
        cached_tokens,
        cost: Some(Money(cost)),
        estimated: true,
    };
    let input = context.size().div_ceil(4);
    let spent: Vec<_> = spent.iter().map(|it| (it.model.as_str(), it.usage)).collect();
    assert_eq!(
        spent,
        [
            ("a/m", estimate(1110, 1000, 40 + 400 + 500 + 40)),
            ("play/any", estimate(input, 0, input + 2))
        ]
    );
    assert_eq!(reply.unwrap().usage, spent[1].1);
}

#[tokio::test]
async fn a_script_summarises_and_counts_hidden_replies_for_the_first_message_only() {
    let models = models("models.main = 'play/any'");
    for (purpose, entries, words) in [
        (Purpose::Summary, vec![user("a")], "comes from a script"),
        (Purpose::Reply, vec![user("a"), Shown::Note("summary".into())], "second"),
        (Purpose::Reply, vec![user("a"), user("b")], "first"),
    ] {
        let context = Context { hidden_replies: 1, ..context(entries) };
        assert!(ask(&models, purpose, &context).await.reply.unwrap().text.contains(words));
        assert_eq!(models.window(Casting { agent: None, plan: &Plan::default(), purpose }), 500);
    }
}

#[tokio::test]
async fn ollama_is_not_sent_what_it_would_drop() {
    let url = server(Vec::new());
    let models = models(&format!(
        "models.main = 'o/m'\nproviders.o = {{ kind = 'openai', dialect = 'ollama', base_url = '{url}' }}"
    ));
    let attempt = ask(&models, Purpose::Reply, &context(vec![user(&"word".repeat(4096))])).await;
    assert_eq!(attempt.reply.unwrap_err().reason, Reason::ContextOverflow);
}

#[tokio::test(start_paused = true)]
async fn a_plan_sets_its_own_first_token_time() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", mute.local_addr().unwrap());
    let models = models(&format!(
        "models.main = 'o/m'\nproviders.o = {{ kind = 'openai', base_url = '{url}' }}"
    ));
    let plan = &Plan { first_token: Some(Span(Duration::from_secs(7))), ..Plan::default() };
    let casting = Casting { agent: Some("any"), plan, purpose: Purpose::Reply };
    let failure = models.reply(casting, &context(vec![user("go")]), &()).await.reply.unwrap_err();
    assert_eq!(failure.to_string(), "first_token_timeout: o/m: the model sent no token for 7s");
}
