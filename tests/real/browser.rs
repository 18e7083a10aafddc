//! The console in headless Chromium.

use crate::support::*;
use crate::webdriver::{Browser, ENTER};

fn signed_in(home: &Home, person: &str) -> Browser {
    let browser = Browser::start();
    browser.open(home.run(&["login", "--person", person]).out.trim());
    browser.photograph("sign-in");
    browser.click("button");
    browser.sees("Requests that you can answer");
    browser
}

/// The page takes no answer just after its requests have moved.
fn steady(browser: &Browser) {
    until_true("a steady page", || browser.value("Date.now() > steadyFrom && !loading") == true);
}

#[test]
fn sign_in_chat_park_restart_approve_and_outcome() {
    let home = Home::empty();
    let service = home.serve();
    let browser = signed_in(&home, "admin");
    browser.sees("Nothing waits for you");
    browser.click("nav a[href='/conversations']");
    browser.sees("a scripted tour");
    browser.write("textarea", &format!("Show me how a run parks{ENTER}"));
    browser.sees("Approve once");
    browser.sees("I am a script");
    browser.write("textarea", "half a thought");
    browser.photograph("tour-parked");

    let address = service.url.replace("http://", "");
    service.kill_9();
    browser.sees("The service is away");
    let _service = home.serve_at(&address, &[]);
    until_true("the stream", || browser.value("document.querySelector('#away').hidden") == true);
    assert_eq!(home.read("workspace/tour.txt"), None);
    steady(&browser);
    browser.click("button[value=once]");
    browser.sees("The command ran once");
    assert_eq!(home.read("workspace/tour.txt").unwrap().lines().count(), 1);
    assert_eq!(browser.value("document.querySelector('textarea').value"), "half a thought");
    browser.photograph("tour-done");
    browser.click(".child a");
    ["completed", "restart at"].into_iter().for_each(|words| browser.sees(words));
    browser.photograph("tour-run");
}

#[test]
fn the_inbox_is_live_keeps_what_is_typed_and_takes_keys() {
    let office = Office::open("shell = 'ask'");
    let browser = signed_in(&office.home, "alice");
    let [first, second] = ["touch a", "touch b"].map(|it| office.asks(shell(it)));
    browser.sees("touch b");
    browser.press("jjdnot b");
    expect(200, office.answer("alice", &first, json!("once")));
    ["touch c", "touch d", "touch e"].into_iter().for_each(|it| drop(office.asks(shell(it))));
    browser.sees("touch e");
    steady(&browser);
    browser.press(ENTER);
    until_true("the denial", || office.approval(&text(&second["id"]))["note"] == "not b");

    let left = |count: u32| {
        until_true("the inbox", || {
            browser.value("document.querySelectorAll('.request').length") == count
        });
        steady(&browser);
    };
    left(3);
    browser.press("ja");
    left(2);
    browser.press("jxjx");
    browser.photograph("inbox-picked");
    browser.click("#picked .primary");
    browser.sees("Nothing waits for you");
    until_true("the calls", || ["a", "c", "d", "e"].iter().all(|it| office.exists(it)));
    assert!(!office.exists("b"));
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn a_double_click_revokes_one_grant() {
    let office = Office::open("shell = 'ask'");
    for command in ["touch a", "mkdir b"] {
        office.settle(&office.asks(shell(command)), json!("always"));
    }
    let browser = signed_in(&office.home, "alice");
    browser.open(&format!("{}/grants", office.admin().url));
    // The second comes as soon as the row is gone.
    let click = "document.querySelector('td button').click()";
    browser.value(&format!("new MutationObserver(() => {click}).observe(document.querySelector('tbody'), {{childList: true}})"));
    browser.click("td button");
    browser.sees("The page has just moved");
    assert_eq!(office.admin().items("/v1/grants").len(), 1);
}

#[test]
fn a_reply_streams_in() {
    let (gate, start) =
        (Gate::default(), chunk(json!({"content": "So far, <b>so</b> good"}), None));
    let model = FakeModel::new([("hello", vec![gate.then(Step::Stall(start))])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let browser = signed_in(&home, "alice");
    browser.open(&format!("{}/conversations", service.url));
    browser.write("textarea", &format!("hello{ENTER}"));
    browser.sees("running");
    until_true("the stream", || browser.value("stream.readyState == 1 && !loading") == true);
    gate.open();
    browser.sees("So far, <b>so</b>");
    browser.click("button[form=stop]");
    browser.sees("cancelled");
}

#[test]
fn every_page_fits_is_labelled_and_runs_no_hostile_text() {
    let faults = "[
        document.documentElement.scrollWidth > innerWidth && 'too wide',
        !document.title.endsWith('Layby') && 'a script ran',
        document.querySelector('main script, main img, main a[href*=\"127.0.0.1:9/\"]') && 'markup',
        ...[...document.querySelectorAll('input:not([type=hidden]), select, textarea')]
            .map((it) => !it.labels.length && !it.ariaLabel && `no label on ${it.name}`),
    ].filter(Boolean)";
    let mut findings = Vec::new();
    // The plain one is there to be looked at.
    let plain = std::env::var("REAL_SCREENSHOTS").is_ok().then_some(("plain", ""));
    for (kind, odd) in plain.into_iter().chain([("hostile", HOSTILE)]) {
        let (office, paths) = furnished(odd);
        office.home.write(
            "layby.toml",
            office
                .home
                .read("layby.toml")
                .unwrap()
                .replace("[people.alice]", "[people.alice]\nroles = ['admin']"),
        );
        let browser = signed_in(&office.home, "alice");
        for (number, path) in paths.iter().enumerate() {
            browser.open(&format!("{}{path}", office.admin().url));
            for (width, scheme) in [(1200, "light"), (390, "dark")] {
                browser.pose(width, scheme);
                browser.photograph(&format!("{kind}-{number:02}-{width}"));
                findings.push((format!("{path} at {width}"), browser.value(faults)));
            }
            findings.push((path.clone(), browser.complaints()));
        }
    }
    findings.retain(|(_, found)| *found != json!([]));
    assert_eq!(findings, []);
}
