//! What a prompt says, on every platform.

use super::message::{Button, Card};
use super::{Action, Block, Dialect, Mention, Span};
use crate::domain::{
    ApprovalId, ApprovalState, AskUser, CallStatus, Cause, Choice, RequestKind, Scope, Terms, Time,
    text,
};

pub const NEEDED: &str = "Approval needed";

// The room of each field, in its platform's unit, before any squeeze.
const NAME: usize = 200;
const REMARK: usize = 600;
const CAUSE: usize = 1200;
const OFFERS: usize = 2000;
const MENTIONS: usize = 800;
const OPTION: usize = 270;
/// A button's label holds 75, with its number and the mark of a cut.
const LABEL: usize = 50;
/// The room of the call, and by how much the other fields are squeezed. The first that fits is used.
const FITS: [(usize, usize); 8] =
    [(5600, 1), (5600, 2), (2800, 1), (2800, 2), (2000, 4), (1400, 8), (700, 16), (200, 32)];

/// Every text in it is untrusted.
pub struct Prompt {
    /// Its page in the console.
    pub link: Option<String>,
    pub approval: ApprovalId,
    pub kind: RequestKind,
    /// It is shown in place of the call.
    pub question: Option<AskUser>,
    pub requester: Mention,
    pub agent: Option<String>,
    /// Set if a job began the work.
    pub cause: Option<Box<Cause>>,
    pub tool: String,
    /// The whole call, or a diff of what it does to a file.
    pub arguments: String,
    pub rationale: Option<String>,
    pub terms: Terms,
    /// Whose yes it needs, in words.
    pub approvers: String,
    /// Those who could still give one.
    pub awaited: Vec<Mention>,
    pub votes: Vec<Mention>,
    pub park_size: usize,
    pub expires_at: Option<Time>,
    pub may_have_run: bool,
    /// Buttons are shown only while this is `None`.
    pub resolution: Option<Resolution>,
}

pub struct Resolution {
    pub state: ApprovalState,
    pub by: Option<Mention>,
    /// The person's note, or why it was withdrawn.
    pub remark: Option<String>,
    /// What the answer stored.
    pub granted: Option<String>,
    pub call_status: Option<CallStatus>,
}

impl Prompt {
    pub fn card(&self, dialect: &Dialect) -> Card {
        let draw = |(call, squeeze)| Drawing { prompt: self, dialect, call, squeeze }.card();
        let fits =
            |card: &Card| (dialect.size)(&dialect.render(&card.blocks())) <= dialect.card_room;
        let [looser @ .., tightest] = FITS;
        looser.into_iter().map(draw).find(fits).unwrap_or_else(|| draw(tightest))
    }

    /// Tells its approvers that it still waits.
    pub fn reminder(&self, dialect: &Dialect) -> Vec<Block> {
        let drawing = Drawing { prompt: self, dialect, call: 0, squeeze: 1 };
        let line =
            [vec!["Reminder: ".into()], drawing.wish(), vec![". ".into()], drawing.waiting()];
        vec![Block::Line(line.concat()), Block::Footnote(format!("Request {}", self.approval))]
    }

    /// What a card that is cut leaves out.
    pub fn whole(&self) -> String {
        let posed =
            |asked: &AskUser| text::visible(&AskUser::posed(&asked.question, &asked.options));
        self.question.as_ref().map_or_else(|| self.arguments.clone(), posed)
    }
}

struct Drawing<'a> {
    prompt: &'a Prompt,
    dialect: &'a Dialect,
    call: usize,
    squeeze: usize,
}

