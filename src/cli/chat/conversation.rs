//! A session as a chat holds it, and the loops between its events and lines of input.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::bookmark::Bookmark;
use super::events::{self, Draft, News, Stream};
use super::progress::{Line, Progress};
use super::{input, prompt, terminal};
use crate::cli::tint::Tint;
use crate::cli::{Client, Fault, Output, PARTIAL, approvals};
use crate::domain::{ApprovalId, Audience, Choice, Event, Outcome, RunId, SessionId, text};
use crate::http::view::{Accepted, AnswerBody, ApprovalView, SessionCreated};

/// A prompt waits for this lull in the events, so that it is the last thing on the screen.
const LULL: Duration = Duration::from_millis(150);

/// What a new session is made with.
#[derive(Serialize)]
pub struct Kind {
    /// It is for one message, as with `-p`.
    #[serde(skip)]
    pub is_brief: bool,
    pub audience: Audience,
    pub agents: Option<Value>,
    pub agent: Option<String>,
}

pub struct Conversation<'a> {
    client: &'a Client,
    pub output: Output,
    pub session: SessionId,
    kind: &'a Kind,
    /// What its agent's definition opens a new session with.
    pub initial_prompt: Option<String>,
    /// The lines come from a person, who sees each prompt, and not from a pipe.
    typed: bool,
    /// The turns of the first and the latest message that this process sent.
    sent: Option<(RunId, RunId)>,
    /// A terminal shows a tree and drafts, and reads single keys.
    is_drawn: bool,
    pub feed: Stream,
    /// When the last event came, or something was sent that will cause one.
    heard_at: Instant,
    pub progress: Progress,
    pub draft: Option<Draft>,
    pub bookmark: Option<Bookmark>,
    /// Events up to this id have been shown, by this process or an earlier one.
    pub shown: u64,
    /// The request on the screen. An answer can only ever mean this one.
    pub prompted: Option<ApprovalView>,
    /// Lines have been printed below its question.
    pub question_scrolled: bool,
    /// Stands before each reply. Empty for `-p`, whose output is for scripts.
    pub speaker: &'static str,
}

impl<'a> Conversation<'a> {
    pub async fn begin(client: &'a Client, kind: &'a Kind, output: Output) -> Result<Self, Fault> {
        let SessionCreated { id, initial_prompt, warnings } =
            client.post("/v1/sessions", kind).await?;
        warnings.iter().for_each(|warning| output.aside(&format!("warning: {warning}")));
        Ok(Self { initial_prompt, ..Self::follow(client, id, kind, output) })
    }

    pub fn follow(client: &'a Client, session: SessionId, kind: &'a Kind, output: Output) -> Self {
        let is_drawn = !kind.is_brief && terminal::is_wanted(output);
        Self {
            client,
            output,
            session,
            kind,
            initial_prompt: None,
            typed: stdin().is_terminal(),
            sent: None,
            is_drawn,
            feed: events::follow(client.clone(), session, is_drawn),
            heard_at: Instant::now(),
            progress: Progress::default(),
            draft: None,
            bookmark: None,
            shown: 0,
            prompted: None,
            question_scrolled: false,
            speaker: "",
        }
    }

    pub fn mark_place(&self) {
        self.bookmark.iter().for_each(|bookmark| bookmark.write(self.session, self.shown));
    }

    pub async fn say(&mut self, text: &str, unattended: bool) -> Result<(), Fault> {
        // Not sooner, so that a chat in which nothing is said leaves the last one to be resumed.
        self.mark_place();
        let path = format!("/v1/sessions/{}/messages", self.session);
        let Accepted { run } =
            self.client.post(&path, &json!({"text": text, "unattended": unattended})).await?;
        self.progress.expect(run);
        self.sent = Some((self.sent.map_or(run, |(first, _)| first), run));
        (self.prompted, self.heard_at) = (None, Instant::now());
        Ok(())
    }

    pub async fn say_or_begin_anew(&mut self, text: &str) -> Result<(), Fault> {
        match self.say(text, false).await {
            Err(refused) if refused.has_code("not_found") => {
                self.output.aside(
                    "That conversation was idle for longer than it is kept, so a new one begins.",
                );
                let anew = Self::begin(self.client, self.kind, self.output).await?;
                *self = Self { bookmark: self.bookmark.take(), speaker: self.speaker, ..anew };
                self.say(text, false).await
            }
            Err(Fault::Refused(problem)) if problem.get("successor").is_some() => {
                let successor = problem.get("successor").and_then(|it| it.as_str()?.parse().ok());
                self.move_to(successor.ok_or(Fault::Refused(problem))?);
                Box::pin(self.say_or_begin_anew(text)).await
            }
            said => said,
        }
    }

