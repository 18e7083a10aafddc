//! The plans for what is no shell command: a script's interpreter, and an MCP server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use secrecy::ExposeSecret;
use uuid::Uuid;

use super::closed::Closed;
use super::{Plan, Reach, Sandbox, Scratch, Wiring, environment};
use crate::config::{Launch, Resources, real_path};
use crate::domain::{Confinement, limits};

const WHERE_IT_IS: &str =
    "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))";

/// Its real program, and the folders of its library. A name on `PATH` may be only a shim.
#[derive(Clone)]
pub struct Interpreter(String, [PathBuf; 2]);

pub fn find(name: &str, search_path: &[PathBuf]) -> Option<PathBuf> {
    search_path.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

impl Sandbox {
    pub fn has_python(&self) -> bool {
        self.python.is_some()
    }

    fn interpreter(&self) -> Result<Interpreter, String> {
        if let Some(known) = self.interpreter.get() {
            return Ok(known.clone());
        }
        let python = self.python.as_ref().ok_or("there is no python3 on the service's PATH")?;
        let fault = |error: &dyn std::fmt::Display| format!("{}: {error}", python.display());
        let asked = Command::new(python)
            .args(["-I", "-c", WHERE_IT_IS])
            .current_dir("/")
            .stdin(Stdio::null())
            .output();
        let (program, own, base): (String, PathBuf, PathBuf) =
            serde_json::from_slice(&asked.map_err(|it| fault(&it))?.stdout)
                .map_err(|_| fault(&"it is no Python 3"))?;
        Ok(self.interpreter.get_or_init(|| Interpreter(program, [own, base])).clone())
    }

    fn bare_plan(&self, program: Vec<String>, wiring: Wiring, home: Option<&Path>) -> Plan {
        let folder = real_path(&self.home.scratch()).join(Uuid::now_v7().to_string());
        Plan {
            program,
            wiring,
            directory: folder.clone(),
            environment: environment::variables(
                &self.search_path,
                home.unwrap_or(&folder),
                &folder,
                false,
            ),
            scratch: Scratch { folder, links: BTreeMap::new() },
            reach: None,
            resources: self.resources,
            required: false,
            definitions: Default::default(),
        }
    }

    /// It can read the system's files, but none in `roots` even where they lie among those. It blocks.
    pub(in crate::tools) fn script_plan(
        &self,
        boot: &str,
        roots: &[PathBuf],
        is_sealed: bool,
    ) -> Result<Plan, String> {
        let Interpreter(program, prefixes) = self.interpreter()?;
        let kept_out = [self.secrets.files(), roots, &["/proc".into(), "/sys".into()]].concat();
        let closed = Closed::new(&self.home, self.user_home.as_deref(), &kept_out, &[]);
        let mut reach = Reach { is_sealed: true, ..self.system_reach(&closed) };
        for part in prefixes
            .iter()
            .flat_map(|prefix| ["bin", "lib", "lib64", "pyvenv.cfg"].map(|it| prefix.join(it)))
        {
            closed.open_around(&real_path(&part), &mut reach);
        }
        let mut plan = self.bare_plan(
            [&program, "-B", "-s", "-u", "-c", boot].map(str::to_owned).into(),
            Wiring::Script,
            None,
        );
        plan.environment.extend(
            [("PYTHONHASHSEED", "0"), ("PYTHONUTF8", "1")]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        let resources = Resources {
            memory_bytes: Some(limits::SCRIPT_MEMORY as u64),
            file_bytes: Some(limits::SCRIPT_MEMORY as u64),
            // For threads that go on while it waits for a call, when its clock stands still.
            cpu_seconds: Some(2 * limits::SCRIPT_TIME.as_secs()),
            ..self.resources
        };
        Ok(Plan { reach: Some(reach), resources, required: is_sealed, ..plan })
    }

    /// `own` is its `HOME`, which lasts. It blocks.
    pub(in crate::tools) fn server_plan(
        &self,
        launch: &Launch,
        own: &Path,
        instructions: &[PathBuf],
    ) -> Result<Plan, String> {
        let Launch { command, environment, roots, read_roots, network, sandbox } = launch;
        std::fs::create_dir_all(own).map_err(|error| format!("{}: {error}", own.display()))?;
        let mut reach = match roots {
            Some(roots) => {
                let real = |paths: &[PathBuf]| paths.iter().map(|it| real_path(it)).collect();
                self.reach(
                    &Confinement {
                        writable: real(roots),
                        readable: real(read_roots),
                        ..Confinement::default()
                    },
                    instructions,
                )?
            }
            None => Closed::new(
                &self.home,
                self.user_home.as_deref(),
                self.secrets.files(),
                instructions,
            )
            .all_else(),
        };
        reach.write.push(real_path(own));
        let mut plan = self.bare_plan(command.clone(), Wiring::Server, Some(own));
        plan.environment.extend(
            environment
                .iter()
                .map(|(name, value)| (name.clone(), value.expose_secret().to_owned())),
        );
        Ok(Plan {
            directory: self.home.root().to_owned(),
            reach: sandbox.then_some(Reach { network: *network, ..reach }),
            resources: Resources { cpu_seconds: None, ..self.resources },
            ..plan
        })
    }
}