impl Drawing<'_> {
    fn card(&self) -> Card {
        let prompt = self.prompt;
        let is_open = prompt.resolution.is_none();
        let warning = (prompt.may_have_run && is_open).then(|| Span::bold(text::MAY_HAVE_RUN));
        let mut body = Vec::from_iter(warning.map(|warning| Block::Line(vec![warning])));
        body.extend(prompt.cause.iter().map(|cause| {
            let told = text::visible(&cause.to_string());
            let told = self.dialect.start(&told, CAUSE / self.squeeze);
            Block::plain(format!("{told}\nFiring {}", cause.firing))
        }));
        let is_cut = self.subject(&mut body);
        if !prompt.votes.is_empty() {
            let words = vec!["Already approved by ".into()];
            body.push(Block::Line([words, self.people(&prompt.votes)].concat()));
        }
        let waiting = if is_open { self.waiting() } else { Vec::new() };
        body.extend(is_open.then(|| Block::Line(waiting.clone())));
        let buttons = match (&prompt.resolution, &prompt.question) {
            (None, None) => self.choices(&mut body),
            (None, Some(asked)) => self.options(asked, &mut body),
            (Some(resolution), _) => {
                body.extend(self.aftermath(resolution));
                Vec::new()
            }
        };
        let expiry = prompt.expires_at.filter(|_| is_open);
        let expiry = expiry.map(|at| at.format(" · expires %F %R UTC").to_string());
        let request = prompt.approval;
        body.push(Block::Footnote(format!("Request {request}{}", expiry.unwrap_or_default())));
        Card {
            request,
            state: prompt.resolution.as_ref().map_or(ApprovalState::Open, |it| it.state),
            heading: [self.headline(), vec!["\n".into()], self.wish()].concat(),
            waiting,
            body,
            buttons: if self.dialect.has_buttons { buttons } else { Vec::new() },
            is_cut,
        }
    }

    /// On one line, with any cut marked.
    fn field(&self, untrusted: &str, room: usize) -> String {
        let whole = text::one_line(untrusted);
        let start = self.dialect.start(&whole, room / self.squeeze);
        start.to_owned() + if start.len() < whole.len() { " [cut]" } else { "" }
    }

    fn person(&self, person: &Mention) -> Span {
        let name = person.name.as_ref().map(|name| self.field(name, NAME));
        Span::Person(Mention { name, user: person.user.clone() })
    }

    fn people(&self, people: &[Mention]) -> Vec<Span> {
        let mut used = 0;
        let fits = |span: &Span| {
            used += (self.dialect.size)(&self.dialect.span(span)) + ", ".len();
            used <= MENTIONS / self.squeeze
        };
        let shown: Vec<_> = people.iter().map(|it| self.person(it)).take_while(fits).collect();
        let more = people.len() - shown.len();
        let listed = shown.into_iter().flat_map(|person| [", ".into(), person]).skip(1);
        listed.chain((more > 0).then(|| format!(" and {more} more").into())).collect()
    }

    fn headline(&self) -> Vec<Span> {
        let is_question = self.prompt.question.is_some();
        let resolution = self.prompt.resolution.as_ref();
        let state = match resolution.map_or(ApprovalState::Open, |it| it.state) {
            ApprovalState::Open if is_question => "Question",
            ApprovalState::Approved if is_question => "Answered",
            ApprovalState::Denied if is_question => "Declined",
            ApprovalState::Open => NEEDED,
            ApprovalState::Approved => "Approved",
            ApprovalState::Denied => "Denied",
            ApprovalState::Expired => "Expired",
            ApprovalState::Withdrawn => "Withdrawn",
        };
        match resolution.and_then(|it| it.by.as_ref()) {
            Some(by) => vec![format!("{state} by ").into(), self.person(by)],
            None => vec![Span::bold(state)],
        }
    }

    fn wish(&self) -> Vec<Span> {
        let prompt = self.prompt;
        let asker = self.field(prompt.agent.as_deref().unwrap_or("Layby"), NAME);
        let tool = (prompt.kind == RequestKind::Approval).then(|| self.field(&prompt.tool, NAME));
        let job = prompt.cause.as_ref().map(|it| format!("{} of ", self.field(&it.title, NAME)));
        let end =
            [format!(" for {}", job.unwrap_or_default()).into(), self.person(&prompt.requester)];
        let start = format!("{asker} {}", prompt.kind.wish("")).into();
        [start].into_iter().chain(tool.map(Span::Code)).chain(end).collect()
    }

    /// Adds the call or the question, and says whether it is cut.
    fn subject(&self, body: &mut Vec<Block>) -> bool {
        let prompt = self.prompt;
        let whole = match &prompt.question {
            Some(asked) => text::visible(asked.question.trim()),
            // Spelled out, since a hidden character would break the fence unseen.
            None => prompt.arguments.replace("```", "\\u{60}\\u{60}\\u{60}"),
        };
        let start = self.dialect.start(&whole, self.call).to_owned();
        let mut is_cut = start.len() < whole.len();
        if let Some(AskUser { options, .. }) = &prompt.question {
            // Marked on each line, so that it cannot pass for the prompt's own words.
            let start = format!("│ {}", start.replace('\n', "\n│ "));
            body.push(Block::plain(start + if is_cut { " [cut]" } else { "" }));
            for (number, option) in (1..).zip(options) {
                let shown = self.field(option, OPTION);
                is_cut |= shown != text::one_line(option);
                body.push(Block::plain(format!("{number}. {shown}")));
            }
            return is_cut;
        }
        body.extend(
            (!start.is_empty()).then(|| Block::Code { language: String::new(), text: start }),
        );
        body.extend(is_cut.then(|| {
            Block::Line(vec![
                Span::bold("The call is cut here."),
                " The file below has all of it, and so has ".into(),
                match &prompt.link {
                    Some(link) => link.as_str().into(),
                    None => Span::Code(format!("layby approvals show {}", prompt.approval)),
                },
            ])
        }));
        body.push(Block::plain(self.grounds()));
        is_cut
    }

    /// Why the model wants it, why it is asked about, and what it would be lent.
    fn grounds(&self) -> String {
        let Prompt { terms, rationale, kind, .. } = self.prompt;
        let reason = rationale.as_ref().map(|it| format!("Reason: {}", self.field(it, REMARK)));
        let lent = (!terms.loan.is_empty()).then(|| terms.loan.items().join(", "));
        let lines = [
            reason.or((*kind == RequestKind::Approval).then(|| "No reason was given.".to_owned())),
            Some(format!("Rule: {}", self.field(&terms.rules.join(", "), NAME))),
            (!terms.remarks.is_empty()).then(|| self.field(&terms.remarks.join(" "), REMARK)),
            lent.map(|lent| format!("It is lent {}", self.field(&lent, REMARK))),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    fn waiting(&self) -> Vec<Span> {
        let Prompt { awaited, votes, approvers, .. } = self.prompt;
        let is_only = |it: &Mention| it.name.as_ref().is_none_or(|name| name == approvers);
        let named = self.field(approvers, NAME);
        let start = match awaited.as_slice() {
            [] => format!("It waits for {named}"),
            _ if !votes.is_empty() => format!("It needs {named}, and waits for "),
            [only] if is_only(only) => "It waits for ".to_owned(),
            _ => format!("It waits for {named}: "),
        };
        [vec![start.into()], self.people(awaited)].concat()
    }

    /// How to answer by typing these commands.
    fn typed(&self, lead: &str, commands: &[String]) -> Block {
        let (verb, slash) =
            if self.dialect.has_slashes { ("send", "/") } else { ("mention me with", "") };
        let commands = commands.iter().map(|it| Span::Code(format!("{slash}{it}")));
        let commands = commands.flat_map(|command| [" or ".into(), command]).skip(1);
        Block::Line([format!("{lead}, {verb} ").into()].into_iter().chain(commands).collect())
    }

    fn options(&self, asked: &AskUser, body: &mut Vec<Block>) -> Vec<Button> {
        let id = self.prompt.approval;
        body.push(self.typed("To answer in words", &[format!("answer {id} <text>")]));
        let button = |(index, option): (usize, &String)| Button {
            label: format!(
                "{}. {}",
                index + 1,
                text::head(&text::excerpt(option, LABEL), LABEL + 3)
            ),
            action: Action::option(index),
        };
        let decline = Button { label: "Decline".to_owned(), action: Choice::Deny.into() };
        asked.options.iter().enumerate().map(button).chain([decline]).collect()
    }

    fn choices(&self, body: &mut Vec<Block>) -> Vec<Button> {
        let Prompt { approval: id, terms, tool, park_size, .. } = self.prompt;
        // Nobody is offered a grant that they could not read whole.
        let offers = terms.describe_offers(tool).join("\n");
        let shown = self.dialect.start(&offers, OFFERS / self.squeeze);
        let may_grant = !offers.is_empty() && shown.len() == offers.len();
        body.extend(may_grant.then(|| Block::plain(&offers)));
        let choices = terms.choices.iter().filter(|it| may_grant || !it.stores_grants());
        let mut buttons: Vec<_> = choices.map(|choice| self.button((*choice).into())).collect();
        let wider = terms.scopes().into_iter().filter(|it| may_grant && *it != Scope::Directory);
        buttons.extend(wider.map(|scope| self.button(Action::always(scope))));
        if *park_size > 1 && self.dialect.has_buttons {
            body.push(Block::plain(format!(
                "The run waits on {park_size} requests. You can answer all that are open at once."
            )));
            buttons.extend([Choice::Once, Choice::Deny].map(|it| self.button(Action::for_all(it))));
        }
        let deny = format!("deny {id} <note>");
        body.push(match self.dialect.has_buttons {
            true => self.typed("To deny with a note", &[deny]),
            false => self.typed("To answer", &[format!("approve {id}"), deny]),
        });
        if may_grant && !self.dialect.has_buttons {
            body.push(Block::plain("For a grant, add session or always after the id."));
        }
        buttons
    }

    fn button(&self, action: Action) -> Button {
        let label = match action.choice {
            Choice::Once => "Approve",
            Choice::Session => self.prompt.terms.session_label(),
            Choice::Always => "Always",
            Choice::Deny => "Deny",
        };
        let scope = action.scope.map(|scope| format!(" ({scope})")).unwrap_or_default();
        Button {
            label: [label, &scope, if action.whole_park { " all" } else { "" }].concat(),
            action,
        }
    }

    fn aftermath(&self, resolution: &Resolution) -> Option<Block> {
        let Resolution { state, remark, granted, call_status, .. } = resolution;
        let label = match state {
            ApprovalState::Withdrawn => "Withdrawn",
            ApprovalState::Approved if self.prompt.question.is_some() => "Answer",
            _ => "Note",
        };
        let went =
            call_status.or((*state == ApprovalState::Expired).then_some(CallStatus::Expired));
        let lines = [
            remark.as_ref().map(|remark| format!("{label}: {}", self.field(remark, REMARK))),
            granted.as_ref().map(|granted| format!("Granted. {}", self.field(granted, OFFERS))),
            went.map(|it| it.explain().to_owned()),
        ];
        lines.into_iter().flatten().reduce(|all, line| all + "\n" + &line).map(Block::plain)
    }
}
