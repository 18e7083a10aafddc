use crate::support::*;

/// The fake model counts 12 tokens for each reply.
fn busy() -> Vec<Step> {
    (0..20).map(|n| shell(&format!("echo step {n}"))).collect()
}

#[test]
fn at_its_budget_a_run_parks_and_each_yes_allows_as_much_again() {
    let model = FakeModel::new([("go", busy())]);
    let home = Home::with(&model, "[budgets]\nrun = { tokens = 30 }");
    let service = home.serve();
    let (_, run) = service.with_token(ALICE_TOKEN).start("go");
    let request = service.parked(&run).remove(0);
    assert_has(
        &home.run(&["approvals", "show", &request]).out,
        &["used 36 tokens, against a budget of 30", "budgets.run"],
    );

    let service = service.crash(&home);
    assert_eq!(
        (service.with_token(BOB_TOKEN).answer(&request, "once").0, model.seen("go").len()),
        (403, 3)
    );
    let alice = service.with_token(ALICE_TOKEN);
    assert_ne!(alice.answer(&request, "always").0, 200);
    alice.approve(&request);
    let request = service.parked(&run).remove(0);
    assert_eq!(expect(200, alice.answer(&request, "deny"))["kind"], "budget");
    let run = service.partial(&run, "budget_exhausted");
    assert_eq!((model.seen("go").len(), &run["usage"]["input_tokens"]), (6, &json!(60)));
    assert_has(&text(&run["output"]), &["step 5"]);
}

#[test]
fn with_nobody_there_it_ends_at_its_budget() {
    let model = FakeModel::new([("go", busy())]);
    let home = Home::with(&model, "[budgets.personal]\nsession = { tokens = 24 }");
    let printed = home.run(&["chat", "-p", "go"]);
    assert_eq!((printed.code, model.seen("go").len()), (3, 2));
    assert_has(
        &(printed.out + &printed.err),
        &["budget_exhausted", "this session has used 24 tokens", "step 1"],
    );
    assert_eq!(home.json(&["usage"])["total"]["calls"], 2, "it needs no service");
}

#[test]
fn usage_rolls_up_the_tree_and_children_share_its_budget() {
    let gate = Gate::default();
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("delegate", vec![spawn("dig")]),
        ("dig", [gate.then(shell("echo first"))].into_iter().chain(busy()).collect()),
    ]);
    let home = Home::with(&model, "[budgets]\nrun = { tokens = 48 }");
    let service = home.serve();
    let (session, turn) = service.start("delegate");
    service.completed(&turn);
    gate.open();
    let child = service.children(&session, 1).remove(0);
    service.parked(&child);
    let input = |run: &str, field: &str| service.run(run)[field]["input_tokens"].as_u64().unwrap();
    assert_eq!(
        [input(&turn, "usage"), input(&turn, "own_usage"), input(&child, "usage")],
        [40, 20, 20]
    );
}

#[test]
fn strangers_do_not_lift_their_own_budget_and_a_days_is_shared_by_all_sessions() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "[budgets.public]\nday = { tokens = 12 }");
    let service = home.serve();
    let alice = service.with_token(ALICE_TOKEN);
    let ask = |audience| alice.say(&alice.session(audience), "hello");
    service.completed(&ask("public"));
    service.completed(&ask("team"));
    let run = ask("public");
    let request = service.parked(&run).remove(0);
    assert_eq!(alice.answer(&request, "once").0, 403);
    service.approve(&request);
    service.completed(&run);
}

#[test]
fn a_budget_that_could_not_hold_is_a_config_error() {
    let model = FakeModel::new([]);
    for (config, problem) in [
        ("[budgets]\nday = { cost = 5 }", "price"),
        ("[budgets.team]\nrun = { tokens = 0 }", "budgets.team.run"),
        ("[budgets]\nrun = { cost = -1 }", "not an amount"),
        ("[budgets]\nrun = { tokens = 9, approvers = ['carol'] }", "`carol`"),
        ("[runs]\nmax_turns = 0", "max_turns"),
    ] {
        let printed = Home::with(&model, config).run(&["serve", "--listen", "127.0.0.1:0"]);
        assert_eq!(printed.code, 2, "{config}");
        assert_has(&printed.err, &[problem]);
    }
}

#[test]
fn a_cancelled_call_is_charged_and_a_priced_one_reaches_the_report() {
    let gate = Gate::default();
    let model = FakeModel::new([("slow", vec![gate.then(say("late"))])]);
    let price = "[providers.fake.models.m1]\nprice = { input = 1000, output = 5000 }";
    let home = Home::with(&model, &format!("{price}\n[budgets]\nsession = {{ cost = 0.5 }}"));
    let service = home.serve();
    let (session, run) = service.start("quick");
    assert_eq!(service.completed(&run)["usage"]["cost"], 0.02);
    assert_eq!(home.json(&["usage"])["total"]["usage"]["cost"], 0.02);

    let run = service.say(&session, "slow");
    model.await_requests("slow", 1);
    service.cancel(&run);
    until("the charge", || (service.run(&run)["usage"]["estimated"] == true).then_some(()));
    let request = service.parked(&service.say(&session, "again")).remove(0);
    assert_has(&home.run(&["approvals", "show", &request]).out, &["against a budget of 0.50"]);
    gate.open();
}
