//! What must hold for any line. Property tests and the fuzzer both call it.

use std::path::{Component, Path, PathBuf};

use super::{Analysis, Grantable, Surroundings, Word, analyse};
use crate::domain::limits::SHELL_REASONS;

pub fn shell_line(input: &[u8]) {
    let line = String::from_utf8_lossy(input);
    let closed = [PathBuf::from("/srv/layby/token")];
    let at = Surroundings {
        directory: Path::new("/srv/layby/workspace"),
        user_home: Path::new("/home/ada"),
        layby_home: Path::new("/srv/layby"),
        closed: &closed,
    };
    let analysis = analyse(&line, &at);
    well_formed(&analysis);

    let escalates = |it: &Analysis| it.forbidden.iter().any(|it| it.rule == "privilege_escalation");
    assert!(escalates(&analyse(&format!("sudo id\n{line}"), &at)), "what follows hides nothing");

    let quoted = format!("'{}'", line.replace('\'', r"'\''"));
    let echoed = analyse(&format!("echo {quoted}"), &at);
    assert_eq!(echoed.programs.len(), 1, "quoted text is no command");
    assert_eq!(echoed.programs[0].words[1], Word::Known(line.to_string()));
    assert_eq!(echoed.forbidden, []);

    let wrapped = analyse(&format!("bash -c -- {quoted}"), &at);
    if wrapped.unknown.is_empty() && analysis.unknown.is_empty() {
        assert_eq!(wrapped.programs[1..], analysis.programs, "a wrapper changes nothing");
        assert_eq!((wrapped.writes, wrapped.forbidden), (analysis.writes, analysis.forbidden));
    }
}

fn well_formed(analysis: &Analysis) {
    assert!(analysis.unknown.len() <= SHELL_REASONS);
    let named = analysis.programs.iter().flat_map(|it| it.paths.iter().chain(&it.directories));
    for path in named.chain(&analysis.writes).chain(&analysis.reads) {
        assert!(path.is_absolute() && !path.components().any(|it| it == Component::ParentDir));
    }
    for program in &analysis.programs {
        assert!(program.words[0].known().is_some());
        assert!(program.bare || !(program.wrapper || program.read_only));
        if let Some(Grantable::Leading(words) | Grantable::Exact(words)) = program.grantable() {
            let words: Vec<Word> = words.into_iter().map(Word::Known).collect();
            assert!(program.words.starts_with(&words), "a grant covers its own command");
        }
    }
}
