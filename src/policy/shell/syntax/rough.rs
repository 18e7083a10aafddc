//! A guess at the commands in text that the parser refused, so that denials can still match.

use std::mem::take;

use super::assignment;

const KEYWORDS: [&str; 10] = ["!", "{", "}", "if", "then", "elif", "else", "while", "until", "do"];

/// Splits at blanks and operators outside quotes. Nothing is expanded.
pub fn rough_commands(text: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let mut characters = text.chars().chain(['\n']);
    while let Some(character) = characters.next() {
        match character {
            '\'' | '"' => word.extend(characters.by_ref().take_while(|it| *it != character)),
            '\\' => word.extend(characters.next().filter(|it| *it != '\n')),
            ' ' | '\t' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')' | '`' => {
                let word = take(&mut word);
                let leads = || KEYWORDS.contains(&word.as_str()) || assignment(&word).is_some();
                if !(word.is_empty() || words.is_empty() && leads()) {
                    words.push(word);
                }
                if !matches!(character, ' ' | '\t' | '<' | '>') && !words.is_empty() {
                    commands.push(take(&mut words));
                }
            }
            _ => word.push(character),
        }
    }
    commands.extend(Some(words).filter(|words| !words.is_empty()));
    commands
}
