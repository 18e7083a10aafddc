use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Terminal;
use crate::support::*;

fn api_base(chat: &FakeChat) -> String {
    chat.config().split("api_base = '").nth(1).unwrap().split('\'').next().unwrap().to_owned()
}

#[test]
fn init_tries_a_model_and_a_platform_and_shows_no_secret() {
    let model = FakeModel::new([]);
    let telegram = FakeChat::start(Telegram { has_webhook: false });
    let (home, url) = (Home::empty(), api_base(&telegram));
    let mut terminal = Terminal::open(&home, &["init"]);
    for (question, answer) in [
        ("[anthropic]:", "3"),
        ("/v1:", &model.url()),
        ("name:", "m1"),
        ("none (hidden):", FakeModel::KEY),
        ("[none]:", "Telegram"),
        ("telegram.org]:", &url),
        ("token (hidden):", TELEGRAM_TOKEN),
        ("-1001234567890:", "-1001"),
    ] {
        terminal.ends_with(question);
        terminal.press(&format!("{answer}\r"));
    }
    assert_eq!(terminal.exit(), 0, "{}", terminal.screen());
    assert_has(&terminal.screen(), &["ok    model      server/m1 answers", "ok    telegram"]);
    assert_eq!(model.bodies().len(), 1);
    let told = terminal.raw() + &home.read("layby.toml").unwrap();
    assert!(!told.contains(FakeModel::KEY) && !told.contains(TELEGRAM_TOKEN), "{told}");
    let secret = fs::metadata(home.path("secrets/chat.telegram.bot_token")).unwrap();
    assert_eq!(secret.permissions().mode() & 0o777, 0o600);
    assert_eq!(home.run(&["chat", "-p", "hello"]).out, "done\n");
}

#[test]
fn init_keeps_what_a_config_holds_and_asks_again_after_a_failed_check() {
    let model = FakeModel::new([]);
    let home = Home::empty();
    let before = format!(
        "# Mine.\n{}\n[Models]\nmain = 'server/m1' # why\n\n[people.eve]\nroles = [ 'oncall' ]\n",
        model.provider("server", "kind = 'openai'")
    );
    home.write("layby.toml", &before);
    let kept = home.run_with_input(&["init"], "\n\n");
    assert_has(&kept.out, &["server/m1 answers", "is unchanged"]);
    assert_eq!((kept.code, home.read("layby.toml").unwrap()), (0, before.clone()));

    let answers = |key: &str| format!("server\n{}\nm2\n{key}\n", model.url());
    let input = format!("9\n{}again\n{}none\n", answers("wrong-key"), answers(FakeModel::KEY));
    let changed = home.run_with_input(&["init"], &input);
    assert_has(&changed.out, &["fail  model", "bad key", "server-2/m2 answers"]);
    assert_eq!((changed.code, model.take_refusals()), (0, vec!["bad key".to_owned()]));
    let after = home.read("layby.toml").unwrap();
    let lost: Vec<_> = before.lines().filter(|line| !after.contains(line)).collect();
    assert_eq!(lost, ["main = 'server/m1' # why"]);
    assert_has(&after, &["main = \"server-2/m2\" # why"]);
}

#[test]
fn init_writes_nothing_that_failed_or_was_broken_off() {
    let telegram = FakeChat::start(Telegram { has_webhook: false });
    let (home, url) = (Home::empty(), api_base(&telegram));
    let ended = home.run_with_input(&["init"], "server\n");
    assert!(ended.code == 1 && ended.err.contains("nothing was written"), "{}", ended.err);
    let mut terminal = Terminal::open(&home, &["init"]);
    terminal.press(&format!("server\r{url}\rm1\r"));
    terminal.ends_with("(hidden):");
    terminal.press("half\x03");
    assert_eq!((terminal.exit(), home.path("").read_dir().unwrap().count()), (1, 0));

    let input = format!("none\ntelegram\n{url}\n500:stale-token\n-1001\nskip\n");
    let refused = home.run_with_input(&["init"], &input);
    assert_has(&refused.out, &["the scripted tour plays", "fail  telegram", "A check failed"]);
    assert!(refused.code == 1 && !refused.out.contains("stale-token"));
    assert!(!home.read("layby.toml").unwrap().contains("[chat.telegram]"));

    home.write("layby.toml", "[server");
    assert_eq!(home.run_with_input(&["init"], "\n\n").code, 2);
    assert_eq!(home.read("layby.toml").unwrap(), "[server");
}
