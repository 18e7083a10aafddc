//! The one message on a session's children at work. Children whose lives overlap share one.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::chat::{Fault, Thread};
use crate::chat::{Block, Content, PostError, Span};
use crate::domain::{Bookmark, Change, Digest, Run, RunId, RunState, RunStatus, limits, text};
use crate::store::Result as Stored;

pub const KEY: &str = "status/";
/// Few and short enough for the smallest message of any platform.
const LINES: usize = 12;
const NAME: usize = 40;

#[derive(Default, Serialize, Deserialize)]
struct Board {
    message: Option<String>,
    children: Vec<RunId>,
    /// Of what it shows.
    drawn: Option<Digest>,
}

impl Thread<'_> {
    pub(super) async fn post_status(
        &mut self,
        child: RunId,
        is_new: bool,
    ) -> Result<Option<Change>, Fault> {
        let Some(RunStatus { run: child, .. }) = self.store.run(child).await? else {
            return Ok(None);
        };
        let bookmark = Bookmark::Status(child.session());
        let stored = self.store.bookmark(bookmark).await?.unwrap_or_default();
        let mut board: Board = serde_json::from_str(&stored).unwrap_or_default();
        if !board.children.contains(&child.id) {
            if !is_new {
                return Ok(None);
            }
            let overlaps =
                |it: &RunStatus| it.run.ending().is_none_or(|end| end.at >= child.created_at);
            if board.children.len() >= limits::LISTED
                || !self.children(&board).await?.iter().any(overlaps)
            {
                // The errands for its last changes may lie behind this one.
                PostError::unless_lasting(self.draw(&mut board).await?)?;
                board = Board::default();
            }
            // A batch is shown at once, and not with an edit for each child.
            let listed = self.store.listed_children(child.session()).await?;
            let is_twin = |it: &&RunStatus| it.run.spawn_call() == child.spawn_call();
            let batch = listed.iter().filter(is_twin).map(|it| it.run.id).chain([child.id]);
            batch.for_each(|id| {
                board.children.extend((!board.children.contains(&id)).then_some(id))
            });
        }
        self.draw(&mut board).await??;
        Ok(Some(json!(board).to_string())
            .filter(|it| *it != stored)
            .map(|it| Change::Bookmark(bookmark, it)))
    }

    async fn children(&self, board: &Board) -> Stored<Vec<RunStatus>> {
        let mut children = Vec::new();
        for id in &board.children {
            children.extend(self.store.run(*id).await?);
        }
        Ok(children)
    }

    async fn draw(&mut self, board: &mut Board) -> Stored<Result<(), PostError>> {
        let (children, Some(first)) = (self.children(board).await?, board.children.first()) else {
            return Ok(Ok(()));
        };
        let blocks = lines(&children);
        let drawn = Some(Digest::of(&self.platform.dialect().render(&blocks)));
        if std::mem::replace(&mut board.drawn, drawn) == drawn {
            return Ok(Ok(()));
        }
        let content = Content::Text(blocks);
        Ok(match &board.message {
            Some(message) => self.platform.redraw(self.address, message, &content).await,
            None => {
                let posted = self.post_once(&format!("{KEY}{first}"), &content).await;
                posted.map(|message| board.message = Some(message))
            }
        })
    }
}

fn lines(children: &[RunStatus]) -> Vec<Block> {
    let (live, ended): (Vec<_>, Vec<_>) = children.iter().partition(|it| it.run.ending().is_none());
    let heading = match live.len() {
        0 => format!("Children: {0} of {0} done", children.len()),
        _ => format!("Children at work: {} of {} done", ended.len(), children.len()),
    };
    let line = |status: &&RunStatus| {
        let state = match (status.run.ending(), status.state()) {
            (Some(ending), _) => ending.outcome().as_str(),
            (None, RunState::Parked) => "waits for a person",
            (None, _) => "working",
        };
        Block::plain(format!("• {}: {state}", name(&status.run)))
    };
    // Those at work must not be the ones left out.
    let shown = match children.len() > LINES {
        true => [live, ended].concat(),
        false => children.iter().collect(),
    };
    let more = (children.len() > LINES)
        .then(|| Block::plain(format!("and {} more", children.len() - LINES)));
    let heading = Block::Line(vec![Span::bold(heading)]);
    [heading].into_iter().chain(shown.iter().take(LINES).map(line)).chain(more).collect()
}

fn name(run: &Run) -> String {
    let label = run.child().and_then(|child| child.label.as_ref()).map(|it| format!(" ({it})"));
    let whole = text::one_line(&format!(
        "{}{}",
        run.agent().unwrap_or_default(),
        label.unwrap_or_default()
    ));
    text::excerpt(&whole, NAME)
}
