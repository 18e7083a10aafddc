use serde_json::{Value, json};

use super::*;
use crate::config::{Config, Home, Verify};
use crate::domain::{Time, limits};

fn config(verify: &str, secret: &str, more: &str) -> Config {
    let folder = tempfile::tempdir().unwrap();
    let table =
        format!("[hooks.x]\nverify = '{verify}'\nsecret = '{secret}'\nprompt = 'p'\n{more}");
    std::fs::write(folder.path().join("layby.toml"), table).unwrap();
    Config::preview(&Home::at(Some(folder.path().into())).unwrap()).unwrap()
}

#[test]
fn verdicts_are_those_of_the_senders_own_libraries() {
    let file: Value =
        serde_json::from_str(include_str!("../../tests/data/webhook-signatures.json")).unwrap();
    for vector in file["vectors"].as_array().unwrap() {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let config = config(&text(&vector["scheme"]), &text(&vector["secret"]), "");
        let headers = vector["headers"].as_object().unwrap().iter();
        let request = Request {
            headers: headers.map(|(name, value)| (name.to_lowercase(), text(value))).collect(),
            body: text(&vector["body"]).into(),
        };
        let now = Time::from_timestamp(vector["now"].as_i64().unwrap(), 0).unwrap();
        let verdict = verify(&config.jobs.routes["x"], &request, now);
        assert_eq!(vector["valid"], verdict.is_ok(), "{vector}");
    }
}

#[test]
fn a_sample_is_signed_as_its_route_verifies() {
    for kind in Verify::ALL {
        let more =
            if matches!(kind, Verify::Hmac | Verify::Header) { "header = 'X-P'" } else { "" };
        let [own, other] =
            ["c2VjcmV0IG9uZQ", "c2VjcmV0IHR3bw"].map(|it| config(kind.as_str(), it, more));
        let signed = sign(&own.jobs.routes["x"], "1", None, b"{}".into(), Time::UNIX_EPOCH);
        let passes =
            |config: Config| verify(&config.jobs.routes["x"], &signed, Time::UNIX_EPOCH).is_ok();
        assert_eq!([own, other].map(passes), [true, false], "{kind}");
    }
}

#[test]
fn a_body_is_read_as_its_sender_meant_it() {
    const FORM: &str = "Application/X-WWW-Form-Urlencoded; charset=utf-8";
    let config = config("bearer", "secret", "");
    let deep = "[".repeat(100_000);
    for (kind, body, expected) in [
        ("application/json", "\u{feff}{\"a\": 1}\r\n", Some(json!({"a": 1}))),
        (FORM, "{\"a\": \"b+c\"}", Some(json!({"a": "b+c"}))),
        (FORM, "payload=%7B%22a%22%3A1%7D", Some(json!({"a": 1}))),
        (FORM, "a=1&b=x+y&a=2&a=3", Some(json!({"a": ["1", "2", "3"], "b": "x y"}))),
        ("", "", Some(json!({}))),
        ("text/plain", "hello", None),
        ("application/json", &deep, None),
    ] {
        let request =
            Request { headers: [("content-type".into(), kind.into())].into(), body: body.into() };
        let read = Arrival::read(&config.jobs.routes["x"], &request);
        assert_eq!(read.ok().map(|it| it.payload), expected, "{kind}");
    }
}

#[test]
fn a_path_picks_items_and_names_with_dots() {
    let payload = json!({"alerts": [{"labels": {"app.kubernetes.io/name": "db"}}, {"n": 2}]});
    for (path, expected) in [
        ("alerts.labels.app.kubernetes.io/name", Some("db")),
        ("alerts.1.n", Some("2")),
        ("alerts.0.n", None),
        ("alerts", None),
    ] {
        let config = config("bearer", "secret", &format!("group_by = '{path}'"));
        assert_eq!(
            group(&config.jobs.routes["x"], &payload),
            expected.map(|it| vec![it.into()]),
            "{path}"
        );
    }
}

#[test]
fn an_approver_sees_the_telling_fields_of_a_long_payload() {
    let payload = json!({"a": "x".repeat(limits::JOB_ABOUT), "issue": {"title": "Down", "user": {"login": "o"}}});
    assert_eq!(gist(&payload, &payload.to_string()), "issue.title: Down; issue.user.login: o");
}
