//! `layby usage` and its route, on lines that come from a backup so that they span days.

use sha2::{Digest, Sha256};

use crate::support::*;

fn line(day: &str, person: &str, agent: Option<&str>, model: &str, usage: Value) -> Value {
    let audience = if person == "bob" { "personal" } else { "team" };
    json!({"usage": {
        "day": day, "audience": audience, "person": person, "agent": agent, "model": model,
        "calls": 2, "unpriced_calls": if usage["cost"].is_null() { 2 } else { 0 }, "usage": usage,
    }})
}

fn restored(lines: &[Value]) -> Home {
    let auditor = "[people.audrey]\nroles = ['auditor']\ntoken = 'audrey-test-token'";
    let home = Home::scripted("[[turn]]\nsteps = []", auditor);
    let lines: Vec<_> = lines.iter().map(Value::to_string).collect();
    let sum = hex::encode(Sha256::digest(lines.concat()));
    let end = json!({"end": {"records": lines.len(), "damaged": 0}, "sha256": sum});
    home.write("backup", format!("{{\"layby_backup\":1}}\n{}\n{end}\n", lines.join("\n")));
    let imported = home.run(&["import", home.path("backup").to_str().unwrap()]);
    assert_has(&imported.out, &[&lines.len().to_string()]);
    home
}

fn three_days() -> Home {
    let priced =
        json!({"input_tokens": 12000, "cached_tokens": 9000, "output_tokens": 300, "cost": 0.25});
    let guessed = json!({"input_tokens": 500, "output_tokens": 40, "estimated": true});
    restored(&[
        line("2026-01-30", "alice", None, "big", priced.clone()),
        line("2026-01-31", "bob", None, "big", priced.clone()),
        line("2026-01-31", "alice", Some("worker"), "small", guessed),
        line("2026-02-01", "slack:U01", None, "big", priced),
    ])
}

#[test]
fn the_table_sums_by_what_is_asked_and_marks_estimates_and_missing_prices() {
    let home = three_days();
    let _service = home.serve();
    assert_eq!(
        home.run(&["usage"]).out,
        "\
DAY         PERSON     AGENT   MODEL  CALLS   INPUT  CACHED  OUTPUT      COST
2026-01-30  alice      -       big        2   12000    9000     300      0.25
2026-01-31  alice      worker  small      2    ~500       0     ~40  no price
2026-01-31  bob        -       big        2   12000    9000     300      0.25
2026-02-01  slack:U01  -       big        2   12000    9000     300      0.25
Total                                     8  ~36500   27000    ~940    ~0.75+
~ Partly our estimate, because a provider reported no usage.
+ Leaves out calls whose model had no price: 2 of 8.
"
    );
    assert_eq!(
        home.run(&["usage", "--by", "Model, audience", "--since", "2026-02-01"]).out,
        "\
MODEL  AUDIENCE  CALLS  INPUT  CACHED  OUTPUT  COST
big    team          2  12000    9000     300  0.25
Total                2  12000    9000     300  0.25
"
    );
    let day = ["--since", "2026-01-31T23:00:00Z", "--until", "2026-01-31"];
    let report = home.json(&[&["usage", "--by", "day"], &day[..]].concat());
    let usage = json!({"input_tokens": 12500, "cached_tokens": 9000, "output_tokens": 340, "cost": 0.25, "estimated": true});
    assert_eq!(report["total"], json!({"calls": 4, "unpriced_calls": 2, "usage": usage}));
    assert_eq!(
        report["items"],
        json!([{"day": "2026-01-31", "calls": 4, "unpriced_calls": 2, "usage": usage}])
    );
    assert_eq!(home.run(&["usage", "--until", "2026-01-29"]).out, "No model calls.\n");
}

#[test]
fn people_see_their_own_lines_and_bad_questions_are_refused() {
    let home = three_days();
    let service = home.serve();
    let people = |token: &str| {
        let rows = service.with_token(token).items("/v1/usage?by=person");
        rows.iter().map(|row| text(&row["person"])).collect::<Vec<_>>()
    };
    assert_eq!(people(ALICE_TOKEN), ["alice", "slack:U01"]);
    assert_eq!(people(BOB_TOKEN), ["bob"]);
    assert_eq!(people("audrey-test-token"), ["alice", "bob", "slack:U01"]);
    expect(401, service.with_token("nobody's").get("/v1/usage"));

    let next = text(&service.get("/v1/usage?by=agent&limit=1").1["next"]);
    let last = expect(200, service.get(&format!("/v1/usage?by=agent&limit=1&after={next}")));
    assert_eq!((&last["items"][0]["agent"], &last["next"]), (&json!("worker"), &Value::Null));
    for (query, words) in [
        ("by=week", "not one of: day, person"),
        ("by=day,day", "twice"),
        ("by=day&by=model", "duplicate"),
        ("sinse=1d", "unknown field `sinse`"),
        ("since=yesterday", "not a time"),
        ("since=2026-02-01&until=2026-01-01", "after `until`"),
        ("limit=0", "from 1 to 1000"),
        ("after=x", "`next`"),
        (&format!("after={next}"), "the same `by`"),
    ] {
        assert_has(
            &text(&expect(400, service.get(&format!("/v1/usage?{query}")))["detail"]),
            &[words],
        );
    }
    for wrong in [&["usage", "--by", "week"][..], &["usage", "--since", "1d", "--until", "9d"]] {
        assert_eq!(home.run(wrong).code, 2);
    }
}

#[test]
fn a_report_of_many_pages_is_whole_and_names_stay_text() {
    let one = |number| {
        let usage = json!({"input_tokens": number});
        line("2026-01-31", &format!("slack:{number}&=é"), None, "m\u{1b}[2J\nTotal", usage)
    };
    let home = restored(&(1..=2001).map(one).collect::<Vec<_>>());
    let _service = home.serve();
    assert_eq!(home.json(&["usage"])["total"]["usage"]["input_tokens"], 2001 * 1001);
    let table = home.run(&["usage"]).out;
    assert!(table.lines().count() == 2003 && !table.contains('\u{1b}'));
}
