use std::collections::HashMap;
use std::io::{BufRead, BufReader, Cursor, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use sha2::Digest;

use crate::support::*;

const SKILLS: &str = "/.well-known/agent-skills/index.json";

fn definition(name: &str, words: &str) -> String {
    format!("---\nname: {name}\ndescription: {words}\n---\nBody.\n")
}

/// Python's own static server.
fn static_server(home: &Home, folder: &str) -> (Process, String) {
    let mut command = Command::new("python3");
    command
        .args(["-u", "-m", "http.server", "--bind", "127.0.0.1", "0"])
        .current_dir(home.path(folder));
    let mut server = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, line.split(['(', ')']).nth(1).unwrap().to_owned())
}

fn described(home: &Home, kind: &str, name: &str) -> Value {
    let list = home.json(&[kind, "list"]);
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .map_or(Value::Null, |it| it["description"].clone())
}

#[test]
fn a_built_feed_is_served_by_a_static_server_installed_ranked_and_pruned() {
    let source = Home::empty();
    let build = |feed: &str| {
        source.run(&[
            "feeds",
            "build",
            source.path(feed).to_str().unwrap(),
            source.path(format!("site/{feed}")).to_str().unwrap(),
        ])
    };
    for feed in ["zeta", "skills"] {
        for name in ["shared", "worker"] {
            source.write(&format!("{feed}/agents/{name}.md"), definition(name, feed));
        }
        source.write(&format!("{feed}/skills/deploy/SKILL.md"), definition("deploy", feed));
        source.write(&format!("{feed}/skills/deploy/scripts/go.sh"), "echo go");
        source.write(&format!("{feed}/skills/plain/SKILL.md"), definition("plain", feed));
        assert_eq!(build(feed).code, 0);
    }
    let (server, url) = static_server(&source, "site");
    let feeds =
        ["zeta", "skills"].map(|name| format!("[[feeds]]\nname = '{name}'\nurl = '{url}{name}'\n"));
    let model = FakeModel::new([]);
    let home = Home::with(&model, &feeds.concat());
    let service = home.serve();
    until_true("the first sync", || home.log().contains("feed skills: installed agent worker"));
    service.completed(&service.start("hello").1);
    assert_has(
        &model.last("hello").system(),
        &["- shared: zeta", "- worker: Does one job.", "- deploy: zeta"],
    );
    assert_has(&home.log(), &["`worker` is shadowed by"]);
    assert_eq!(home.read("skills/.server-feeds/zeta/deploy/scripts/go.sh").unwrap(), "echo go");
    assert!(home.path("agents/.server-feeds/zeta/shared.md").exists());

    std::fs::remove_file(source.path("zeta/agents/shared.md")).unwrap();
    source.write("zeta/skills/deploy/SKILL.md", definition("deploy", "newer"));
    source.write("zeta/agents/bad.md", definition("Bad Name", "x"));
    assert_has(&build("zeta").err, &["nothing was written", "bad.md"]);
    std::fs::remove_file(source.path("zeta/agents/bad.md")).unwrap();
    build("zeta");
    assert_has(
        &home.run(&["feeds", "sync"]).out,
        &["zeta: 1 installed, 2 unchanged, 1 removed", "skills: 0 installed, 4 unchanged"],
    );
    service.completed(&service.start("again").1);
    assert_has(&model.last("again").system(), &["- shared: skills", "- deploy: newer"]);

    drop(server);
    assert_eq!(home.run(&["feeds", "sync"]).code, 1);
    assert_eq!(described(&home, "skills", "deploy"), "newer");
}

fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    for (name, bytes) in files {
        match *name {
            "link" => zip.add_symlink("link", "/etc", options).unwrap(),
            _ => zip.start_file(*name, options).map(|()| zip.write_all(bytes).unwrap()).unwrap(),
        }
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_bad_item_installs_nothing_and_keeps_all_that_was_there() {
    let files = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
    let served = files.clone();
    let url = serve(move |request, stream| match served.lock().unwrap().get(&request.path) {
        _ if request.headers["authorization"] != "Bearer feed-test-key" => {
            respond(stream, 401, "", "")
        }
        Some(bytes) => drop(
            stream
                .write_all(&[b"HTTP/1.1 200 X\r\nconnection: close\r\n\r\n", &bytes[..]].concat()),
        ),
        None => respond(stream, 404, "", ""),
    });
    let item = |name: &str, kind: &str, bytes: &[u8]| {
        let digest = format!("sha256:{}", hex::encode(sha2::Sha256::digest(bytes)));
        files.lock().unwrap().insert(format!("/{digest}"), bytes.to_vec());
        json!({"name": name, "type": kind, "url": format!("{url}/{digest}"), "digest": digest, "new": 1})
    };
    let home = Home::configured(&format!(
        "[[feeds]]\nname = 'org'\nurl = '{url}'\napi_key = 'feed-test-key'"
    ));
    let sync = |skills: Value| {
        files
            .lock()
            .unwrap()
            .insert(SKILLS.into(), json!({"skills": skills}).to_string().into_bytes());
        home.run(&["feeds", "sync"])
    };
    let first =
        ["one", "two"].map(|name| item(name, "skill-md", definition(name, "first").as_bytes()));
    assert_eq!(sync(json!(first)).code, 0);

    let own = definition("one", "second");
    let packed = |name, bytes: &[u8]| {
        item("one", "archive", &archive(&[("SKILL.md", own.as_bytes()), (name, bytes)]))
    };
    let with = |key: &str, value: Value| {
        let mut changed = item("one", "skill-md", own.as_bytes());
        changed[key] = value;
        changed
    };
    let mut resource = item("", "", b"x");
    resource["path"] = json!("../two/SKILL.md");
    for (bad, words) in [
        (with("digest", first[0]["digest"].clone()), "does not have the digest"),
        (with("name", json!("../one")), "single hyphens"),
        (with("type", json!("plugin")), "neither"),
        (with("resources", json!([resource])), "no plain path"),
        (item("one", "skill-md", definition("other", "x").as_bytes()), "has the name `other`"),
        (item("one", "skill-md", b"\xff\xfe-"), "not UTF-8"),
        (packed("../escaped", b"x"), "no plain path"),
        (packed("/escaped", b"x"), "no plain path"),
        (packed("link", b""), "holds a link"),
        (packed("zeros", &vec![0; 33 << 20]), "holds more than"),
    ] {
        assert_has(&sync(json!([bad])).out, &[words, "what it had is kept"]);
        assert_eq!(["one", "two"].map(|name| described(&home, "skills", name)), ["first"; 2]);
        assert_eq!(std::fs::read_dir(home.path("skills/.server-feeds/org")).unwrap().count(), 2);
    }
    assert_has(
        &sync(json!([packed("a/b", b"x")])).out,
        &["installed skill one", "removed skill two"],
    );
}
