//! Adding settings to `layby.toml`, with all else in it kept as it is written.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use crate::catalog::STARTER_AGENTS;
use crate::cli::{Fault, host};
use crate::config::{Config, ConfigError, Home, read_text, real_path};
use crate::domain::limits;

const SECRETS: &str = "secrets";

#[derive(Clone)]
pub struct Setting {
    /// Its tables and its key, with dots between.
    path: String,
    value: Value,
    /// The secret itself, which belongs in a file of its own.
    is_secret: bool,
}

impl Setting {
    pub fn plain(path: String, value: impl Into<Value>) -> Self {
        Self { path, value: value.into(), is_secret: false }
    }

    pub fn secret(path: String, written: String) -> Self {
        let is_reference =
            ["env:", "file:"].iter().any(|it| written.to_lowercase().starts_with(it));
        Self { path, value: written.into(), is_secret: !is_reference }
    }

    /// `None` if one of its tables is something else.
    fn apply(&self, document: &mut DocumentMut) -> Option<()> {
        let (tables, key) = self.path.rsplit_once('.')?;
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for name in tables.split('.') {
            let (name, mut new) = (spelling(table, name), Table::new());
            new.set_implicit(true);
            table = table.entry(&name).or_insert(Item::Table(new)).as_table_like_mut()?;
        }
        let (key, mut value) = (spelling(table, key), self.value.clone());
        match table.get_mut(&key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(&key, Item::Value(value))),
        }
        Some(())
    }
}

/// The config's keys may be in any letter case.
fn spelling(table: &dyn TableLike, key: &str) -> String {
    let mut keys = table.iter().map(|(own, _)| own);
    keys.find(|own| own.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned()
}

fn document(home: &Home) -> Result<DocumentMut, ConfigError> {
    let path = home.config();
    let text = path.exists().then(|| read_text(&path, limits::SETTINGS_FILE)).transpose()?;
    // Only the message, since the line may hold a secret.
    let fault = |error: toml_edit::TomlError| ConfigError::in_file(&path, error.message());
    text.unwrap_or_default().parse().map_err(fault)
}

fn edited(home: &Home, settings: &[Setting]) -> Result<String, ConfigError> {
    let mut document = document(home)?;
    for setting in settings {
        let problem = || format!("{} cannot be set, since no table can hold it", setting.path);
        let applied = setting.apply(&mut document);
        applied.ok_or_else(|| ConfigError::in_file(&home.config(), problem()))?;
    }
    Ok(document.to_string())
}

/// `wanted`, with a number if the config has such a provider already.
pub fn free_provider_name(home: &Home, wanted: &str) -> Result<String, ConfigError> {
    let document = document(home)?;
    let providers = document.get(&spelling(document.as_table(), "providers"));
    let providers = providers.and_then(Item::as_table_like);
    let is_free = |name: &String| providers.is_none_or(|it| !it.contains_key(&spelling(it, name)));
    Ok(numbered(wanted).find(is_free).unwrap_or_default())
}

fn numbered(name: &str) -> impl Iterator<Item = String> {
    [name.to_owned()].into_iter().chain((2_u32..).map(move |number| format!("{name}-{number}")))
}

/// The config as it would be. Nothing is written.
pub fn preview(home: &Home, settings: &[Setting]) -> Result<Config, ConfigError> {
    Config::preview_of(home, &edited(home, settings)?)
}

pub fn save(home: &Home, mut settings: Vec<Setting>) -> Result<(), Fault> {
    if !home.config().exists() && home.service_address().is_none() {
        home.prepare(&host::lock(home)?, STARTER_AGENTS)?;
    }
    if settings.is_empty() {
        return Ok(());
    }
    for setting in settings.iter_mut().filter(|it| it.is_secret) {
        setting.value = format!("file:{}", store_secret(home, setting)?).into();
    }
    // A running service reads the file at any moment, so it changes in one step.
    let (path, text) = (real_path(&home.config()), edited(home, &settings)?);
    let draft = path.with_added_extension(format!("{}.partial", std::process::id()));
    let replace = || {
        create(&draft, &text)?;
        if let Ok(old) = path.metadata() {
            fs::set_permissions(&draft, old.permissions())?;
        }
        fs::rename(&draft, &path)
    };
    let replaced = replace().inspect_err(|_| drop(fs::remove_file(&draft)));
    replaced.map_err(|error| cannot_write(&path, &error))
}

/// Returns its path from the home.
fn store_secret(home: &Home, setting: &Setting) -> Result<String, Fault> {
    let is_free = |name: &String| home.root().join(name).symlink_metadata().is_err();
    let name = numbered(&format!("{SECRETS}/{}", setting.path)).find(is_free).unwrap_or_default();
    let (path, secret) = (home.root().join(&name), setting.value.as_str().unwrap_or_default());
    let folder = DirBuilder::new().recursive(true).mode(0o700).create(home.root().join(SECRETS));
    let stored = folder.and_then(|()| create(&path, &format!("{secret}\n")));
    stored.map(|()| name).map_err(|error| cannot_write(&path, &error))
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

fn cannot_write(path: &Path, error: &io::Error) -> Fault {
    Fault::Failed(format!("cannot write {}: {error}", path.display()))
}
