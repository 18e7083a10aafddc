//! House rules, checked on the source.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the bottom up. A module may import only from those in earlier rows.
const LAYERS: &[&[&str]] = &[
    &["domain"],
    &["policy"],
    &["machine"],
    &["net"],
    &["chat", "provider"],
    &["config"],
    &["store", "model", "tools", "hooks", "catalog"],
    &["runtime"],
    &["http"],
    &["cli"],
];
const PURE_LAYERS: usize = 3;
/// The crates that the pure layers may name, and the parts of them that they may not.
const PURE_CRATES: &str = "std|serde|serde_json|schemars|sha2|hmac|hex|humantime|thiserror|uuid|chrono|chrono_tz|croner|globset|similar|strsim|url";
const IMPURE: &str = r"\basync\b|\.await|\b(fs|io|net|process|thread|env|os)::|::(now|now_v7|new_v4)\b|\b(Instant|SystemTime|Mutex|RwLock|Atomic\w+|RandomState|HashMap|HashSet)\b|\bstatic\s+[A-Zm]|\b(e?print(ln)?|dbg)!|\.(exists|canonicalize|metadata|read_dir|is_dir|is_file)\(";
const LONGEST_FILE: usize = 500;

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => path
            .extension()
            .filter(|ending| *ending == "rs")
            .map(|_| path.to_owned())
            .into_iter()
            .collect(),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn dependencies() -> Vec<String> {
    let manifest = fs::read_to_string(root().join("Cargo.toml")).unwrap();
    let section = manifest.split("[dependencies]").nth(1).unwrap().split("\n[").next().unwrap();
    section.lines().filter_map(|line| Some(line.split_once(" = ")?.0.replace('-', "_"))).collect()
}

fn offences(module: &str, source: &str) -> Vec<String> {
    let layer = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    let Some(own) = layer(module) else {
        return vec![format!("`{module}` has no layer")];
    };
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let found = |pattern: &str| {
        Regex::new(pattern)
            .unwrap()
            .find_iter(&code)
            .map(|it| it.as_str().to_owned())
            .collect::<Vec<_>>()
    };

    // A group or a chain of `super` could hide where an import leads.
    let mut offences = found(r"crate::\{|super::super::super");
    let points_down = |path: &str| path == module || layer(path).is_some_and(|other| other < own);
    offences.extend(
        found(r"crate::\w+").into_iter().filter(|path| !points_down(&path["crate::".len()..])),
    );
    if own < PURE_LAYERS {
        let other_crates: Vec<_> = dependencies()
            .into_iter()
            .filter(|name| !PURE_CRATES.split('|').any(|pure| pure == name))
            .collect();
        offences.extend(found(&format!(r"{IMPURE}|\b({})::", other_crates.join("|"))));
    }
    offences
}

#[test]
fn imports_point_down_and_the_bottom_three_layers_are_pure() {
    let source = root().join("src");
    for file in rust_files(&source) {
        let module = Path::new(file.strip_prefix(&source).unwrap().iter().next().unwrap())
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap();
        if !["lib", "main"].contains(&module) {
            assert_eq!(
                offences(module, &fs::read_to_string(&file).unwrap()),
                [""; 0],
                "in {}",
                file.display()
            );
        }
    }
}

#[test]
fn the_rules_catch_what_they_forbid() {
    for (module, source) in [
        ("store", "use crate::runtime::Hub;"),
        ("store", "use crate::model::Models;"),
        ("policy", "use crate::{machine::Env};"),
        ("machine", "let now = Utc::now();"),
        ("machine", "use tokio::sync::watch;"),
        ("policy", "std::fs::read(path)"),
        ("domain", "async fn load() {}"),
        ("domain", "pub static COUNT: u8 = 0;"),
        ("newcomer", ""),
    ] {
        assert_ne!(offences(module, source), [""; 0], "{source}");
    }
}

#[test]
fn no_file_is_too_long_to_have_one_job() {
    for file in
        ["src", "tests", "benches"].iter().flat_map(|folder| rust_files(&root().join(folder)))
    {
        assert!(
            fs::read_to_string(&file).unwrap().lines().count() <= LONGEST_FILE,
            "split {}",
            file.display()
        );
    }
}

#[test]
fn the_docs_state_every_limit_with_its_value() {
    let read = |path| fs::read_to_string(root().join(path)).unwrap();
    let (source, docs) = (read("src/domain/limits.rs"), read("docs/limits.md"));
    let constant = Regex::new(r"pub const (\w+): \w+ = (.+);").unwrap();
    for found in constant.captures_iter(&source) {
        let value =
            found[2].replace("Duration::from_secs(", "").replace(')', " s").replace('_', ",");
        let value = if value == "MIB" {
            "1 MiB".to_owned()
        } else {
            value.replace("* KIB", "KiB").replace("* MIB", "MiB")
        };
        assert!(
            docs.contains(&format!("| `{}` | {value} |", &found[1])),
            "docs/limits.md lacks {} = {value}",
            &found[1]
        );
    }
    assert_eq!(docs.matches("\n| `").count(), source.matches("pub const").count());
}
