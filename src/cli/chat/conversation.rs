//! The loop between a session's events and a person's lines.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::bookmark::Bookmark;
use super::feed::{self, Feed};
use super::progress::{Line, Progress};
use super::{input, prompt};
use crate::cli::{Client, Fault, Output, PARTIAL, approvals};
use crate::config::Home;
use crate::domain::{ApprovalId, Audience, Choice, Outcome, RunId, RunState, SessionId, text};
use crate::http::view::{Accepted, AnswerBody, ApprovalView, RunView, SessionCreated};

/// A prompt waits for this lull in the events, so that it is the last thing on the screen.
const LULL: Duration = Duration::from_millis(150);

pub struct Conversation<'a> {
    client: &'a Client,
    output: Output,
    pub session: SessionId,
    audience: Audience,
    /// The lines come from a person, who sees each prompt, and not from a pipe.
    typed: bool,
    /// The turns of the first and the latest message that this process sent.
    sent: Option<(RunId, RunId)>,
    feed: Feed,
    progress: Progress,
    bookmark: Option<Bookmark>,
    /// Events up to this id were shown by an earlier process.
    shown: u64,
    /// The request on the screen. An answer can only ever mean this one.
    prompted: Option<ApprovalView>,
    /// Lines have been printed below its question.
    question_scrolled: bool,
    /// Stands before each reply. Empty for `-p`, whose output is for scripts.
    pub speaker: &'static str,
}

impl<'a> Conversation<'a> {
    pub async fn begin(
        client: &'a Client,
        audience: Audience,
        output: Output,
    ) -> Result<Self, Fault> {
        let SessionCreated { id } =
            client.post("/v1/sessions", &json!({"audience": audience})).await?;
        Ok(Self::follow(client, id, audience, output))
    }

    /// Goes on with the terminal's last session if it has unfinished runs, or ended runs that
    /// were never shown. Also returns whether it did.
    pub async fn resume_or_begin(
        client: &'a Client,
        home: &Home,
        audience: Audience,
        output: Output,
    ) -> Result<(Self, bool), Fault> {
        let mut bookmark = Bookmark::take(home);
        if let Some((session, shown)) = bookmark.as_mut().and_then(Bookmark::read) {
            let runs = client.list::<RunView>(&format!("/v1/runs?session={session}")).await?.items;
            if !runs.is_empty() && runs.iter().all(|run| run.audience == audience) {
                let mut last = Self { shown, ..Self::follow(client, session, audience, output) };
                if last.catch_up(&runs).await? {
                    output.aside("Going on with your unfinished conversation.");
                    return Ok((Self { bookmark, ..last }, true));
                }
            }
        }
        let conversation = Self::begin(client, audience, output).await?;
        bookmark.iter().for_each(|bookmark| bookmark.write(conversation.session, 0));
        Ok((Self { bookmark, ..conversation }, false))
    }

    fn follow(client: &'a Client, session: SessionId, audience: Audience, output: Output) -> Self {
        let (feed, progress) = (feed::follow(client.clone(), session), Progress::default());
        Self {
            client,
            output,
            session,
            audience,
            typed: stdin().is_terminal(),
            sent: None,
            feed,
            progress,
            bookmark: None,
            shown: 0,
            prompted: None,
            question_scrolled: false,
            speaker: "",
        }
    }

    /// Takes in what was shown before. True if that leaves anything to tell or to wait for.
    async fn catch_up(&mut self, runs: &[RunView]) -> Result<bool, Fault> {
        runs.iter().for_each(|run| self.progress.expect(run.id));
        let mut id = 0;
        // A bookmark can be ahead of a store that was replaced by an older copy.
        let all_ended = runs.iter().all(|run| run.state == RunState::Ended);
        while id < self.shown && !(all_ended && self.progress.is_finished()) {
            let Ok(event) = tokio::time::timeout(LULL * 10, self.feed.recv()).await else {
                break;
            };
            let event = event.ok_or_else(ended_early)??;
            id = event.0;
            self.progress.take(event.1);
        }
        self.progress.outcome = None;
        Ok(!self.progress.is_finished())
    }

