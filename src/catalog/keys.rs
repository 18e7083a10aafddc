//! The fields of a definition, however their names are spelt.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Key {
    Name,
    Description,
    Prompt,
    Model,
    ModelRole,
    Thinking,
    Tools,
    DisallowedTools,
    PermissionMode,
    ReadOnly,
    MaxTurns,
    Background,
    Isolation,
    Skills,
    Memory,
    McpServers,
    InitialPrompt,
    OmitConventions,
    Visibility,
    PrefillTimeout,
    EmitFindings,
    AllowAgents,
    Timeout,
}

const KEYS: [(&str, Key); 27] = [
    ("name", Key::Name),
    ("description", Key::Description),
    ("prompt", Key::Prompt),
    ("model", Key::Model),
    ("modelRole", Key::ModelRole),
    ("effort", Key::Thinking),
    ("thinking", Key::Thinking),
    ("tools", Key::Tools),
    ("allowedTools", Key::Tools),
    ("toolsets", Key::Tools),
    ("disallowedTools", Key::DisallowedTools),
    ("permissionMode", Key::PermissionMode),
    ("readonly", Key::ReadOnly),
    ("maxTurns", Key::MaxTurns),
    ("background", Key::Background),
    ("isolation", Key::Isolation),
    ("skills", Key::Skills),
    ("memory", Key::Memory),
    ("mcpServers", Key::McpServers),
    ("initialPrompt", Key::InitialPrompt),
    ("omitClaudeMd", Key::OmitConventions),
    ("visibility", Key::Visibility),
    ("prefillTimeoutSeconds", Key::PrefillTimeout),
    ("emitStructuredFindings", Key::EmitFindings),
    ("allowAgents", Key::AllowAgents),
    ("agents", Key::AllowAgents),
    ("timeoutSeconds", Key::Timeout),
];

/// Narrowing keys, and other words for them whose values may be of any form.
const SYNONYMS: [(&str, &str); 3] = [
    ("tools", "allow allowed allowtools enabledtools permittedtools includetools"),
    (
        "disallowedTools",
        "deny denied disallow disallowed denytools deniedtools blockedtools disabledtools \
         excludetools excludedtools forbiddentools",
    ),
    ("permissionMode", "permission permissions sandboxmode"),
];

/// Common elsewhere, and of no effect here.
const FOREIGN: &str = "color hooks handoffs target metadata argumenthint userinvocable \
    disablemodelinvocation infer version author license category tags temperature mode emoji";

impl Key {
    pub fn of(written: &str) -> Option<Self> {
        let written = plain(written);
        KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&written)).map(|(_, key)| *key)
    }

    /// To overlook it would give the agent more than its author meant.
    pub fn narrows(self) -> bool {
        matches!(
            self,
            Self::Tools
                | Self::DisallowedTools
                | Self::PermissionMode
                | Self::ReadOnly
                | Self::AllowAgents
        )
    }

    /// The narrowing key that an unknown one is a slip for.
    pub fn meant_by(written: &str) -> Option<&'static str> {
        const SHORT: usize = 8;
        let written = plain(written);
        let is_near = |name: &str| {
            let slips = if name.len() < SHORT { 1 } else { 2 };
            written.len().abs_diff(name.len()) <= slips
                && strsim::osa_distance(&written, &name.to_lowercase()) <= slips
        };
        let narrowing = KEYS.iter().filter(|(name, key)| key.narrows() && *name != "agents");
        let synonym = SYNONYMS.iter().find(|(_, words)| words.split(' ').any(|it| it == written));
        synonym.map(|it| it.0).or_else(|| narrowing.map(|it| it.0).rfind(|name| is_near(name)))
    }
}

pub fn is_foreign(written: &str) -> bool {
    let written = plain(written);
    FOREIGN.split(' ').any(|name| name == written)
}

/// In lower case, with nothing between its words.
pub fn plain(written: &str) -> String {
    written.chars().filter(|it| !"_- ".contains(*it)).flat_map(char::to_lowercase).collect()
}
