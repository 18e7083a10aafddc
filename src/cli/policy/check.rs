//! `layby policy check`.

use std::path::PathBuf;

use chrono::Utc;
use clap::Args;
use serde_json::{Value, json};

use super::desk::{Desk, Loaded};
use super::service::{Live, OPEN_STORE_HELP};
use super::{AUDIENCE_HELP, lines, short};
use crate::cli::{Fault, Output, output};
use crate::config::ConfigError;
use crate::domain::{Audience, Choice, Order, Origin, Permission, SessionId, text};
use crate::http::view::GrantView;
use crate::policy::review::Trial;
use crate::policy::{Call, Decision, Finding, Standing};

#[derive(Args)]
pub struct Options {
    /// A shell command, in quotes, instead of --tool and --arguments
    command: Option<String>,
    #[arg(long, help = AUDIENCE_HELP)]
    audience: Option<Audience>,
    /// The tool that is called [default: shell]
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// A JSON object [default: {}]
    #[arg(long, value_name = "JSON", value_parser = object)]
    arguments: Option<Value>,
    /// A draft, instead of the home's policy
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// As a child that this agent runs
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// How deep a child it is [default: 0, or 1 with --agent]
    #[arg(long)]
    depth: Option<u8>,
    /// As a child that may spawn
    #[arg(long)]
    orchestrator: bool,
    /// A name, an account or role:<role> [default: admin]
    #[arg(long, value_name = "NAME")]
    requester: Option<String>,
    /// chat, api, reminder or webhook [default: api]
    #[arg(long)]
    origin: Option<Origin>,
    /// With nobody there to answer, as for every reminder and webhook
    #[arg(long)]
    unattended: bool,
    /// In this session, with its folder and its grants
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    #[arg(long, help = OPEN_STORE_HELP)]
    open_store: bool,
}

fn object(text: &str) -> Result<Value, String> {
    serde_json::from_str(text)
        .map(Value::Object)
        .map_err(|error| format!("not a JSON object: {error}"))
}

pub async fn run(desk: &Desk, options: Options, output: Output) -> Result<(), Fault> {
    let Options { command, tool, arguments, agent, depth, requester, origin, unattended, .. } =
        options;
    let call = Trial::written(command.as_deref(), tool.as_deref(), arguments)
        .map_err(|problem| ConfigError::new("policy check", problem))?;
    let orchestrator = options.orchestrator;
    let trial = Trial { agent, depth, orchestrator, requester, origin, unattended, ..call };
    let mut live = Live::of(desk, options.open_store).await?;
    let loaded = match &options.policy {
        Some(draft) => desk.file(draft, options.audience)?,
        None => live.load(desk, options.audience.unwrap_or(Audience::Team), output)?,
    };

    let setting = desk.setting();
    let mut caller = setting.caller(loaded.audience, &trial);
    caller.session = options.session.unwrap_or(caller.session);
    let grants_counted = live.grants.is_some();
    let standing: Standing =
        live.grants.into_iter().flatten().map(|it| Order::Grant(it.into())).collect();
    let call = Call { tool: &trial.tool, arguments: &trial.arguments, caller: &caller };
    let mut decision = setting.decide(&loaded.policy, &call, Some((&standing, Utc::now())));
    decision.remarks.extend(setting.bad_arguments(call.tool, call.arguments).map(|problem| {
        format!("The gate would first send these arguments back to the model: {problem}.")
    }));
    if setting.site.tool(call.tool).is_none() {
        let meant =
            text::closest(call.tool, setting.site.tools.iter().map(|it| it.spec.name.as_str()));
        let meant = meant.map(|meant| format!(" Did you mean `{meant}`?")).unwrap_or_default();
        decision.remarks.push(format!("`{}` is not a built-in tool.{meant}", call.tool));
    }

    let terms = decision.terms.as_ref();
    let report = Report {
        loaded: &loaded,
        approvers: terms.map(|terms| terms.approvers(&caller.requester.id)),
        would_grant: terms.map(|terms| terms.describe_offers(call.tool)).unwrap_or_default(),
        decision: &decision,
        grants_counted,
        notes: live.notes,
    };
    output.show(&report.json(), || report.words());
    Ok(())
}

struct Report<'a> {
    loaded: &'a Loaded,
    decision: &'a Decision,
    approvers: Option<String>,
    would_grant: Vec<String>,
    grants_counted: bool,
    notes: Vec<String>,
}

impl Report<'_> {
    fn json(&self) -> Value {
        let Decision { effect, rules, remarks, grants, terms, confinement, findings, .. } =
            self.decision;
        let part = |it: &Finding| json!({"part": it.part, "effect": it.effect, "rules": it.rules});
        json!({
            "effect": effect,
            "rules": rules,
            "audience": self.loaded.audience,
            "policy": self.loaded.policy.digest,
            "parts": findings.iter().map(part).collect::<Vec<_>>(),
            "remarks": remarks,
            "approvers": self.approvers,
            "choices": terms.as_ref().map_or(&[][..], |terms| &terms.choices),
            "would_grant": self.would_grant,
            "terms": terms,
            "lends": self.lends(),
            "directory": confinement.directory.to_str().filter(|it| !it.is_empty()),
            "grants": grants.iter().cloned().map(GrantView::from).collect::<Vec<_>>(),
            "grants_counted": self.grants_counted,
            "notes": self.notes,
        })
    }

    fn lends(&self) -> Vec<String> {
        let runs = self.decision.effect != Permission::Deny;
        if runs { self.decision.confinement.loan.items() } else { Vec::new() }
    }

    fn words(&self) -> String {
        let Decision { effect, rules, remarks, grants, terms, findings, .. } = self.decision;
        let part =
            |it: &Finding| vec![it.effect.to_string(), text::exact(&it.part), it.rules.join(", ")];
        let choices = |choices: &[Choice]| {
            choices.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", ")
        };
        let used = grants.iter().map(|it| format!("{it}, given by {} ({})", it.given_by, it.id));
        let unused = if self.grants_counted { "none stands in" } else { "not counted" };
        let Loaded { audience, policy, .. } = self.loaded;
        output::fields(&[
            ("effect", Some(effect.to_string())),
            ("rules", Some(rules.join(", "))),
            ("parts", (findings.len() > 1).then(|| output::columns(findings.iter().map(part)))),
            ("remarks", lines(remarks.clone())),
            ("approvers", self.approvers.clone()),
            ("choices", terms.as_ref().map(|terms| choices(&terms.choices))),
            ("can grant", lines(self.would_grant.clone())),
            (
                "expires",
                terms.as_ref().and_then(|terms| terms.expires).map(|it| format!("after {it}")),
            ),
            ("lends", lines(self.lends())),
            ("grants", lines(used).or(Some(unused.to_owned()))),
            (
                "policy",
                Some(format!("{audience} {}, {}", short(policy.digest), self.loaded.source())),
            ),
            ("note", lines(self.notes.clone())),
        ])
    }
}