    pub async fn say(&mut self, text: &str, unattended: bool) -> Result<(), Fault> {
        let path = format!("/v1/sessions/{}/messages", self.session);
        let Accepted { run } =
            self.client.post(&path, &json!({"text": text, "unattended": unattended})).await?;
        self.progress.expect(run);
        self.sent = Some((self.sent.map_or(run, |(first, _)| first), run));
        self.prompted = None;
        Ok(())
    }

    async fn say_or_begin_anew(&mut self, text: &str) -> Result<(), Fault> {
        match self.say(text, false).await {
            Err(refused) if refused.has_code("not_found") => {
                self.output.aside(
                    "That conversation was idle for longer than it is kept, so a new one begins.",
                );
                let anew = Self::begin(self.client, self.audience, self.output).await?;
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
        (self.session, self.feed) = (session, feed::follow(self.client.clone(), session));
        (self.sent, self.prompted) = (None, None);
        let outcome = std::mem::take(&mut self.progress).outcome;
        self.progress.outcome = outcome;
        self.bookmark.iter().for_each(|bookmark| bookmark.write(session, 0));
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
            let line = async { lines.get_or_insert_with(input::lines_from_now).recv().await };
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
            if let Some(successor) = self.progress.successor.filter(|_| self.progress.is_finished())
            {
                self.move_to(successor);
            }
            let settled = !self.progress.is_busy() && !self.prompt_is_due();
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
    fn next_request(&self) -> Option<ApprovalId> {
        let (first, latest) = self.sent.unzip();
        self.progress.first_request(latest).or_else(|| match self.typed {
            true => self.progress.first_request(None),
            false => self.progress.first_request(first).filter(|_| !self.progress.is_busy()),
        })
    }

    fn prompt_is_due(&self) -> bool {
        self.next_request().is_some() && (self.prompted.is_none() || self.question_scrolled)
    }

    /// The next event, or `None` when it is time to show a prompt. Safe to drop midway.
    async fn wait(&mut self) -> Option<feed::Item> {
        let prompt_is_due = self.prompt_is_due();
        tokio::select! {
            event = self.feed.recv() => Some(event.unwrap_or_else(|| Err(ended_early()))),
            () = tokio::time::sleep(LULL), if prompt_is_due => None,
        }
    }

    async fn handle(&mut self, wakening: Option<feed::Item>) -> Result<(), Fault> {
        let Some((id, event)) = wakening.transpose()? else {
            return self.prompt().await;
        };
        if self.output.json {
            self.output.json_line(&event);
        }
        for line in self.progress.take(event).into_iter().filter(|_| !self.output.json) {
            self.question_scrolled = true;
            match line {
                Line::Reply(text) => self.output.line(&format!("{}{text}", self.speaker)),
                Line::Answer(text) => self.output.line(&text),
                Line::Status(status) => self.output.line(&text::one_line(&status)),
                Line::Activity(activity) => self.output.aside(&text::one_line(&activity)),
            }
        }
        let next = self.next_request();
        self.prompted.take_if(|prompted| next != Some(prompted.id));
        self.bookmark.iter().for_each(|bookmark| bookmark.write(self.session, id));
        Ok(())
    }

    /// The question never stands without its call, where a yes to something else could answer it.
    async fn prompt(&mut self) -> Result<(), Fault> {
        let Some(id) = self.next_request() else {
            return Ok(());
        };
        let request = approvals::get(self.client, id).await?;
        self.output.line(&prompt::text(&request));
        self.progress.note_kind(id, request.kind);
        (self.prompted, self.question_scrolled) = (Some(request), false);
        Ok(())
    }

    async fn answer(&mut self, answer: AnswerBody) -> Result<(), Fault> {
        let Some(ApprovalView { id, .. }) = self.prompted.take() else {
            return Ok(());
        };
        match approvals::answer(self.client, id, &answer).await {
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

fn ended_early() -> Fault {
    Fault::Failed("the event stream ended".into())
}
