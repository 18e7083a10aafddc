//! Every store format that has existed opens, and its runs finish.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations/fixtures")
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

fn finish_runs(home: &Home) {
    let service = home.serve();
    let requests = service.items("/v1/approvals?state=open");
    assert_eq!(
        requests.iter().map(|request| request["agent"].clone()).collect::<Vec<_>>(),
        [Value::Null, json!("code-analyst")]
    );
    requests.iter().for_each(|request| service.approve(&text(&request["id"])));
    let runs = until("every run to end", || {
        Some(service.items("/v1/runs"))
            .filter(|runs| runs.len() == 7 && runs.iter().all(|run| run["state"] == "ended"))
    });
    let outputs: Vec<_> = runs.iter().map(|run| text(&run["output"])).collect();
    assert_eq!(
        outputs,
        [
            "hello",
            "parked and resumed",
            "delegated",
            "parked and resumed",
            "interrupted",
            "hello",
            "noticed"
        ]
    );
    assert_eq!(home.read("workspace/ran").unwrap(), "x\nx\n");
    assert_eq!(runs[4]["uncertain_calls"], 1);
}

#[test]
fn every_format_has_a_fixture_that_opens_and_finishes() {
    let script = fs::read_to_string(fixtures().join("script.toml")).unwrap();
    let fresh = Home::empty();
    fresh.serve().terminate();
    let format = fresh.stored().remove(b"!format".as_slice()).unwrap();
    let newest: u32 = serde_json::from_slice(&format[RECORD_HEADER..]).unwrap();
    assert!(newest >= 1);
    for fixture in (1..=newest).map(|format| fixtures().join(format!("format-{format}"))) {
        let from_store = Home::scripted(&script, "");
        copy_files(&fixture.join("store"), &from_store.path("store"));
        finish_runs(&from_store);

        let from_backup = Home::scripted(&script, "");
        assert_eq!(
            from_backup.run(&["import", fixture.join("backup.jsonl").to_str().unwrap()]).code,
            0
        );
        finish_runs(&from_backup);
    }
}
