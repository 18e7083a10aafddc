//! The loop between a session's events and a person's keys.
//!
//! A request takes keys only once it is *armed*: it is the last thing printed, the line is empty,
//! and the keyboard has been still for a moment since. Whatever is typed before that is a message.

mod editor;
mod frame;
mod history;
mod keyboard;
mod log;
mod tree;

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use crossterm::event::Event;
use tokio::time::{Instant, sleep, sleep_until};

use self::editor::Editor;
use self::frame::Frame;
use self::history::History;
use self::keyboard::{Keyboard, Press};
pub use self::log::log_above_screen;
use super::conversation::Conversation;
use super::{input, prompt};
use crate::cli::tint::{self, Tint, Tinted};
use crate::cli::{Fault, Output, screen};
use crate::config::Home;
use crate::domain::ApprovalId;
use crate::http::view::ApprovalView;

/// Longer than the gap between the keys of a word, and than the delay before a held key repeats.
const STILLNESS: Duration = Duration::from_millis(600);
const FRAME: Duration = Duration::from_millis(100);
const CLOCK: Duration = Duration::from_secs(1);
/// A service that takes longer over a request may be gone.
const SLOW: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub fn is_wanted(output: Output) -> bool {
    !output.json && stdin().is_terminal() && tint::is_capable()
}

struct Terminal<'a> {
    conversation: Conversation<'a>,
    editor: Editor,
    /// The last key, or the showing of the request if that came later.
    stirred: Instant,
    armed: Option<(ApprovalId, Instant)>,
    /// The request that was armed when the line was begun, and the only one that it can answer.
    line_is_for: Option<ApprovalId>,
    is_pasted: bool,
    /// The last key was a Ctrl-C with nothing to stop.
    is_warned: bool,
    leaving: Option<Leaving>,
}

#[derive(PartialEq)]
enum Leaving {
    OnceSettled,
    Now,
}

pub async fn run(conversation: Conversation<'_>, home: &Home) -> Result<ExitCode, Fault> {
    let mut keyboard = Keyboard::take()?;
    let mut terminal = Terminal {
        conversation,
        editor: Editor::new(History::load(home)),
        stirred: Instant::now(),
        armed: None,
        line_is_for: None,
        is_pasted: false,
        is_warned: false,
        leaving: None,
    };
    loop {
        terminal.conversation.follow_successor();
        match terminal.leaving {
            Some(Leaving::OnceSettled) if !terminal.conversation.is_settled() => {}
            Some(_) => return Ok(ExitCode::SUCCESS),
            None => {}
        }
        let asked = terminal.conversation.asked().map(|request| request.id);
        terminal.armed.take_if(|(armed, _)| Some(*armed) != asked);
        terminal.draw();
        let may_arm = terminal.armed.is_none() && terminal.editor.line().is_empty();
        let has_one_key = terminal.one_key_answer().is_some();
        let progress = &terminal.conversation.progress;
        let (is_finished, pace) =
            (progress.is_finished(), if progress.is_busy() { FRAME } else { CLOCK });
        tokio::select! {
            biased;
            press = keyboard.next() => match press {
                None => terminal.leaving = Some(Leaving::Now),
                Some(press) if press.is_control('z') => {
                    keyboard.suspend()?;
                    terminal.show_request_anew();
                }
                Some(press) => unless_interrupted(&mut keyboard, terminal.press(press)).await?,
            },
            wakening = terminal.conversation.wait() => {
                let shows_request = wakening.is_none();
                unless_interrupted(&mut keyboard, terminal.conversation.handle(wakening)).await?;
                if shows_request {
                    terminal.stirred = Instant::now();
                }
            }
            () = sleep_until(terminal.stirred + STILLNESS), if may_arm && asked.is_some() => {
                terminal.armed = asked.map(|id| (id, Instant::now()));
            }
            () = sleep_until(terminal.stirred + STILLNESS), if has_one_key => {
                let line = terminal.editor.take_line();
                unless_interrupted(&mut keyboard, terminal.enter(&line)).await?;
            }
            () = sleep(pace), if !is_finished => {}
        }
    }
}

async fn unless_interrupted(
    keyboard: &mut Keyboard,
    work: impl Future<Output = Result<(), Fault>>,
) -> Result<(), Fault> {
    let interruption = async {
        sleep(SLOW).await;
        keyboard.until_ctrl_c().await;
    };
    tokio::select! {
        biased;
        done = work => done,
        () = interruption => Err(Fault::Failed("interrupted while the service did not answer".into())),
    }
}

