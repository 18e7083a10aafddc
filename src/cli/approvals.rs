use clap::Subcommand;

use super::output::{self, Output};
use super::short_id::{self, ShortId};
use super::tint::{self, Tint};
use super::{Client, Fault};
use crate::domain::{ApprovalId, ApprovalState, AskUser, Choice, RequestKind, Scope, text};
use crate::http::view::{AnswerBody, ApprovalView};

#[derive(Subcommand)]
pub enum Command {
    /// List open requests, oldest first
    List {
        /// Settled ones too
        #[arg(long)]
        all: bool,
    },
    /// Show one request, with its whole call
    Show {
        /// The request's id, or its end
        id: ShortId,
    },
    /// Let the call run: once, unless told otherwise
    Approve {
        /// The request's id, or its end
        id: ShortId,
        /// Also grant such calls for the rest of the session or, if a job asks, to that job
        #[arg(long, visible_alias = "job", conflicts_with = "always")]
        session: bool,
        /// Also grant such calls to the audience: in this directory, repository or anywhere
        #[arg(long, value_name = "SCOPE", num_args = 0..=1, require_equals = true, default_missing_value = "directory")]
        always: Option<Scope>,
        /// Approve the run's other open requests too
        #[arg(long, conflicts_with_all = ["session", "always"])]
        all: bool,
    },
    /// Answer a question
    Answer {
        /// The request's id, or its end
        id: ShortId,
        /// Your words, or the number of an option
        text: String,
    },
    /// Refuse the call, or decline a question
    Deny {
        /// The request's id, or its end
        id: ShortId,
        /// For the model, such as what to do instead
        #[arg(long)]
        note: Option<String>,
        /// Give the run's other open requests the same answer
        #[arg(long)]
        all: bool,
    },
}

pub async fn run(client: &Client, command: Command, output: Output) -> Result<(), Fault> {
    let (id, body) = match command {
        Command::List { all } => return list(client, all, output).await,
        Command::Show { id } => {
            show(&get(client, id.approval(client).await?).await?, output);
            return Ok(());
        }
        Command::Approve { id, session, always, all } => {
            let id = id.approval(client).await?;
            let lasting = always.map(|_| Choice::Always).or(session.then_some(Choice::Session));
            (id, AnswerBody { scope: always, all, ..lasting.unwrap_or(Choice::Once).into() })
        }
        Command::Answer { id, text } => {
            let id = id.approval(client).await?;
            let options = get(client, id).await?.options;
            (id, AnswerBody::words(AskUser::meant(&options, text.trim())))
        }
        Command::Deny { id, note, all } => {
            (id.approval(client).await?, AnswerBody { note, all, ..Choice::Deny.into() })
        }
    };
    let others = if body.all { rest_of_park(client, id).await? } else { Vec::new() };
    let approval = answer(client, id, &body).await?;
    output.show(&approval, || outcome(&approval));
    for other in others {
        output.line(&outcome(&get(client, other.id).await?));
    }
    Ok(())
}

async fn rest_of_park(client: &Client, id: ApprovalId) -> Result<Vec<ApprovalView>, Fault> {
    let mut open = client.list::<ApprovalView>("/v1/approvals?state=open").await?.items;
    let run = open.iter().find(|it| it.id == id).map(|it| it.run);
    open.retain(|it| Some(it.run) == run && it.id != id);
    Ok(open)
}

pub fn outcome(approval: &ApprovalView) -> String {
    let (ApprovalView { id, approvers, .. }, state) =
        (approval, state(approval.kind, approval.state));
    match (&approval.granted, lines(&approval.approved_by)) {
        (Some(granted), _) => format!("{state} {id}\n{granted}"),
        _ if approval.settled_at.is_some() => format!("{state} {id}"),
        (_, None) => format!("{id} is still open, and waits for {approvers}"),
        (_, Some(voters)) => {
            format!(
                "{id} is still open: it needs {approvers}, and has {}",
                voters.replace('\n', ", ")
            )
        }
    }
}

pub fn state(kind: RequestKind, state: ApprovalState) -> &'static str {
    match (kind, state) {
        (RequestKind::Question, ApprovalState::Approved) => "answered",
        (RequestKind::Question, ApprovalState::Denied) => "declined",
        _ => state.as_str(),
    }
}

pub async fn get(client: &Client, id: ApprovalId) -> Result<ApprovalView, Fault> {
    client.get(&format!("/v1/approvals/{id}")).await
}

pub async fn answer(
    client: &Client,
    id: ApprovalId,
    body: &AnswerBody,
) -> Result<ApprovalView, Fault> {
    client.post(&format!("/v1/approvals/{id}/answer"), body).await
}

