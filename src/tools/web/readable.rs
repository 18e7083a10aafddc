//! A page as Markdown.

use std::io::{self, Read, Write};
use std::process::Stdio;

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use regex::{Captures, Regex};
use reqwest::Url;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;

use crate::domain::{limits, text};
use crate::tools::supervisor;

const SKIPPED: &str = "script style noscript template svg canvas iframe nav footer button select";
/// Where a page must name its encoding, if it does.
const PRELUDE: usize = 1024;
const MEMORY: u64 = 2 << 30;

/// `kind` is its content type, in lower case.
pub async fn text_of(bytes: &[u8], kind: &str, url: &Url) -> Result<String, String> {
    let start = String::from_utf8_lossy(bytes.get(..PRELUDE).unwrap_or(bytes)).to_lowercase();
    let is_html = kind.contains("html") || kind.is_empty() && start.contains("<html");
    let named = charset(kind).or_else(|| charset(&start).filter(|_| is_html));
    let (text, ..) = named.unwrap_or(UTF_8).decode(bytes);
    let is_text = kind.is_empty()
        || ["text/", "json", "xml", "javascript", "yaml", "toml"]
            .iter()
            .any(|it| kind.contains(it));
    match (is_text && !text.contains('\0'), is_html) {
        (false, _) => Err(format!("it is not text ({})", text::excerpt(kind, limits::LABEL))),
        (true, false) => Ok(text.into_owned()),
        (true, true) => {
            convert(&text, url).await.map_err(|error| format!("its HTML cannot be read: {error}"))
        }
    }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let named = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(
        named
            .split(|it: char| !it.is_ascii_alphanumeric() && !"-_".contains(it))
            .next()?
            .as_bytes(),
    )
}

/// In a process of its own, since deep nesting overflows the converter's stack and takes its parser quadratic time.
async fn convert(html: &str, url: &Url) -> io::Result<String> {
    let mut command = tokio::process::Command::from(supervisor::ourselves(supervisor::READ_HTML)?);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    child
        .stdin
        .take()
        .ok_or(io::ErrorKind::BrokenPipe)?
        .write_all(format!("{url}\n{html}").as_bytes())
        .await?;
    let done = child.wait_with_output().await?;
    match done.status.success() {
        true => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
        false => Err(io::Error::other("it is nested too deeply, or too large")),
    }
}

/// The input is the page's URL on one line, and then the page.
pub fn convert_here() -> io::Result<()> {
    for (resource, most) in
        [(Resource::Core, 0), (Resource::Data, MEMORY), (Resource::Cpu, limits::WEB_TIME.as_secs())]
    {
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let mut input = String::new();
    io::stdin().read_to_string(&mut input)?;
    let (url, html) = input.split_once('\n').unwrap_or_default();
    let base = Url::parse(url).map_err(io::Error::other)?;
    let markdown =
        HtmlToMarkdown::builder().skip_tags(SKIPPED.split(' ').collect()).build().convert(html)?;
    let absolute = |link: &Captures| {
        let written = link.get(1).map_or("", |it| it.as_str());
        match base.join(written) {
            Ok(url) if url.scheme() == "data" => "](".to_owned(),
            Ok(url) if !written.contains('\\') => format!("]({url}"),
            _ => format!("]({written}"),
        }
    };
    let links = Regex::new(r"\]\(([^\s)<]+)").map_err(io::Error::other)?;
    // Code is left as it is.
    let pieces = markdown.trim().split("```").enumerate();
    let pieces: Vec<_> = pieces
        .map(|(at, it)| if at % 2 == 0 { links.replace_all(it, absolute) } else { it.into() })
        .collect();
    io::stdout().write_all(text::head(&pieces.join("```"), limits::WEB_PAGE).as_bytes())?;
    io::stdout().flush()
}
