//! Questions go to standard error, and answers come from a terminal or a pipe.

use std::io::{IsTerminal, Read, Write, stderr, stdin};

use rustix::termios::{LocalModes, SpecialCodeIndex};

use crate::cli::Fault;
use crate::cli::tty::Mode;
use crate::domain::text;

const CTRL_C: u8 = 3;

pub fn tell(words: &str) {
    let _ = writeln!(stderr(), "{}", text::visible(words));
}

/// Asks until there is an answer. An empty line means `usual`.
pub fn words(question: &str, usual: Option<&str>) -> Result<String, Fault> {
    let hint = usual.filter(|it| !it.is_empty()).map(|it| format!(" [{it}]")).unwrap_or_default();
    loop {
        match (line(&format!("{question}{hint}"))?.as_str(), usual) {
            ("", None) => tell("This needs an answer."),
            ("", Some(answer)) | (answer, _) => return Ok(answer.to_owned()),
        }
    }
}

/// By its name or its number. The first is the usual one.
pub fn choice<'a>(question: &str, options: &[(&'a str, &str)]) -> Result<&'a str, Fault> {
    tell(&format!("\n{question}"));
    for (number, (name, meaning)) in (1..).zip(options) {
        tell(format!("  {number}  {name:12}{meaning}").trim_end());
    }
    loop {
        let answer = words("Your choice", options.first().map(|it| it.0))?.to_lowercase();
        let mut numbered = (1..).zip(options);
        match numbered
            .find(|(number, it)| answer == it.0 || answer.parse() == Ok::<u32, _>(*number))
        {
            Some((_, (name, _))) => return Ok(name),
            None => tell(&format!("Type one of those names, or 1 to {}.", options.len())),
        }
    }
}

/// It is not echoed, and may be empty.
pub fn secret(question: &str) -> Result<String, Fault> {
    // Ctrl-C ends the line and not the process, which would leave the echo off.
    let hide = || {
        Mode::set(|mode| {
            mode.local_modes -= LocalModes::ECHO | LocalModes::ISIG;
            mode.local_modes |= LocalModes::ECHONL;
            mode.special_codes[SpecialCodeIndex::VEOL] = CTRL_C;
        })
    };
    let _hidden = stdin().is_terminal().then(hide).transpose()?;
    line(&format!("{question} (hidden)"))
}

fn line(question: &str) -> Result<String, Fault> {
    let _ = write!(stderr(), "{question}: ");
    let stop = |why: &str| {
        tell("");
        Fault::Failed(format!("{why}; nothing was written"))
    };
    let (mut line, mut bytes) = (Vec::new(), stdin().lock().bytes());
    loop {
        match bytes.next() {
            Some(Ok(b'\n')) => break,
            Some(Ok(CTRL_C)) => return Err(stop("interrupted")),
            Some(Ok(byte)) => line.push(byte),
            Some(Err(error)) => return Err(stop(&format!("cannot read the input: {error}"))),
            None if line.is_empty() => return Err(stop("the input ended before the last answer")),
            None => break,
        }
    }
    if !stdin().is_terminal() {
        tell("");
    }
    Ok(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned())
}