    /// Follows `/new`.
    fn move_to(&mut self, session: SessionId) {
        (self.session, self.feed) =
            (session, events::follow(self.client.clone(), session, self.is_drawn));
        (self.sent, self.prompted, self.draft, self.shown) = (None, None, None, 0);
        let outcome = std::mem::take(&mut self.progress).outcome;
        self.progress.outcome = outcome;
        self.mark_place();
    }

    pub fn follow_successor(&mut self) {
        if let Some(successor) = self.progress.successor.filter(|_| self.progress.is_finished()) {
            self.move_to(successor);
        }
    }

    /// Nothing more will happen without someone's doing.
    pub fn is_settled(&self) -> bool {
        !self.progress.is_busy() && !self.prompt_is_due()
    }

    /// The request whose call is the last thing that was printed.
    pub fn asked(&self) -> Option<&ApprovalView> {
        self.prompted.as_ref().filter(|_| !self.question_scrolled)
    }

    /// False if there is no turn to stop.
    pub async fn stop_turn(&self) -> Result<bool, Fault> {
        let turns = self.progress.turns_to_stop();
        for turn in &turns {
            let path = format!("/v1/runs/{turn}/cancel");
            match self.client.post::<Accepted>(&path, &json!({})).await {
                // Such as that it has just ended.
                Err(refused @ Fault::Refused(_)) => self.output.aside(&refused.to_string()),
                Err(fault) => return Err(fault),
                Ok(_) => {}
            }
        }
        Ok(!turns.is_empty())
    }

    fn as_answer(&self, line: &str) -> Option<AnswerBody> {
        input::answer_to(self.prompted.as_ref()?, line)
    }

    /// For `-p`: lines only answer prompts, and one typed before its prompt is dropped.
    pub async fn until_answered(mut self) -> Result<ExitCode, Fault> {
        // The terminal is left alone until the first prompt, so that the command can run in the background.
        let mut lines = None;
        while !self.progress.is_finished() {
            let reading = self.prompted.is_some() || lines.is_some();
            let line = async { lines.get_or_insert_with(input::lines).recv().await };
            tokio::select! {
                wakening = self.wait() => self.handle(wakening).await?,
                line = line, if reading => match line.as_deref().map(|line| self.as_answer(line)) {
                    Some(Some(answer)) => self.answer(answer).await?,
                    Some(None) => self.question_scrolled = true,
                    None => return Err(Fault::Failed("the input ended; open requests are kept".into())),
                },
            }
        }
        Ok(self.exit_code())
    }

    /// A person's line is taken at once. A piped line waits until it is due: a message
    /// until the last one is answered, and an answer until its prompt is shown.
    pub async fn until_input_ends(mut self) -> Result<ExitCode, Fault> {
        let (mut lines, mut held, mut more) = (input::lines(), None::<String>, true);
        loop {
            self.follow_successor();
            let settled = self.is_settled();
            // A prompt that is about to be shown may be a question, which takes any line.
            let due = match held.as_deref().is_some_and(input::needs_prompt) {
                true => settled,
                false => !self.progress.is_replying() && !self.prompt_is_due(),
            };
            if let Some(answer) = held.as_deref().and_then(|line| self.as_answer(line)) {
                held = None;
                self.answer(answer).await?;
            } else if self.typed
                && self.next_request().is_some()
                && held.take_if(|line| input::as_answer(line).is_some()).is_some()
            {
                self.output
                    .aside("That came before the next prompt was shown, so it answers nothing.");
            } else if let Some(text) = held.take_if(|_| self.typed || due) {
                self.say_or_begin_anew(&text).await?;
            } else if !more && settled {
                return Ok(if self.typed { ExitCode::SUCCESS } else { self.exit_code() });
            } else {
                tokio::select! {
                    wakening = self.wait() => self.handle(wakening).await?,
                    line = lines.recv(), if more && held.is_none() => {
                        (more, held) = (line.is_some(), line);
                        if !more && self.typed && !settled {
                            self.output.aside("Leaving once the work in hand has ended or parked. Ctrl-C leaves now.");
                        }
                    }
                }
            }
        }
    }

    fn exit_code(&self) -> ExitCode {
        match self.progress.outcome {
            None | Some(Outcome::Completed) => ExitCode::SUCCESS,
            Some(Outcome::Partial) => ExitCode::from(PARTIAL),
            Some(Outcome::Failed) => ExitCode::FAILURE,
        }
    }

