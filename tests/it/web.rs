//! `web_fetch` and `web_search`, against servers of the test's own on loopback.

use std::io::Write;
use std::sync::{Arc, Mutex};

use crate::support::*;

const PAGE: &str = "<html><head><title>Guide</title><style>p{}</style></head><body><nav>Menu</nav><h1>Caf\u{e9}</h1>\
                    <script>alert(1)</script><p>See <a href='../next'>this</a>.</p><pre><code>a &lt; b</code></pre></body></html>";

/// Returns its port, and the paths that it was asked for.
fn site() -> (String, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let noted = asked.clone();
    let url = serve(move |request, stream| {
        noted.lock().unwrap().push(request.path.clone());
        let html = "content-type: text/html\r\n";
        match request.path.split_once('?').unwrap_or((&request.path, "")) {
            ("/docs/page", _) => respond(stream, 200, html, PAGE),
            ("/to", target) => respond(stream, 302, &format!("location: {target}\r\n"), ""),
            ("/loop", _) => respond(stream, 302, "location: /loop\r\n", ""),
            ("/deep", _) => respond(stream, 200, html, &"<span>".repeat(30_000)),
            ("/image", _) => respond(stream, 200, "content-type: image/png\r\n", "PNG"),
            ("/latin", _) => drop(stream.write_all(
                b"HTTP/1.1 200 X\r\ncontent-type: text/plain; charset=ISO-8859-1\r\n\r\ncaf\xe9",
            )),
            ("/endless", _) => {
                respond(stream, 200, "content-type: text/plain\r\n", "");
                while stream.write_all(&[b'x'; 65_536]).is_ok() {}
            }
            _ => respond(stream, 404, "", "Not here."),
        }
    });
    (url.rsplit(':').next().unwrap().to_owned(), asked)
}

fn fetch(url: &str) -> Step {
    call("web_fetch", json!({"url": url}))
}

fn naming(effect: &str, host: &str) -> String {
    rule(&format!("own-{effect}"), effect, &format!("tool = 'web_fetch'; host = ['{host}']"))
}

#[test]
fn a_page_comes_as_markdown_within_the_limits() {
    let (office, (port, _)) =
        (Office::open(&format!("web_fetch = 'allow'{}", naming("allow", "127.0.0.1"))), site());
    let get = |path: &str| office.goes(fetch(&format!("http://127.0.0.1:{port}{path}")));
    let page = get("/to?/docs/page");
    assert_has(
        &page,
        &[
            "/docs/page]",
            "# Caf\u{e9}",
            &format!("[this](http://127.0.0.1:{port}/next)"),
            "```\na < b\n```",
        ],
    );
    assert!(!page.contains("alert") && !page.contains("Menu") && !page.contains("p{}"), "{page}");
    for (path, words) in [
        ("/latin", "caf\u{e9}"),
        ("/gone", "answered 404 Not Found\nNot here."),
        ("/loop", "more than 5 times"),
        ("/image", "not text (image/png)"),
        ("/endless", "only its first 5242880 bytes"),
        ("/deep", "nested too deeply"),
        ("/to?file:///etc/hostname", "only http and https"),
    ] {
        assert_has(&get(path), &[words]);
    }
}

#[test]
fn loopback_is_refused_however_it_is_written_unless_a_rule_names_it_and_at_each_redirect() {
    let (office, (port, asked)) = (Office::open("web_fetch = 'allow'"), site());
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        assert_has(
            &office.goes(fetch(&format!("http://{host}:{port}/docs/page"))),
            &["no rule of the policy opens it"],
        );
    }
    assert_eq!(asked.lock().unwrap().len(), 0);

    let hop = || fetch(&format!("http://localhost:{port}/to?http://127.0.0.1:{port}/docs/page"));
    office.home.team_policy(&format!("web_fetch = 'allow'{}", naming("allow", "localhost")));
    assert_has(&office.goes(hop()), &["127.0.0.1 is a private"]);
    office.home.team_policy(&format!(
        "web_fetch = 'allow'{}{}",
        naming("allow", "localhost"),
        naming("ask", "127.0.0.1")
    ));
    assert_has(&office.goes(hop()), &["needs a call of its own"]);
    assert!(!asked.lock().unwrap().contains(&"/docs/page".into()));

    office.home.write(
        "policies/team.toml",
        format!("network = false\n[tools]\nweb_fetch = 'allow'{}", naming("allow", "localhost")),
    );
    assert_has(&office.goes(hop()), &["network = false"]);
}

#[test]
fn a_rule_on_some_urls_holds_at_a_redirect_and_opens_no_others() {
    let ((port, asked), office) = (site(), Office::open("web_fetch = 'allow'"));
    let on_docs = |effect| {
        rule(
            "docs",
            effect,
            "tool = 'web_fetch'; host = '127.0.0.1'; arguments.url = '*/docs/page'",
        )
    };
    let hop = || fetch(&format!("http://127.0.0.1:{port}/to?docs/page"));
    office.home.team_policy(&format!("web_fetch = 'allow'{}", on_docs("ask")));
    assert_has(&office.goes(hop()), &["no rule of the policy opens it"]);
    let lint = office.home.run(&["policy", "lint"]).out;
    assert!(lint.contains("team.toml") && !lint.contains("never matches"), "{lint}");
    for effect in ["ask", "deny"] {
        let open = naming("allow", "127.0.0.1");
        office.home.team_policy(&format!("web_fetch = 'allow'{open}{}", on_docs(effect)));
        assert_has(&office.goes(hop()), &["needs a call of its own"]);
    }
    assert!(!asked.lock().unwrap().contains(&"/docs/page".into()));
}

#[test]
fn search_is_offered_only_with_an_engine_and_speaks_searxng_and_brave() {
    let url = serve(|request, stream| {
        let (path, query) = request.path.split_once('?').unwrap();
        let has = |pair| query.split('&').any(|it| it == pair);
        let has_key =
            request.headers.get("x-subscription-token").is_some_and(|it| it == "brave-test-key");
        let body = match path {
            "/search" if has("format=json") && has("q=a+%26+b") => {
                json!({"results": [{"title": "One", "url": "https://e.org/1", "content": "By SearXNG"}]})
            }
            "/res/v1/web/search" if has_key && has("q=a+%26+b") => {
                json!({"web": {"results": [{"title": "One", "url": "https://e.org/1", "description": "By Brave"}]}})
            }
            _ => return respond(stream, 422, "", ""),
        };
        respond(stream, 200, "", &body.to_string());
    });
    for (config, words) in [
        (String::new(), "there is no tool `web_search`"),
        (format!("[web]\nsearxng_url = '{url}/'"), "One\nhttps://e.org/1\nBy SearXNG"),
        (
            format!("[web]\nbrave_url = '{url}'\nbrave_api_key = 'brave-test-key'"),
            "One\nhttps://e.org/1\nBy Brave",
        ),
    ] {
        let office = Office::prepared(&config, |home| home.team_policy("'web_*' = 'allow'"));
        assert_has(&office.goes(call("web_search", json!({"query": "a & b"}))), &[words]);
        assert_eq!(office.model.last("").tools().len(), if config.is_empty() { 1 } else { 2 });
    }
}
