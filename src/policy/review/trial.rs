//! A call that nobody makes, and the gate's word on it.

use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::domain::{
    Audience, Origin, Permission, Person, PersonId, Roster, Subject, Time, ToolCall, ToolKind,
    command_line,
};
use crate::policy::file::RuleText;
use crate::policy::rule::Rule;
use crate::policy::{Call, Caller, Decision, Policy, Site, Standing};

pub const SHELL: &str = "shell";

/// What a decision depends on, besides the policy and the call.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub site: Site<'a>,
    pub roster: &'a Roster,
    pub delegation: bool,
}

/// A policy, as that of an audience.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub audience: Audience,
    pub policy: &'a Policy,
}

/// With nothing else set, it is `admin`'s own call over the API.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct Trial {
    pub tool: String,
    pub arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u8>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orchestrator: bool,
    /// A name, an account, or `role:<role>` for someone who has only that role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requester: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
}

impl Trial {
    /// A requester whom no rule names.
    pub const STRANGER: &str = "someone";

    pub fn shell(line: &str) -> Self {
        Self { tool: SHELL.to_owned(), arguments: json!({"command": line}), ..Self::default() }
    }

    /// From the two ways to write a call: a shell command alone, or a tool with its arguments.
    pub fn written(
        command: Option<&str>,
        tool: Option<&str>,
        arguments: Option<Value>,
    ) -> Result<Self, &'static str> {
        match (command, tool.map(str::trim), arguments) {
            (Some(line), None | Some(SHELL), None) => Ok(Self::shell(line)),
            (Some(_), ..) => Err("a command is a whole `shell` call; leave out tool and arguments"),
            (None, None | Some(""), _) => Err("give a shell command, or a tool and its arguments"),
            (None, Some(tool), arguments) => {
                let arguments = arguments.unwrap_or_else(|| Map::new().into());
                Ok(Self { tool: tool.to_owned(), arguments, ..Self::default() })
            }
        }
    }

    pub fn depth(&self) -> u8 {
        self.depth.unwrap_or((self.agent.is_some() || self.orchestrator).into())
    }

    /// As the arguments of `layby policy check`.
    pub fn describe(&self) -> String {
        let mut words = match self.arguments.get("command").and_then(Value::as_str) {
            Some(line) if self.tool == SHELL && self.arguments == json!({"command": line}) => {
                vec![line.to_owned()]
            }
            _ => ["--tool", &self.tool, "--arguments", &self.arguments.to_string()]
                .map(str::to_owned)
                .into(),
        };
        let flags = [
            ("--agent", self.agent.clone()),
            ("--depth", self.depth.map(|depth| depth.to_string())),
            ("--requester", self.requester.clone()),
            ("--origin", self.origin.map(|origin| origin.to_string())),
        ];
        for (flag, value) in flags {
            words.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        words.extend(self.orchestrator.then(|| "--orchestrator".to_owned()));
        words.extend(self.unattended.then(|| "--unattended".to_owned()));
        command_line(&words)
    }
}

/// The role in `role:<role>`.
pub fn role_in(name: &str) -> Option<&str> {
    name.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("role")).map(|it| it.1)
}

impl Setting<'_> {
    pub fn caller(&self, audience: Audience, trial: &Trial) -> Caller {
        let name = trial.requester.as_deref().map_or(Person::ADMIN, str::trim);
        let unlisted = |name: &str| Person::unlisted(PersonId(name.to_owned()));
        let requester = match role_in(name) {
            Some(role) => Person { roles: vec![role.to_owned()], ..unlisted(Trial::STRANGER) },
            None => self.roster.named(name).next().cloned().unwrap_or_else(|| unlisted(name)),
        };
        let origin = trial.origin.unwrap_or(Origin::Api);
        Caller {
            agent: trial.agent.clone(),
            depth: trial.depth(),
            orchestrates: trial.orchestrator,
            origin,
            unattended: trial.unattended || matches!(origin, Origin::Reminder | Origin::Webhook),
            ..Caller::direct(audience, requester)
        }
    }

    /// In the gate's order, but without its refusal of unknown tools and bad arguments.
    pub fn decide(
        &self,
        policy: &Policy,
        call: &Call,
        grants: Option<(&Standing, Time)>,
    ) -> Decision {
        match policy.bar(call.tool, call.caller, &self.site) {
            Some(rule) => Decision::deny(&rule),
            None if self.is_off(call.tool) => Decision::deny("subagents_disabled"),
            None => policy.decide(call, &self.site, grants),
        }
    }

    fn is_off(&self, tool: &str) -> bool {
        !self.delegation && self.site.tool(tool).is_some_and(|it| it.kind == ToolKind::Delegation)
    }

    /// What a call of the tool gets unless a rule with conditions matches it. `None` if no rule
    /// could let it run.
    pub fn usual_effect(
        &self,
        Version { audience, policy }: Version,
        tool: &str,
    ) -> Option<Permission> {
        let caller = self.caller(audience, &Trial::default());
        let is_open = policy.fixed_bar(tool, &caller, &self.site).is_none() && !self.is_off(tool);
        let (_, baseline) = policy.baseline(tool).filter(|_| is_open)?;
        let is_for_all = |rule: &&Rule| {
            let RuleText { agent, depth, requester, origin, .. } = &rule.text;
            let binds_all =
                agent.is_none() && depth.is_none() && requester.is_none() && origin.is_none();
            binds_all && rule.is_sweeping() && rule.governs(tool)
        };
        policy.rules.iter().filter(is_for_all).map(|rule| rule.effect).max().or(Some(baseline))
    }

    /// With no grants.
    pub fn try_out(&self, version: Version, trial: &Trial) -> Decision {
        let caller = &self.caller(version.audience, trial);
        let call = Call { tool: &trial.tool, arguments: &trial.arguments, caller };
        self.decide(version.policy, &call, None)
    }

    /// What the gate would send back to the model instead of deciding.
    pub fn bad_arguments(&self, tool: &str, arguments: &Value) -> Option<String> {
        let check = self.site.tool(tool)?.check;
        let call = ToolCall {
            id: Uuid::nil().into(),
            tool: tool.to_owned(),
            arguments: arguments.clone(),
            provider_id: String::new(),
            extra: Map::new(),
        };
        check(&call).err()
    }

    pub(super) fn subject(&self, tool: &str) -> Subject {
        self.site.tool(tool).map_or(Subject::Opaque, |tool| tool.subject)
    }

    /// A built-in tool's JSON Schema.
    pub(super) fn schema(&self, tool: &str) -> Option<Value> {
        serde_json::from_str(&self.site.tool(tool)?.spec.parameters).ok()
    }
}
