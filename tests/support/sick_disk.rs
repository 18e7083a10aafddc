use super::*;

/// What a service owes its clients while its store cannot be written, and afterwards. Its model
/// must ask for a command that adds the call's id to the file `ran`.
pub fn ride_out_sick_disk(home: &Home, service: &Api, sicken: impl Fn(), heal: impl Fn()) {
    let (session, first) = service.start("before");
    let request = service.parked(&first).remove(0);
    let mut runs = vec![first];
    sicken();

    let refusal = until("a refusal", || {
        match service
            .post(&format!("/v1/sessions/{session}/messages"), json!({"text": "x".repeat(100_000)}))
        {
            (202, accepted) => {
                runs.push(text(&accepted["run"]));
                None
            }
            refused => Some(expect(503, refused)),
        }
    });
    assert_has(&text(&refusal["detail"]), &["the store is unavailable"]);
    // What room is left may let it open now and then, but never for long.
    until_true("a red health check", || {
        let _ = service.post(
            &format!("/v1/sessions/{session}/messages"),
            json!({"text": "x".repeat(100_000)}),
        );
        service.get("/healthz").0 == 503
    });

    heal();
    until_true("a green health check", || service.get("/healthz").0 == 200);
    assert_eq!(service.parked(&runs[0]), [request]);
    for run in &runs {
        service.approve(&service.parked(run)[0]);
        service.completed(run);
    }
    assert_eq!(home.read("workspace/ran").unwrap().lines().count(), runs.len());
}
