//! A policy file as it is written. `docs/policies.md` explains each key.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::{self, Deserializer, IntoDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::{Choice, Loan, Origin, Permission, Span, keywords};

/// A key that is not set is not serialised, so that a new key changes no stored digest.
fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

macro_rules! table {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(skip_serializing_if = "is_unset")] pub $field: $kind,)+
        }
    };
}

table! {
    PolicyFile {
        roots: Option<List<PathBuf>>,
        read_roots: Option<List<PathBuf>>,
        network: Option<bool>,
        sandbox: Option<Sandbox>,
        /// A tool's name, or the start of names followed by `*`.
        tools: BTreeMap<String, Permission>,
        ask: Asking,
        rule: Vec<RuleText>,
    }
}

keywords! {
    Sandbox { Preferred = "preferred", Required = "required" }
}

keywords! {
    Unattended { Deny = "deny", Escalate = "escalate" }
}

/// serde cannot both flatten a table and refuse unknown keys, so a rule repeats these.
macro_rules! asking {
    ($($key:ident: $kind:ty,)+) => {
        table! {
            /// How a call is asked about.
            Asking { $($key: Option<$kind>,)+ }
        }

        table! {
            RuleText {
                id: Option<String>,
                reason: Option<String>,
                effect: Option<Permission>,
                tool: Option<List<String>>,
                command: Option<List<String>>,
                read_only: Option<bool>,
                unknown: Option<bool>,
                path: Option<List<String>>,
                host: Option<List<String>>,
                arguments: BTreeMap<String, Value>,
                agent: Option<List<String>>,
                depth: Option<List<u8>>,
                requester: Option<List<String>>,
                origin: Option<List<Origin>>,
                lend: Loan,
                $($key: Option<$kind>,)+
            }
        }

        impl RuleText {
            /// Its own keys, and those of the file's `[ask]` for the rest.
            pub fn asking(&self, defaults: &Asking) -> Asking {
                Asking { $($key: self.$key.clone().or_else(|| defaults.$key.clone()),)+ }
            }

            pub fn first_asking_key(&self) -> Option<&'static str> {
                [$(self.$key.as_ref().map(|_| stringify!($key)),)+].into_iter().flatten().next()
            }
        }
    };
}

asking! {
    approvers: List<String>,
    quorum: u8,
    exclude_requester: bool,
    post_to: String,
    remind: Span,
    expires: Span,
    choices: List<Choice>,
    always_by: List<String>,
    grant_expires: Span,
    unattended: Unattended,
}

/// Written as a list, or as its only item.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct List<T>(pub Vec<T>);

/// None for a key that is not set.
pub fn items<T>(list: &Option<List<T>>) -> &[T] {
    list.as_ref().map_or(&[], |list| &list.0)
}

// By hand, because an untagged enum would hide what is wrong with an item.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for EitherForm<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a list, or a single item")
            }

            fn visit_str<E: de::Error>(self, item: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(item.into_deserializer())?])
            }

            fn visit_i64<E: de::Error>(self, item: i64) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(item.into_deserializer())?])
            }

            fn visit_seq<Items: de::SeqAccess<'de>>(
                self,
                items: Items,
            ) -> Result<Vec<T>, Items::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(EitherForm(PhantomData)).map(Self)
    }
}