async fn list(client: &Client, all: bool, output: Output) -> Result<(), Fault> {
    let list = client
        .list::<ApprovalView>(if all { "/v1/approvals?state=" } else { "/v1/approvals?state=open" })
        .await?;
    output.show(&list, || match list.items.as_slice() {
        [] => format!("No {}requests.", if all { "" } else { "open " }),
        items => table(items),
    });
    Ok(())
}

pub fn table(requests: &[ApprovalView]) -> String {
    let row = |it: &ApprovalView| {
        let arguments =
            it.question.clone().unwrap_or_else(|| text::describe_arguments(&it.arguments));
        let start = text::head(&arguments, output::CELL);
        let call = format!(
            "{}: {start}{}",
            if it.question.is_some() { it.kind.as_str() } else { &it.tool },
            if start.len() < arguments.len() { " [cut]" } else { "" }
        );
        let agent = it.agent.clone().unwrap_or("-".into());
        [
            short_id::shown(it.id),
            warning(it).map_or(state(it.kind, it.state).to_owned(), |_| {
                "open (may already have run)".to_owned()
            }),
            output::age(it.created_at),
            it.requester.to_string(),
            agent,
            call,
        ]
    };
    output::table(["ID", "STATE", "AGE", "REQUESTER", "AGENT", "CALL"], requests.iter().map(row))
}

pub fn warning(approval: &ApprovalView) -> Option<&'static str> {
    (approval.may_have_run && approval.settled_at.is_none()).then_some(text::MAY_HAVE_RUN)
}

pub fn reason(approval: &ApprovalView) -> Option<String> {
    let reason =
        approval.rationale.as_deref().map_or("No reason was given.".to_owned(), text::one_line);
    (approval.kind == RequestKind::Approval).then_some(reason)
}

/// A question with its options, the diff of a change to a file, or else the whole call.
pub fn call(approval: &ApprovalView) -> String {
    let posed = approval.question.as_ref().map(|it| AskUser::posed(it, &approval.options));
    posed.or(approval.diff.clone()).unwrap_or_else(|| text::describe_arguments(&approval.arguments))
}

/// One item a line; `None` for no items.
pub fn lines(items: &[impl ToString]) -> Option<String> {
    let line = |item: &_| ToString::to_string(item).replace('\n', " ");
    (!items.is_empty()).then(|| items.iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn show(request: &ApprovalView, output: Output) {
    if output.json {
        return output.json_line(request);
    }
    // A diff is the last field, so its lines are the last lines.
    let mut diff = request.diff.as_ref().map(|it| tint::diff(it, "")).unwrap_or_default();
    let tinted = |line: &str| (diff.pop().map_or(Tint::Plain, |it| it.0), line.to_owned());
    let mut lines: Vec<_> = details(request).rsplit('\n').map(tinted).collect();
    lines.reverse();
    output.tinted(&lines);
}

fn details(it: &ApprovalView) -> String {
    let by = it.answered_by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    let is_open = it.settled_at.is_none();
    let is_question = it.kind == RequestKind::Question;
    let subject = match it.kind {
        RequestKind::Question => "Question",
        RequestKind::Budget => "Budget",
        RequestKind::Approval if it.diff.is_some() => "Change",
        RequestKind::Approval => "Arguments",
    };
    let is_answered = is_question && it.state == ApprovalState::Approved;
    output::fields(&[
        ("Request", Some(it.id.to_string())),
        ("State", Some(format!("{}{by}", state(it.kind, it.state)))),
        ("", warning(it).map(str::to_owned)),
        ("", it.call_status.map(|status| status.explain().to_owned())),
        (if is_answered { "Answer" } else { "Note" }, it.note.clone()),
        ("Granted", it.granted.clone()),
        ("Approvers", Some(it.approvers.clone())),
        ("Said yes", lines(&it.approved_by).filter(|_| !is_question)),
        ("Asked", Some(output::moment(it.created_at))),
        ("Expires", it.expires_at.filter(|_| is_open).map(output::time)),
        ("Settled", it.settled_at.map(output::moment)),
        ("Requester", Some(it.requester.to_string())),
        ("Job", it.cause.as_ref().map(|cause| format!("{cause}\nFiring {}", cause.firing))),
        ("Agent", it.agent.clone()),
        ("Run", Some(it.run.to_string())),
        ("", (it.park_size > 1).then(|| format!("It parked on {} requests.", it.park_size))),
        ("Session", Some(format!("{} ({})", it.session, it.audience))),
        ("Rule", (!is_question).then(|| it.rules.join(", "))),
        ("", lines(&it.remarks)),
        ("Lends", lines(&it.lends)),
        ("Offers", lines(&it.offers).filter(|_| is_open)),
        ("Reason", reason(it)),
        ("Call", (it.kind != RequestKind::Budget).then(|| format!("{} {}", it.tool, it.call))),
        (subject, Some(call(it))),
    ])
}
