//! `layby init`. Each answer is tried before anything is written.

mod ask;
mod edit;
mod model;
mod platform;

use std::process::ExitCode;

use serde_json::json;

use self::edit::Setting;
use super::doctor::Checked;
use super::tint::Tint;
use super::{Fault, Output};
use crate::config::{Config, Home};

struct Interview<'a> {
    home: &'a Home,
    output: Output,
    settings: Vec<Setting>,
    checks: Vec<Checked>,
}

pub async fn run(home: &Home, output: Output) -> Result<ExitCode, Fault> {
    let config = &Config::preview(home)?;
    ask::tell(&format!("Setting up {}.", home.root().display()));
    ask::tell(
        "A secret can be typed, and then gets a private file, or given as env:NAME or file:PATH.",
    );
    let mut interview = Interview { home, output, settings: Vec::new(), checks: Vec::new() };
    interview.settle("model", || model::ask(home, config), model::check).await?;
    interview.settle("chat", || platform::ask(config), platform::check).await?;

    let Interview { settings, checks, .. } = interview;
    let changed = !settings.is_empty() || !home.config().exists();
    edit::save(home, settings)?;
    let (ok, path) = (checks.iter().all(Checked::is_ok), home.config());
    output.show(&json!({"ok": ok, "config": path, "changed": changed, "items": checks}), || {
        let next = match ok {
            true => "`layby chat` talks to the agent, and `layby serve` runs the service.",
            false => "A check failed. Mend that, and run `layby init` again.",
        };
        let done = if changed { "is written" } else { "is unchanged" };
        format!("\n{} {done}.\n{next}", path.display())
    });
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Interview<'_> {
    /// Asks until the answers pass their check, or the person gives up.
    async fn settle(
        &mut self,
        subject: &'static str,
        ask: impl Fn() -> Result<Vec<Setting>, Fault>,
        check: impl AsyncFn(&Config) -> Vec<Checked>,
    ) -> Result<(), Fault> {
        loop {
            let wanted = [self.settings.clone(), ask()?].concat();
            let mut options = vec![("again", "answer anew"), ("skip", "go on without it")];
            let checks = match edit::preview(self.home, &wanted) {
                Ok(config) => {
                    options.push(("save", "write it all the same"));
                    check(&config).await
                }
                Err(error) => {
                    vec![Checked::new(subject, false, error.into_problem())]
                }
            };
            for checked in &checks {
                let tint = if checked.is_ok() { Tint::Good } else { Tint::Bad };
                self.output.tinted(&[(tint, checked.line())]);
            }
            let is_good = checks.iter().all(Checked::is_ok);
            match if is_good { "save" } else { ask::choice("That failed. What now?", &options)? } {
                "again" => continue,
                "save" => self.settings = wanted,
                _ => {}
            }
            self.checks.extend(checks);
            return Ok(());
        }
    }
}
