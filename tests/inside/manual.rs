//! The manual's examples of `layby.toml`. They name real hosts, so they are loaded here and not
//! served. `tests/it/manual.rs` has its other examples.

#[path = "../support/manual.rs"]
mod pages;

use regex::Regex;
use toml_edit::{DocumentMut, Item, TableLike};

use self::pages::{TomlFile, examples};
use crate::config::{Config, Home};

/// What an example may take for granted.
const BASE: &str = "
[providers.claude]
kind = 'anthropic'
price = { input = 1, output = 1 }
[providers.local]
kind = 'openai'
price = { input = 0, output = 0 }
[models]
main = 'local/any'
[people.alice]
roles = ['oncall', 'finance']
[chat.slack]
bot_token = 'a-token'
app_token = 'another'
";

fn fill_in(table: &mut dyn TableLike, base: &dyn TableLike) {
    for (key, usual) in base.iter() {
        match (table.get_mut(key).map(Item::as_table_like_mut), usual.as_table_like()) {
            (Some(Some(own)), Some(usual)) => fill_in(own, usual),
            (Some(_), _) => {}
            (None, _) => drop(table.insert(key, usual.clone())),
        }
    }
}

#[test]
fn every_example_of_the_config_loads() {
    let folder = tempfile::TempDir::new().unwrap();
    let home = Home::at(Some(folder.path().to_owned())).unwrap();
    let (base, secret) = (BASE.parse::<DocumentMut>().unwrap(), r#""(env|file):[^"]*""#);
    let mut all = examples("toml");
    all.retain(|example| example.toml_file() == TomlFile::Config);
    assert!(all.len() > 20);
    for example in all {
        let text = Regex::new(secret).unwrap().replace_all(&example.text, "'c2VjcmV0c2VjcmV0'");
        let mut config: DocumentMut = text.parse().unwrap();
        fill_in(config.as_table_mut(), base.as_table());
        let problem = Config::preview_of(&home, &config.to_string()).err();
        assert_eq!(problem, None, "{}:\n{}", example.page, example.text);
    }
}
