//! A call, and the parts of it that each need cover.

use std::path::{Path, PathBuf};

use serde_json::Value;
use uuid::Uuid;

use super::pattern::{host_of, values};
use super::shell::{self, Analysis, Grantable, Program, Surroundings, Word};
use super::site::normal;
use super::{Layout, Site};
use crate::domain::{
    Access, Audience, Authority, Digest, JobId, Origin, Person, Roster, Run, RunId, SessionId,
    Shape, Subject, Worktree, command_line,
};

/// Who makes a call.
#[derive(Debug, Clone)]
pub struct Caller {
    pub audience: Audience,
    pub session: SessionId,
    pub run: RunId,
    pub requester: Person,
    pub agent: Option<String>,
    pub depth: u8,
    /// It is a child that may have children.
    pub orchestrates: bool,
    pub worktree: Option<Worktree>,
    pub origin: Origin,
    pub unattended: bool,
    pub job: Option<JobId>,
}

impl Caller {
    pub fn new(
        of: &Authority,
        run: RunId,
        agent: Option<&str>,
        depth: u8,
        roster: &Roster,
    ) -> Self {
        Self {
            audience: of.audience,
            session: of.session,
            run,
            requester: roster
                .find(&of.requester)
                .unwrap_or_else(|| Person::unlisted(of.requester.clone())),
            agent: agent.map(str::to_owned),
            depth,
            orchestrates: false,
            worktree: None,
            origin: of.origin,
            unattended: of.unattended,
            job: of.cause.as_ref().map(|cause| cause.job.clone()),
        }
    }

    pub fn of(run: &Run, roster: &Roster) -> Self {
        let caller = Self::new(&run.authority, run.id, run.agent(), run.depth(), roster);
        Self { worktree: run.worktree().cloned(), ..caller }
    }

