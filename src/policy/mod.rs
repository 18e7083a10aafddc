//! May this call run, and who may say so? Pure: a decision depends on its arguments alone.

pub mod shell;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::domain::{Authority, Digest, Permission, Person};

/// What a policy file says.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyFile {
    /// A tool's name, or the start of names followed by `*`.
    #[serde(default)]
    pub tools: BTreeMap<String, Permission>,
}

/// One audience's policy.
#[derive(Debug, Clone)]
pub struct Policy {
    tools: BTreeMap<String, Permission>,
    /// Identifies this version in the audit.
    pub digest: Digest,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub effect: Permission,
    /// What made the decision.
    pub rules: Vec<String>,
}

impl Decision {
    pub fn deny(rule: &str) -> Self {
        Self { effect: Permission::Deny, rules: vec![rule.to_owned()] }
    }
}

impl Policy {
    pub fn new(file: PolicyFile) -> Result<Self, String> {
        let misplaced = |key: &&String| key.strip_suffix('*').unwrap_or(key).contains('*');
        if let Some(key) = file.tools.keys().find(misplaced) {
            return Err(format!("`{key}` under [tools]: `*` can stand only at the end of a name"));
        }
        Ok(Self { digest: Digest::of(&file.tools), tools: file.tools })
    }

    /// A tool's own entry decides. Failing that the strictest pattern does, and failing
    /// that the tool is denied.
    pub fn decide(&self, tool: &str) -> Decision {
        let tool = tool.to_ascii_lowercase();
        let covers = |key: &str| key.strip_suffix('*').is_some_and(|start| tool.starts_with(start));
        let strictest_pattern =
            || self.tools.iter().filter(|(key, _)| covers(key)).max_by_key(|(_, effect)| **effect);
        match self.tools.get_key_value(&tool).or_else(strictest_pattern) {
            Some((key, effect)) => {
                Decision { effect: *effect, rules: vec![format!("tools.{key}")] }
            }
            None => Decision::deny("unlisted"),
        }
    }
}

/// Only the requester answers; being admin gives no say.
pub fn may_answer(person: &Person, request: &Authority) -> bool {
    person.is(&request.requester)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Permission::{Allow, Ask, Deny};

    fn policy(tools: &[(&str, Permission)]) -> Result<Policy, String> {
        let tools = tools.iter().map(|(key, effect)| (key.to_string(), *effect)).collect();
        Policy::new(PolicyFile { tools })
    }

    #[test]
    fn a_name_beats_patterns_and_the_strictest_pattern_wins() {
        let policy =
            policy(&[("file_*", Allow), ("file_w*", Ask), ("f*", Allow), ("file_wc", Allow)])
                .unwrap();
        for (tool, effect, rule) in [
            ("file_write", Ask, "tools.file_w*"),
            ("file_wc", Allow, "tools.file_wc"),
            ("shell", Deny, "unlisted"),
        ] {
            assert_eq!(policy.decide(tool), Decision { effect, rules: vec![rule.into()] });
        }
    }

    #[test]
    fn a_pattern_that_could_never_match_is_an_error() {
        assert!(policy(&[("*_write", Deny)]).unwrap_err().contains("`*_write`"));
    }
}
