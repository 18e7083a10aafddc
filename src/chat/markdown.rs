//! A model's Markdown as blocks. A link shows its address, an image is not loaded, and HTML is text.

use std::mem;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::card::NEEDED;
use super::message::Style;
use super::{Block, Span};
use crate::domain::text;

const DEEPEST_INDENT: usize = 6;
const WIDEST_PADDING: usize = 40;
const LONGEST_LANGUAGE: usize = 20;
/// Plain spaces would make a code block on some platforms, and vanish on others.
const INDENT: &str = "\u{2003}";

pub fn markdown(source: &str) -> Vec<Block> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut reader = Reader::default();
    Parser::new_ext(&source.replace("\r\n", "\n"), options).for_each(|event| reader.take(event));
    reader.end_line();
    reader.blocks.pop_if(|last| last.is_blank());
    reader.blocks
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    line: Vec<Span>,
    /// How many of each are open.
    bold: usize,
    italic: usize,
    struck: usize,
    quotes: usize,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    bullet: Option<String>,
    /// Each open link's address, and its words so far.
    links: Vec<(String, String)>,
    code: Option<(String, String)>,
    table: Option<Vec<Vec<String>>>,
}

impl Reader {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Code(code) if self.table.is_none() => self.inline_code(&text::visible(&code)),
            Event::Text(words)
            | Event::Html(words)
            | Event::InlineHtml(words)
            | Event::Code(words) => self.words(&text::visible(&words)),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.words("———");
                self.end_paragraph();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        match tag {
            Tag::Strong | Tag::Heading { .. } => self.bold += 1,
            Tag::Emphasis => self.italic += 1,
            Tag::Strikethrough => self.struck += 1,
            Tag::BlockQuote(_) => {
                self.end_line();
                self.quotes += 1;
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|next| mem::replace(next, *next + 1));
                self.bullet = Some(number.map_or("• ".to_owned(), |it| format!("{it}. ")));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((text::one_line(&dest_url), String::new()))
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                self.code = Some((language(&kind), String::new()));
            }
            Tag::Table(_) => {
                self.end_line();
                self.table = Some(Vec::new());
            }
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|it| it.push(vec![])),
            Tag::TableCell => self.row().into_iter().for_each(|row| row.push(String::new())),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Heading(_) => self.bold -= 1,
            TagEnd::Emphasis => self.italic -= 1,
            TagEnd::Strikethrough => self.struck -= 1,
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item => {
                self.end_line();
                self.bullet = None;
            }
            TagEnd::Link | TagEnd::Image => {
                if let Some((address, _)) = self.links.pop().filter(|(to, words)| to != words) {
                    [" (", &address, ")"].into_iter().for_each(|words| self.words(words));
                }
            }
            TagEnd::CodeBlock => {
                let code = self.code.take().filter(|(_, text)| !text.trim().is_empty());
                self.blocks.extend(code.map(|(language, text)| Block::Code {
                    language,
                    text: text.trim_end_matches('\n').to_owned(),
                }));
            }
            TagEnd::Table => self.blocks.extend(self.table.take().map(|rows| table(&rows))),
            _ => {}
        }
        if let TagEnd::Paragraph
        | TagEnd::Heading(_)
        | TagEnd::List(_)
        | TagEnd::HtmlBlock
        | TagEnd::CodeBlock
        | TagEnd::Table = tag
        {
            self.end_paragraph();
        }
    }

    fn row(&mut self) -> Option<&mut Vec<String>> {
        self.table.as_mut()?.last_mut()
    }

    fn words(&mut self, words: &str) {
        self.links.last_mut().into_iter().for_each(|(_, label)| label.push_str(words));
        if let Some((_, code)) = &mut self.code {
            return code.push_str(words);
        } else if let Some(cell) = self.row().and_then(|row| row.last_mut()) {
            return cell.push_str(words);
        }
        let style = Style { bold: self.bold > 0, italic: self.italic > 0, struck: self.struck > 0 };
        for (index, piece) in words.split('\n').enumerate() {
            (index > 0).then(|| self.end_line());
            match self.line.last_mut() {
                _ if piece.is_empty() => {}
                Some(Span::Text(last, same)) if *same == style => last.push_str(piece),
                _ => self.line.push(Span::Text(piece.to_owned(), style)),
            }
        }
    }

    /// It must be read as code wherever it stands, since mentions in it are not broken.
    fn inline_code(&mut self, code: &str) {
        let is_link = |word: &str| word.contains("://") || word.to_lowercase().contains("www.");
        match self.line.last_mut() {
            _ if code.trim().is_empty() => return self.words(code),
            Some(Span::Code(last)) => return last.push_str(code),
            Some(Span::Text(last, _)) if last.rsplit(' ').next().is_some_and(is_link) => {
                last.push(' ')
            }
            _ => {}
        }
        self.line.push(Span::Code(code.to_owned()));
    }

    fn end_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let bullet = self.bullet.take();
        let depth = self.lists.len().saturating_sub(usize::from(bullet.is_some()));
        let start = [
            "│ ".repeat(self.quotes.min(DEEPEST_INDENT)),
            INDENT.repeat(depth.min(DEEPEST_INDENT)),
            bullet.unwrap_or_default(),
            if imitates_prompt(&self.line) { "[quoted] " } else { "" }.to_owned(),
        ];
        let start = Some(start.concat()).filter(|it| !it.is_empty()).map(Span::from);
        self.blocks.push(Block::Line(start.into_iter().chain(self.line.drain(..)).collect()));
    }

    fn end_paragraph(&mut self) {
        self.end_line();
        if self.lists.is_empty() && self.blocks.last().is_some_and(|last| !last.is_blank()) {
            self.blocks.push(Block::Line(Vec::new()));
        }
    }
}

fn imitates_prompt(line: &[Span]) -> bool {
    let letters = |text: &str| -> Vec<char> {
        let letters = text.chars().filter(|it| it.is_alphabetic());
        letters.flat_map(char::to_lowercase).take(NEEDED.len()).collect()
    };
    letters(&super::Dialect::PLAIN.line(line)).starts_with(&letters(NEEDED))
}

fn language(kind: &CodeBlockKind) -> String {
    let CodeBlockKind::Fenced(info) = kind else {
        return String::new();
    };
    let name = info.chars().take_while(|it| it.is_ascii_alphanumeric() || "+-".contains(*it));
    name.take(LONGEST_LANGUAGE).collect()
}

/// Few platforms draw tables, and all draw code.
fn table(rows: &[Vec<String>]) -> Block {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().min(WIDEST_PADDING).max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let cells = row.iter().zip(&widths).take(filled);
        let cells: Vec<_> = cells.map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join(" | ").trim_end().to_owned()
    };
    let text = rows.iter().map(line).collect::<Vec<_>>().join("\n");
    Block::Code { language: String::new(), text }
}
