//! The files that a run has left. Its tools wrote them, so no link among them is followed.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use actix_web::http::{StatusCode, header};
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::{Page, guarded};
use super::parts::{count, line, link};
use super::visitor::Visitor;
use crate::domain::{Run, RunFolder, file_name, limits};
use crate::http::problem::Problem;
use crate::http::runs;

/// Files and folders that a list looks at.
const ENTRIES: usize = 200;

fn opener(visitor: &Visitor, run: &Run) -> impl FnOnce() -> io::Result<Dir> + use<> {
    let sessions = visitor.hub.edges.home.sessions();
    let place = if run.child().is_some() { RunFolder::new } else { RunFolder::of_turn };
    let below = place(Path::new(""), run.session(), run.id).artifacts();
    move || {
        below
            .iter()
            .try_fold(Dir::open_ambient_dir(sessions, ambient_authority())?, |above, name| {
                above.open_dir_nofollow(name)
            })
    }
}

fn files(top: &Dir) -> Vec<(PathBuf, u64)> {
    let (mut folders, mut files, mut left) = (vec![PathBuf::new()], Vec::new(), ENTRIES);
    while let Some(folder) = folders.pop() {
        for entry in
            top.read_dir(Path::new(".").join(&folder)).into_iter().flatten().flatten().take(left)
        {
            left -= 1;
            match entry.metadata() {
                Ok(about) if about.is_dir() => folders.push(folder.join(entry.file_name())),
                Ok(about) if about.is_file() => {
                    files.push((folder.join(entry.file_name()), about.len()))
                }
                _ => {}
            }
        }
    }
    files.sort();
    files
}

pub async fn list(visitor: &Visitor, run: &Run) -> Markup {
    let open = opener(visitor, run);
    let found = tokio::task::spawn_blocking(|| open().map(|top| files(&top)).unwrap_or_default());
    let found = found.await.unwrap_or_default();
    html! {
        @if !found.is_empty() {
            section #artifacts .card {
                h2 { "Artifacts" }
                ul { @for (path, bytes) in &found {
                    @let name = path.to_string_lossy();
                    li { a href=(link(&format!("/runs/{}/artifact", run.id), &[("name", &name)])) { (line(&name)) } span.dim { " " (count(*bytes)) " bytes" } }
                } }
            }
        }
    }
}

#[derive(Deserialize)]
struct Query {
    name: String,
}

pub async fn download(visitor: Visitor) -> Page {
    let run = runs::find(&visitor, visitor.id("run")?).await?.run;
    let (Query { name }, open) = (visitor.query()?, opener(&visitor, &run));
    let saved_as = file_name(&name).replace(|it: char| !it.is_ascii(), "_");
    let read = move || {
        let file = open()?.open_with(
            name,
            OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true),
        )?;
        let mut bytes = Vec::new();
        file.take(limits::HTTP_BODY as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = tokio::task::spawn_blocking(read).await.ok().and_then(Result::ok);
    let bytes = bytes.ok_or_else(|| Problem::not_found("artifact"))?;
    if bytes.len() > limits::HTTP_BODY {
        let most = limits::HTTP_BODY;
        return Err(Problem::bad_request(format!(
            "the console sends no file of over {most} bytes; it is in the run's folder"
        ))
        .into());
    }
    Ok(guarded(StatusCode::OK)
        .content_type("application/octet-stream")
        .insert_header((
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{saved_as}\""),
        ))
        .body(bytes))
}
