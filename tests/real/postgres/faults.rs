//! Nodes that die, stall, leave, or lose their database.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use super::wire::{Cut, Wire};
use super::{Cluster, assert_audit_intact};
use crate::support::*;

const SHORT_LEASE: &str = "lease = '3s'";

fn await_health(node: &Api) {
    until_true("the node to be healthy", || node.get("/healthz").0 == 200);
}

/// `SWEEP_ROUNDS` says how often each fault strikes.
#[test]
fn under_load_no_fault_of_a_node_or_the_database_loses_or_doubles_anything() {
    let rounds = std::env::var("SWEEP_ROUNDS").map_or(2, |it| it.parse().unwrap());
    let (slack, database) = (FakeSlack::start(), Postgres::start());
    let (wire, config) = (Wire::to(&database), format!("{LOAD_CONFIG}{}", slack.config()));
    let mut cluster = Cluster::at(&wire.url, database, LOAD_SCRIPT, &config, SHORT_LEASE);
    let mut nodes = Vec::from(cluster.serve());
    let Cluster { homes, shared, database } = &mut cluster;
    let apis = |nodes: &[Service]| Vec::from_iter(nodes.iter().map(|node| node.api.clone()));
    let (load, mut rng) = (Load::on(apis(&nodes)), Rng::with_seed(rounds));
    load.during(&homes[0], &slack, &mut rng, |rng| {
        for fault in (0..rounds).flat_map(|_| 0..9) {
            // The pause shapes the load. Nothing is expected to have happened by its end.
            std::thread::sleep(Duration::from_millis(rng.u64(100..600)));
            until_true("a running tool", || shared.tool_processes() > 0);
            let one = rng.usize(..3);
            match fault {
                0..=2 => {
                    let node = nodes.remove(one);
                    if fault == 0 {
                        node.terminate()
                    } else {
                        node.kill_9()
                    }
                    nodes.insert(one, homes[one].serve());
                }
                3 => {
                    load.nodes.write().unwrap().remove(one);
                    nodes[one].process.signal(Signal::STOP);
                    let own = format!(
                        "select count(*) from layby.nodes where name like '% {}'",
                        nodes[one].process.0.id()
                    );
                    until_true("its lease to end", || database.query(&own) == "0");
                    nodes[one].process.signal(Signal::CONT);
                }
                4 => database.restart(Postgres::SHUT_DOWN),
                5 => database.restart(Postgres::CRASH),
                _ => (0..3)
                    .for_each(|_| wire.cut([Cut::Before, Cut::After, Cut::Delayed][fault - 6])),
            }
            *load.nodes.write().unwrap() = apis(&nodes);
        }
    });
    until_true("three nodes", || {
        database.query("select count(*) from layby.nodes where alive_until > now()") == "3"
    });
    nodes.iter().for_each(|node| await_health(node));
    let [runs, effects, uncertain, children] = load.check(&nodes[0], &homes[0], &slack, &mut rng);
    assert_audit_intact(&homes[1], "chains");
    let logs = homes.each_ref().map(Home::log).concat();
    assert_has(
        &logs,
        &["is_stored=true", "is_stored=false", "has lost its lease", "is taken over"],
    );
    println!(
        "{} faults: {runs} runs, {children} children, {effects} effects, {uncertain} calls uncertain; nothing lost, doubled or stuck",
        9 * rounds
    );
}

/// Its tool has started on the first node, and waits.
fn lingering(cluster: &Cluster, node: &Api) -> String {
    let (_, run) = node.start("linger");
    let request = node.parked(&run).remove(0);
    until_true("no lease", || {
        cluster
            .database
            .query("select count(*) from layby.leases join layby.sessions on id = subject")
            == "0"
    });
    node.approve(&request);
    cluster.shared.await_file("workspace/effects");
    run
}

#[test]
fn a_node_that_is_stopped_past_its_lease_adds_nothing_to_what_another_has_reported() {
    let cluster = Cluster::new("", SHORT_LEASE);
    let [first, second, _third] = cluster.serve();
    let run = lingering(&cluster, &first);
    first.process.signal(Signal::STOP);
    let ended = second.completed(&run);
    assert_eq!(ended["uncertain_calls"], 1);
    let audit = second.items("/v1/audit");
    cluster.shared.write("workspace/go", "");
    first.process.signal(Signal::CONT);
    until_true("its return", || cluster.homes[0].log().contains("the store is open again"));
    assert_eq!((first.run(&run), first.items("/v1/audit")), (ended, audit));
    assert_eq!(cluster.effects(), "x\n");
}

#[test]
fn a_node_that_is_told_to_stop_finishes_its_tool_and_hands_the_run_over() {
    let cluster = Cluster::new("", "lease = '10m'");
    let [mut first, second, _third] = cluster.serve();
    let run = lingering(&cluster, &first);
    first.process.signal(Signal::TERM);
    until_true("it to turn the balancer away", || first.get("/healthz").0 == 503);
    cluster.shared.write("workspace/go", "");
    assert!(first.process.exit().success());
    let ended = second.completed(&run);
    assert_eq!((&ended["output"], &ended["uncertain_calls"]), (&json!("lingered"), &json!(0)));
    assert_eq!(cluster.effects(), "x\n");
}

#[test]
fn a_cancel_reaches_the_node_that_has_the_run_even_without_notifications() {
    let cluster = Cluster::new("", "");
    let [first, second, _third] = cluster.serve();
    let run = lingering(&cluster, &first);
    // As a pooler in transaction mode would, this swallows every notification.
    cluster.database.query(
        "create or replace function pg_catalog.pg_notify(text, text) returns void language sql as ''",
    );
    second.cancel(&run);
    assert_eq!(second.failed(&run, "cancelled")["uncertain_calls"], 1);
    until_true("the tool to be killed", || cluster.shared.tool_processes() == 0);
}
