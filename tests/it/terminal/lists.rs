//! Tables, short ids, `status`, progress and completions.

use unicode_width::UnicodeWidthStr;

use super::Terminal;
use crate::support::*;

fn short(id: &str) -> String {
    format!("{}..{}", &id[..8], &id[30..])
}

fn two_calls() -> FakeModel {
    FakeModel::new([("go", vec![batch([shell("touch a"), shell("touch b")])])])
}

#[test]
fn a_list_on_a_terminal_has_short_ids_which_commands_take() {
    let model = two_calls();
    let home = Home::with(&model, "");
    let service = home.serve();
    let (session, run) = service.start("go");
    let [first, second] = service.parked(&run).try_into().unwrap();
    let listed = Terminal::finished(&home, &["approvals", "list"]).screen();
    assert!(listed.contains(&short(&first)) && !listed.contains(&first), "{listed}");
    assert_has(&Terminal::finished(&home, &["approvals", "list", "--json"]).raw(), &[&first]);

    let ambiguous = home.run(&["approvals", "approve", &first[..8]]);
    assert_has(&ambiguous.err, &["is ambiguous", &first, &second]);
    let unknown = home.run(&["approvals", "approve", "ffffffff..0"]);
    assert_has(&unknown.err, &["no request has an id like `ffffffff..0`"]);
    assert_eq!((ambiguous.code, unknown.code, home.run(&["runs", "show", "01"]).code), (2, 1, 2));
    assert_eq!(service.items("/v1/approvals?state=open").len(), 2);

    assert_eq!(home.json(&["approvals", "approve", &short(&first)])["id"], first);
    assert_eq!(home.json(&["approvals", "deny", &second[28..].to_uppercase()])["id"], second);
    service.completed(&run);
    assert_eq!(home.json(&["runs", "show", &run[..13]])["id"], run);
    assert_eq!(home.json(&["runs", "list", "--session", &short(&session)])["items"][0]["id"], run);
    let same = |command: &[&str], id: &str| {
        let [whole, short] = [id, &short(id)].map(|id| home.json(&[command, &[id]].concat()));
        assert!(whole == short && whole.to_string().contains(id), "{short}");
    };
    same(&["audit", "explain"], &first);
    same(&["audit", "list", "--run"], &run);
    let grant = text(&home.json(&["grants", "add", "git push", "--audience", "team"])["id"]);
    assert_eq!(home.json(&["grants", "revoke", &short(&grant)])["revoked"], grant);
}

#[test]
fn tables_align_wide_characters_and_count_times_from_now() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let _service = home.serve();
    let create = |name| home.json(&["reminders", "create", "in 150m", "look", "--name", name]);
    let id = text(&create("日本語の名前")["id"]);
    create("plain");
    let listed = Terminal::finished(&home, &["reminders", "list"]).screen();
    let column = |line: &str| Some(line.split_once("in 2h")?.0.width());
    let heading = listed.find("NEXT").unwrap();
    assert_eq!(listed.lines().filter_map(column).collect::<Vec<_>>(), [heading; 2], "{listed}");
    assert!(!home.run(&["reminders", "list"]).out.contains("in 2h"));

    let firing = text(&home.json(&["reminders", "run", &short(&id), "--wait"])["id"]);
    let history = Terminal::finished(&home, &["reminders", "history", &short(&id)]).screen();
    assert_has(&history, &[&short(&firing), "s ago"]);
    assert_eq!(home.json(&["reminders", "firing", &short(&firing)])["id"], firing);
}

#[test]
fn status_shows_what_runs_and_what_waits() {
    let gate = Gate::default();
    let model =
        FakeModel::new([("ask", vec![shell("touch a")]), ("think", vec![gate.then(say("x"))])]);
    let home = Home::with(&model, "");
    let stopped = home.run(&["status"]);
    assert!(stopped.code == 1 && stopped.err.contains("no service is running"));
    let service = home.serve();
    assert_has(
        &home.run(&["status"]).out,
        &[&service.url, "m1", "Nothing runs and nothing waits."],
    );

    let request = service.parked(&service.start("ask").1).remove(0);
    let (_, running) = service.start("think");
    model.await_requests("think", 1);
    home.json(&["reminders", "create", "in 3h", "water the plants"]);
    home.json(&["pause"]);
    let shown = home.run(&["status"]).out;
    assert_has(&shown, &["Paused by admin", "Waiting for a person: 1", &request, "touch a"]);
    assert_has(&shown, &["Running: 1", &running, "water the plants"]);
    assert!(!shown.contains('\x1b'));
    let status = home.json(&["status"]);
    assert_eq!(
        (&status["requests"]["count"], &status["running"]["items"][0]["id"]),
        (&json!(1), &json!(running))
    );
    gate.open();
}

#[test]
fn long_jobs_show_progress_on_a_terminal_only_and_leave_none_behind() {
    let model = two_calls();
    let (home, other) = (Home::with(&model, ""), Home::empty());
    let service = home.serve();
    service.parked(&service.start("go").1);
    let [backup, policy] =
        ["backup", "policies/team.toml"].map(|it| home.path(it).display().to_string());
    for (home, command, progress, result) in [
        (&home, &["export", &backup][..], "Exporting", "Exported"),
        (&other, &["import", &backup], "Importing [", "Imported"),
        (&home, &["audit", "verify"], "Verifying [", "records"),
        (&home, &["policy", "replay", &policy], "Replaying [", "Of 2 team calls"),
    ] {
        let terminal = Terminal::finished(home, command);
        assert_has(&terminal.raw(), &[progress]);
        let screen = terminal.screen();
        assert!(screen.contains(result) && !screen.contains(progress), "{screen}");
    }
    assert_eq!(home.run(&["audit", "verify"]).err + &home.run(&["export", &backup]).err, "");
}

#[test]
fn bash_completes_commands_from_the_script() {
    let home = Home::empty();
    let script = home.run(&["completions", "bash"]).out
        + "COMP_WORDS=(layby appr); COMP_CWORD=1; _layby layby appr layby; echo $COMPREPLY";
    home.write("complete.bash", script);
    let completed = std::process::Command::new("bash").arg(home.path("complete.bash")).output();
    assert_eq!(completed.unwrap().stdout, b"approvals\n");
    assert_has(&home.run(&["completions", "zsh"]).out, &["#compdef layby"]);
    let unknown = home.run(&["completions", "dos"]);
    assert!(unknown.code == 2 && unknown.err.contains("fish"));
}
