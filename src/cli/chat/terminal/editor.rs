//! The line that is being typed.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest};

use super::history::History;

pub struct Editor {
    input: Input,
    history: History,
    /// The entry on show, and what was typed before the history was opened.
    browsing: Option<(usize, String)>,
}

impl Editor {
    pub fn new(history: History) -> Self {
        Self { input: Input::default(), history, browsing: None }
    }

    pub fn line(&self) -> &str {
        self.input.value()
    }

    pub fn before_cursor(&self) -> String {
        self.line().chars().take(self.input.cursor()).collect()
    }

    pub fn take_line(&mut self) -> String {
        self.browsing = None;
        self.input.value_and_reset()
    }

    /// As in a shell, a space in front keeps a line out of the history.
    pub fn remember(&mut self, line: &str) {
        if !line.starts_with(' ') {
            self.history.add(line.trim());
        }
    }

    /// Returns the line when Enter ends it.
    pub fn handle(&mut self, event: &Event) -> Option<String> {
        let (none, control) = (KeyModifiers::NONE, KeyModifiers::CONTROL);
        match event {
            Event::Paste(text) => self.insert(&text.replace("\r\n", "\n").replace('\r', "\n")),
            Event::Key(key) => match (key.code, key.modifiers) {
                (KeyCode::Enter, KeyModifiers::ALT) => self.insert("\n"),
                (KeyCode::Enter, _) => return Some(self.take_line()),
                step if step == (KeyCode::Up, none) || step == (KeyCode::Char('p'), control) => {
                    self.recall_older(false);
                }
                step if step == (KeyCode::Down, none) || step == (KeyCode::Char('n'), control) => {
                    self.recall_newer();
                }
                (KeyCode::Char('r'), KeyModifiers::CONTROL) => self.recall_older(true),
                _ => {
                    if request(key).and_then(|it| self.input.handle(it)).is_some_and(|it| it.value)
                    {
                        self.browsing = None;
                    }
                }
            },
            _ => {}
        }
        None
    }

    fn insert(&mut self, text: &str) {
        let before = self.before_cursor() + text;
        let after: String = self.line().chars().skip(self.input.cursor()).collect();
        let cursor = before.chars().count();
        self.input = Input::new(before + &after).with_cursor(cursor);
    }

    /// With `must_match`, only an entry that has what was typed.
    fn recall_older(&mut self, must_match: bool) {
        let entries = &self.history.entries;
        let (shown, typed) =
            self.browsing.clone().unwrap_or_else(|| (entries.len(), self.line().to_owned()));
        let mut older = entries.iter().enumerate().take(shown);
        if let Some((place, entry)) = older.rfind(|(_, it)| !must_match || it.contains(&typed)) {
            (self.input, self.browsing) = (Input::new(entry.clone()), Some((place, typed)));
        }
    }

    fn recall_newer(&mut self) {
        if let Some((shown, typed)) = self.browsing.take() {
            let newer = self.history.entries.get(shown + 1);
            self.input = Input::new(newer.unwrap_or(&typed).clone());
            self.browsing = newer.map(|_| (shown + 1, typed));
        }
    }
}

/// The keys of readline.
fn request(key: &KeyEvent) -> Option<InputRequest> {
    use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
    const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
    const ALT: KeyModifiers = KeyModifiers::ALT;
    Some(match (key.code, key.modifiers) {
        (Left, CONTROL | ALT) | (Char('b'), ALT) => InputRequest::GoToPrevWord,
        (Right, CONTROL | ALT) | (Char('f'), ALT) => InputRequest::GoToNextWord,
        (Backspace, ALT) | (Char('w'), CONTROL) => InputRequest::DeletePrevWord,
        (Delete, CONTROL) | (Char('d'), ALT) => InputRequest::DeleteNextWord,
        (Left, _) | (Char('b'), CONTROL) => InputRequest::GoToPrevChar,
        (Right, _) | (Char('f'), CONTROL) => InputRequest::GoToNextChar,
        (Home, _) | (Char('a'), CONTROL) => InputRequest::GoToStart,
        (End, _) | (Char('e'), CONTROL) => InputRequest::GoToEnd,
        (Backspace, _) | (Char('h'), CONTROL) => InputRequest::DeletePrevChar,
        (Delete, _) | (Char('d'), CONTROL) => InputRequest::DeleteNextChar,
        (Char('k'), CONTROL) => InputRequest::DeleteTillEnd,
        (Char('u'), CONTROL) => InputRequest::DeleteFromStart,
        (Char('y'), CONTROL) => InputRequest::Yank,
        (Char(typed), KeyModifiers::NONE | KeyModifiers::SHIFT) => InputRequest::InsertChar(typed),
        _ => return None,
    })
}
