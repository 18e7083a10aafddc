//! The files that redirections open.

use std::path::PathBuf;

use super::Walk;
use crate::policy::shell::argument::Argument;
use crate::policy::shell::programs::is_disk;
use crate::policy::shell::syntax::{self, Part, Redirection, Text, in_name, is_number};

/// Bash opens sockets for the first two. The others lead to files that are already open.
const INDIRECT: [&str; 4] = ["/dev/tcp/", "/dev/udp/", "/dev/fd/", "/dev/stdin"];

impl Walk {
    /// Returns whether any output goes to a file.
    pub(super) fn redirections(&mut self, redirections: &[Redirection]) -> bool {
        let mut to_file = false;
        for redirection in redirections {
            self.scope.fed |= match redirection {
                Redirection::File { reads, target, .. } => *reads && target.source != "/dev/null",
                Redirection::HereString(_) | Redirection::HereDocument { .. } => true,
                Redirection::Duplicate { .. } | Redirection::Close => false,
            };
            match redirection {
                Redirection::File { target: Text { parts, .. }, .. }
                    if matches!(parts.as_slice(), [Part::Process(_)]) =>
                {
                    parts.iter().for_each(|part| self.effects(part));
                }
                Redirection::File { reads, writes, descriptor, target } => {
                    let target = self.expand(target);
                    if *reads {
                        self.swaps_output |= !matches!(*descriptor, "" | "0");
                        self.read_from(&target);
                    }
                    to_file |= *writes && self.write_to(&target);
                }
                Redirection::Duplicate { target } => to_file |= self.duplicate(target),
                Redirection::Close => self.swaps_output = true,
                Redirection::HereString(text) => drop(self.unsplit(text)),
                Redirection::HereDocument { body, expands } => {
                    if let Some(body) = body.get().filter(|_| *expands) {
                        self.document(body);
                    }
                }
            }
        }
        to_file
    }

    fn document(&mut self, body: &str) {
        if !self.spend(body.len()) {
            return;
        }
        match syntax::document(body, self.depth) {
            Ok((parts, needs_bash)) => {
                self.check_dialect(needs_bash);
                parts.iter().for_each(|part| self.effects(part));
            }
            Err(refusal) => self.doubt(refusal),
        }
    }

    fn duplicate(&mut self, target: &Text) -> bool {
        let target = self.expand(target);
        let text = target.known().unwrap_or("$");
        if is_number(text.strip_suffix('-').unwrap_or(text)) {
            self.swaps_output |= !matches!(text, "1" | "2");
            return false;
        }
        // `>&file` writes to the file, and expands its name a second time.
        if !text.bytes().all(|byte| in_name(byte) || b"./-".contains(&byte)) {
            self.doubt_about("{} after `>&` is expanded twice", target.text());
        }
        self.write_to(&target)
    }

    pub(super) fn read_from(&mut self, source: &Argument) {
        let (paths, complete) = self.locate(source);
        // Bash goes by the text, so `/dev/tcp/../..` is a socket too.
        if !complete
            || source.shapes().any(|shape| shape.starts_with("/dev/") && shape.contains(".."))
        {
            self.doubt_about("input comes from {}", source.text());
        }
        for path in paths.into_iter().filter(|it| it != "/dev/null" && it != "/dev/stdin") {
            if INDIRECT.iter().any(|start| path.starts_with(start)) {
                self.doubt_about("input comes from {}", &path);
            }
            self.found.reads.push(PathBuf::from(path));
        }
    }

    /// Returns whether the target is a file.
    pub(super) fn write_to(&mut self, target: &Argument) -> bool {
        match target.known() {
            Some("/dev/null") => return false,
            Some("/dev/stdout" | "/dev/stderr") => {
                self.reopens_output = true;
                return false;
            }
            _ => {}
        }
        let (paths, complete) = self.locate(target);
        if !complete || target.known().is_none() {
            self.doubt_about("output goes to {}", target.text());
        }
        for path in paths {
            if is_disk(&path) {
                self.forbid("wipes_disk");
            }
            if path.starts_with("/proc/") || INDIRECT.iter().any(|start| path.starts_with(start)) {
                self.doubt_about("output goes to {}", &path);
            }
            self.found.writes.push(PathBuf::from(path));
        }
        true
    }
}