    /// A turn over the API, in no session that exists.
    pub fn direct(audience: Audience, requester: Person) -> Self {
        let (session, run) = (Uuid::nil().into(), Uuid::nil().into());
        let origin = Origin::Api;
        Self {
            audience,
            session,
            run,
            requester,
            agent: None,
            depth: 0,
            orchestrates: false,
            worktree: None,
            origin,
            unattended: false,
            job: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    pub caller: &'a Caller,
}

pub enum Part<'a> {
    /// A call with nothing inside to look at, or what is left of a line that cannot be known.
    Whole,
    File(Access, PathBuf),
    Program(&'a Program),
    Redirect(Access, &'a Path),
}

/// What is inside a call.
pub enum Contents {
    Opaque,
    /// As written, made absolute.
    File(Access, PathBuf),
    Line(Analysis),
}

impl Contents {
    pub fn of(call: &Call, directory: &Path, site: &Site) -> Self {
        let text = |name| call.arguments.get(name).and_then(Value::as_str);
        match site.tool(call.tool).map(|tool| tool.subject) {
            None | Some(Subject::Opaque) => Self::Opaque,
            Some(Subject::Path(access)) => {
                Self::File(access, directory.join(text("path").unwrap_or(".")))
            }
            Some(Subject::Command) => {
                Self::Line(analyse(text("command").unwrap_or_default(), directory, site.layout))
            }
        }
    }

    pub fn parts(&self) -> Vec<Part<'_>> {
        let line = match self {
            Self::Opaque => return vec![Part::Whole],
            Self::File(access, path) => return vec![Part::File(*access, path.clone())],
            Self::Line(line) => line,
        };
        let is_plain = line.unknown.is_empty() && line.programs.iter().any(|it| !it.wrapper);
        let writes = line.writes.iter().map(|path| Part::Redirect(Access::Write, path));
        let reads = line.reads.iter().map(|path| Part::Redirect(Access::Read, path));
        let programs = line.programs.iter().map(Part::Program);
        programs.chain(writes).chain(reads).chain((!is_plain).then_some(Part::Whole)).collect()
    }

    pub fn line(&self) -> Option<&Analysis> {
        match self {
            Self::Line(line) => Some(line),
            Self::Opaque | Self::File(..) => None,
        }
    }
}

fn analyse(line: &str, directory: &Path, layout: &Layout) -> Analysis {
    let Layout { home: layby_home, user_home, closed, .. } = layout;
    shell::analyse(line, &Surroundings { directory, user_home, layby_home, closed })
}

impl Part<'_> {
    /// As written.
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Self::Whole => Vec::new(),
            Self::File(_, path) => vec![path],
            Self::Program(program) => program.paths.iter().map(PathBuf::as_path).collect(),
            Self::Redirect(_, path) => vec![path],
        }
    }

    /// A URL that cannot be read gives an empty one, which matches no host.
    pub fn hosts(&self, call: &Call) -> Vec<String> {
        if let Self::Program(program) = self {
            // Most clients take `example.com/x` for a URL.
            let host = |(Word::Known(word) | Word::Unknown(word)): &Word| {
                let value = word.strip_prefix('-').and_then(|it| it.split_once('='));
                let url = value.map_or(word.as_str(), |it| it.1).trim_matches(['"', '\'']);
                if url.contains("://") { host_of(url) } else { host_of(&format!("http://{url}")) }
            };
            return program.words.iter().skip(1).filter_map(host).collect();
        }
        let is_url = |name: &str| matches!(name.rsplit('_').next(), Some("url" | "urls" | "uri"));
        let named = call.arguments.as_object().into_iter().flatten();
        let urls = named.filter(|(name, _)| is_url(name)).flat_map(|(_, value)| values(value));
        urls.map(|url| url.as_str().and_then(host_of).unwrap_or_default()).collect()
    }

    /// What a grant for it would cover. `None` if nothing can.
    pub fn shape(&self, call: &Call, contents: &Contents, site: &Site) -> Option<Shape> {
        match self {
            Self::Program(program) => program.grantable().map(Shape::from),
            Self::Redirect(Access::Write, path) => Some(Shape::Redirect(site.files.real(path))),
            Self::Redirect(Access::Read, _) => None,
            Self::Whole if contents.line().is_some() => None,
            Self::Whole | Self::File(..) => {
                let shape = match self.hosts(call).as_slice() {
                    [] => Shape::Any,
                    [host] if !host.is_empty() => Shape::Host(host.clone()),
                    _ => return None,
                };
                Some(match site.tool(call.tool).and_then(|tool| tool.version) {
                    Some(version) => Shape::Pinned(version, Box::new(shape)),
                    None => shape,
                })
            }
        }
    }

    pub fn describe(&self, call: &Call, contents: &Contents) -> String {
        match self {
            Self::Whole if contents.line().is_some() => "the line as a whole".to_owned(),
            Self::Whole => call.tool.to_owned(),
            Self::File(_, path) => format!("{} {}", call.tool, normal(path).display()),
            Self::Redirect(Access::Write, path) => format!("> {}", path.display()),
            Self::Redirect(Access::Read, path) => format!("< {}", path.display()),
            Self::Program(program) => {
                let word = |word: &Word| match word {
                    Word::Known(word) => command_line(&[word]),
                    Word::Unknown(source) => source.clone(),
                };
                program.words.iter().map(word).collect::<Vec<_>>().join(" ")
            }
        }
    }
}

impl From<Grantable> for Shape {
    fn from(grantable: Grantable) -> Self {
        match grantable {
            Grantable::Leading(words) => Self::Leading(words),
            Grantable::Exact(words) => Self::Exact(words),
        }
    }
}

/// The name under which a shape is doubted.
pub fn doubt(tool: &str, shape: &Shape) -> Digest {
    Digest::of(&(tool, shape))
}

/// What grants would have to cover for a call to run, or why none can.
pub fn grantable_shapes(call: &Call, directory: &Path, site: &Site) -> Result<Vec<Shape>, String> {
    let contents = Contents::of(call, directory, site);
    if let Some(line) = contents.line() {
        let forbidden =
            line.forbidden.iter().map(|it| format!("it is always denied ({})", it.rule));
        forbidden.chain(line.unknown.iter().cloned()).next().map_or(Ok(()), Err)?;
    }
    let needs_cover = |part: &&Part| match part {
        Part::Program(program) => !program.wrapper,
        part => !matches!(part, Part::Redirect(Access::Read, _)),
    };
    let shape = |part: &Part| {
        part.shape(call, &contents, site).ok_or_else(|| {
            let part = part.describe(call, &contents);
            format!(
                "a grant covers only a program by its bare name, with known words and no input, and not {part}"
            )
        })
    };
    contents.parts().iter().filter(needs_cover).map(shape).collect()
}