    /// Requests that came of the latest message go first. A pipe was written blind, so it is
    /// offered an older one only when no newer can come, and never one from before its first message.
    pub fn next_request(&self) -> Option<ApprovalId> {
        let (first, latest) = self.sent.unzip();
        self.progress.first_request(latest).or_else(|| match self.typed {
            true => self.progress.first_request(None),
            false => self.progress.first_request(first).filter(|_| !self.progress.is_busy()),
        })
    }

    fn prompt_is_due(&self) -> bool {
        self.next_request().is_some() && (self.prompted.is_none() || self.question_scrolled)
    }

    /// The next news, or `None` when it is time to show a prompt. Safe to drop midway.
    pub async fn wait(&mut self) -> Option<events::Item> {
        let prompt_is_due = self.prompt_is_due();
        tokio::select! {
            event = self.feed.recv() => Some(event.unwrap_or_else(|| Err(ended_early()))),
            () = tokio::time::sleep_until(self.heard_at + LULL), if prompt_is_due => None,
        }
    }

    pub async fn handle(&mut self, wakening: Option<events::Item>) -> Result<(), Fault> {
        match wakening.transpose()? {
            None => return self.prompt().await,
            Some(News::Draft(draft)) => self.draft = Some(draft),
            Some(News::Event(id, event)) => self.tell(id, *event),
        }
        Ok(())
    }

    fn tell(&mut self, id: u64, event: Event) {
        if self.output.json {
            self.output.json_line(&event);
        }
        // Whatever a run does next comes after its reply, which is then stored or void.
        self.draft.take_if(|draft| draft.run == event.run);
        for line in self.progress.take(event).into_iter().filter(|_| !self.output.json) {
            self.question_scrolled |= self.print(line);
        }
        let next = self.next_request();
        self.prompted.take_if(|prompted| next != Some(prompted.id));
        (self.shown, self.heard_at) = (id, Instant::now());
        self.mark_place();
    }

    /// False if the line is not for this kind of output.
    fn print(&self, line: Line) -> bool {
        let tinted = |tint, words: &str| self.output.tinted(&[(tint, text::one_line(words))]);
        match (line, self.is_drawn) {
            (Line::Roster(_) | Line::Step(_), true) | (Line::Tinted(..), false) => return false,
            (Line::Reply(text), _) => self.output.line(&format!("{}{text}", self.speaker)),
            (Line::Answer(text), _) => self.output.line(&text),
            (Line::Tinted(tint, words), true) => tinted(tint, &words),
            (Line::Activity(activity), true) => tinted(Tint::Faint, &activity),
            (Line::Status(status) | Line::Roster(status), _) => tinted(Tint::Plain, &status),
            (Line::Activity(activity) | Line::Step(activity), false) => {
                self.output.aside(&text::one_line(&activity));
            }
        }
        true
    }

    /// The question never stands without its call, where a yes to something else could answer it.
    async fn prompt(&mut self) -> Result<(), Fault> {
        let Some(id) = self.next_request() else {
            return Ok(());
        };
        let request = approvals::get(self.client, id).await?;
        let mut lines = prompt::lines(&request);
        lines.extend((!self.is_drawn).then(|| (Tint::Plain, prompt::question(&request))));
        if self.typed && !self.is_drawn {
            input::drop_typed_ahead();
        }
        self.output.tinted(&lines);
        self.progress.note_kind(id, request.kind);
        (self.prompted, self.question_scrolled) = (Some(request), false);
        Ok(())
    }

    pub async fn answer(&mut self, answer: AnswerBody) -> Result<(), Fault> {
        let Some(ApprovalView { id, .. }) = self.prompted.take() else {
            return Ok(());
        };
        let answered = approvals::answer(self.client, id, &answer).await;
        self.heard_at = Instant::now();
        match answered {
            Ok(counted) if counted.settled_at.is_none() => {
                self.output.aside(&approvals::outcome(&counted));
                self.progress.leave_to_others(id);
            }
            Ok(_) => self.progress.forget_request(id),
            Err(refused)
                if refused.has_code("already_voted")
                    || (refused.has_code("not_entitled")
                        && !answer.choice.is_some_and(Choice::stores_grants)) =>
            {
                self.output.aside(&refused.to_string());
                self.progress.leave_to_others(id);
            }
            // If it is still open, it is shown again.
            Err(refused @ Fault::Refused(_)) => self.output.aside(&refused.to_string()),
            Err(fault) => return Err(fault),
        }
        Ok(())
    }
}

pub fn ended_early() -> Fault {
    Fault::Failed("the event stream ended".into())
}