impl Terminal<'_> {
    async fn press(&mut self, press: Press) -> Result<(), Fault> {
        if matches!(press.event, Event::Resize(..)) {
            return Ok(());
        }
        self.stirred = self.stirred.max(press.at);
        let (was_warned, is_empty) =
            (std::mem::take(&mut self.is_warned), self.editor.line().is_empty());
        if is_empty {
            self.is_pasted = false;
            self.line_is_for = self.armed.filter(|(_, since)| *since < press.at).map(|it| it.0);
        }
        if press.is_control('c') {
            return self.interrupt(was_warned).await;
        } else if press.is_control('d') && is_empty {
            self.leaving = Some(Leaving::OnceSettled);
        } else if press.is_control('l') {
            screen::above(|| screen::send(CLEAR_SCREEN));
            self.conversation.question_scrolled = true;
        } else if matches!(press.event, Event::Paste(_)) {
            self.is_pasted = true;
            self.editor.handle(&press.event);
        } else if let Some(line) = self.editor.handle(&press.event) {
            return self.enter(&line).await;
        }
        Ok(())
    }

    /// The request that the line can answer.
    fn addressed(&self) -> Option<&ApprovalView> {
        self.conversation.prompted.as_ref().filter(|it| Some(it.id) == self.line_is_for)
    }

    /// It counts only once no other key has followed, since a message can begin with that letter.
    /// A grant lasts, so it takes Enter.
    fn one_key_answer(&self) -> Option<&str> {
        self.addressed().filter(|request| request.question.is_none() && !self.is_pasted)?;
        Some(self.editor.line()).filter(|line| matches!(*line, "y" | "n"))
    }

    /// For when something else may have written over it.
    fn show_request_anew(&mut self) {
        (self.armed, self.line_is_for, self.conversation.question_scrolled) = (None, None, true);
    }

    async fn enter(&mut self, typed: &str) -> Result<(), Fault> {
        let line = typed.trim();
        if line.is_empty() {
            return Ok(());
        }
        let output = self.conversation.output;
        output.tinted(&[(Tint::Strong, format!("{}{line}", self.prefix()))]);
        self.armed = None;
        if let Some(answer) = self.addressed().and_then(|it| input::answer_to(it, line)) {
            return self.conversation.answer(answer).await;
        }
        let is_early = self.addressed().is_none()
            && (input::answers_unnamed_request(line)
                || (input::as_answer(line).is_some()
                    && self.conversation.next_request().is_some()));
        if is_early {
            output.aside("That was begun before a prompt was ready, so it answers nothing.");
            self.conversation.question_scrolled = true;
            return Ok(());
        }
        self.editor.remember(typed);
        self.leaving = None;
        self.conversation.say_or_begin_anew(line).await
    }

    async fn interrupt(&mut self, was_warned: bool) -> Result<(), Fault> {
        if was_warned || self.leaving.is_some() {
            self.leaving = Some(Leaving::Now);
        } else if self.editor.take_line().is_empty() {
            self.is_warned = !self.conversation.stop_turn().await?;
        }
        Ok(())
    }

    /// The request that the next key would be meant for.
    fn listening(&self) -> Option<&ApprovalView> {
        match self.editor.line().is_empty() {
            true => self.conversation.asked().filter(|_| self.armed.is_some()),
            false => self.addressed(),
        }
    }

    fn prefix(&self) -> &'static str {
        let is_question = self.listening().is_some_and(|request| request.question.is_some());
        if is_question { "answer> " } else { "> " }
    }

    fn hint(&self) -> Option<Tinted> {
        let progress = &self.conversation.progress;
        let words = match self.listening() {
            _ if self.leaving.is_some() => {
                "Leaving once the work in hand has ended or parked. Ctrl-C does not wait."
            }
            _ if self.is_warned && !progress.is_finished() => {
                "Ctrl-C again leaves, and unfinished runs are kept. /stop stops them."
            }
            _ if self.is_warned => "Ctrl-C again leaves.",
            Some(request) => return Some((Tint::Attention, prompt::keys(request))),
            None if self.conversation.asked().is_some() && !self.editor.line().is_empty() => {
                "A request waits. Send or clear this line to answer it."
            }
            None => return None,
        };
        Some((Tint::Faint, words.to_owned()))
    }

    fn draw(&self) {
        let Conversation { draft, speaker, progress, .. } = &self.conversation;
        let frame = Frame {
            draft: draft.as_ref().map(|draft| format!("{speaker}{}", draft.text)),
            tree: tree::rows(progress.live()),
            hint: self.hint(),
            is_asking: self.conversation.asked().is_some(),
            prefix: self.prefix(),
            editor: &self.editor,
        };
        frame.draw();
    }
}
