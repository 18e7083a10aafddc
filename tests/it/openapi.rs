use std::collections::BTreeSet;

use regex::Regex;
use reqwest::Method;

use crate::support::*;

fn described() -> (Service, Value, Home) {
    let script = "[[turn]]\nsteps = [{ call = 'shell', arguments = { command = 'touch a' } }]";
    let home = Home::scripted(script, "");
    let service = home.serve();
    let without_token = service.http.get(format!("{}/openapi.json", service.url));
    let document = expect(200, status_and_body(without_token));
    (service, document, home)
}

fn keys(object: &Value) -> BTreeSet<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn every_described_route_is_served_with_its_methods_and_its_need_of_a_token() {
    let (service, document, _home) = described();
    let (placeholder, mut names) = (Regex::new(r"\{\w+\}").unwrap(), BTreeSet::new());
    assert!(
        keys(&document["paths"]).is_superset(&["/metrics", "/v1/logins", "/v1/runs/{id}"].into())
    );
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path = placeholder.replace_all(template, "x");
        let refused = service.request(Method::DELETE, &path).send().unwrap();
        let methods = Vec::from_iter(keys(operations)).join(", ").to_uppercase();
        assert_eq!(
            (refused.status().as_u16(), refused.headers()["allow"].to_str().unwrap()),
            (405, methods.as_str())
        );

        for (method, operation) in operations.as_object().unwrap() {
            let method = method.to_uppercase().parse().unwrap();
            let (status, _) = status_and_body(service.with_token("unknown").request(method, &path));
            assert_eq!(status == 401, operation["security"] != json!([]), "{template}");
            assert!(operation["responses"][status.to_string()].is_object(), "{template} {status}");
            assert!(names.insert(text(&operation["operationId"])), "{template}");
        }
    }
}

#[test]
fn every_reference_leads_to_a_schema() {
    let (_service, document, _home) = described();
    let (whole, reference) =
        (document.to_string(), Regex::new(r##""\$ref":"#?([^"]*)""##).unwrap());
    let targets: BTreeSet<_> = reference.captures_iter(&whole).map(|it| it[1].to_owned()).collect();
    assert!(targets.contains("/components/schemas/Problem"));
    targets.iter().for_each(|target| assert!(document.pointer(target).is_some(), "{target}"));
}

#[test]
fn replies_have_the_fields_that_are_described() {
    let (service, document, _home) = described();
    let (_, run) = service.start("go");
    let request = service.parked(&run).remove(0);
    for (template, id) in [
        ("/v1/runs/{id}", run.as_str()),
        ("/v1/approvals/{id}", &request),
        ("/v1/status", ""),
        ("/v1/agents", ""),
        ("/v1/memory/{id}", "none"),
    ] {
        let (status, reply) = service.get(&template.replace("{id}", id));
        let content =
            &document["paths"][template]["get"]["responses"][status.to_string()]["content"];
        let reference =
            text(&content.as_object().unwrap().values().next().unwrap()["schema"]["$ref"]);
        let required = document.pointer(&reference[1..]).unwrap()["required"].as_array().unwrap();
        assert_eq!(
            keys(&reply),
            required.iter().map(|it| it.as_str().unwrap()).collect(),
            "{template}"
        );
    }
}

#[test]
fn parameters_and_bodies_are_described_as_they_are_read() {
    let (service, document, _home) = described();
    let parameters = |path: &str| document["paths"][path]["get"]["parameters"].as_array().unwrap();
    let names = |path| parameters(path).iter().map(|it| text(&it["name"])).collect::<Vec<_>>();
    assert_eq!(
        names("/v1/sessions/{id}/events"),
        ["id", "drafts", "after", "limit", "Last-Event-ID"]
    );
    let state = parameters("/v1/runs").iter().find(|it| it["name"] == "state").unwrap();
    assert_eq!(
        state["schema"],
        json!({"type": "string", "enum": ["queued", "running", "parked", "waiting", "ended"]})
    );

    // A refusal lists what the service reads.
    let listed = |problem: Value, lead: &str| -> BTreeSet<_> {
        let detail = text(&problem["detail"]);
        let list = detail.split_once(lead).unwrap().1.split(" at line").next().unwrap();
        list.split(", ").map(|name| name.trim_matches('`').to_owned()).collect()
    };
    let taken = listed(expect(400, service.get("/v1/audit?unknown=1")), "there are: ");
    assert_eq!(taken, names("/v1/audit").into_iter().collect());
    for path in ["/v1/reminders", "/v1/grants", "/v1/sessions"] {
        let taken = listed(expect(400, service.post(path, json!({"unknown": 1}))), "one of ");
        let body = &document["paths"][path]["post"]["requestBody"]["content"]["application/json"];
        assert_eq!(keys(&body["schema"]["properties"]), taken.iter().map(String::as_str).collect());
    }
    expect(200, service.get("/v1/runs?state="));
    expect(400, service.get("/v1/runs?state=parked="));
    let as_list = expect(400, service.post("/v1/sessions", json!(["team", null, null])));
    assert_has(&text(&as_list["detail"]), &["expected an object"]);
}
