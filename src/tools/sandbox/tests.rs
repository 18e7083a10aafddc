//! From a confinement to a plan. `tests/it/supervisor.rs` goes on from there.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;
use crate::domain::Loan;

/// A user's home with Layby's in it.
struct Machine {
    _folder: TempDir,
    root: PathBuf,
    sandbox: Sandbox,
}

impl Machine {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let files = ".layby/admin.token .layby/policies/public.toml .layby/sessions/other/a \
            .layby/workspace/a .kube/config .ssh/id keys/api keys/readme notes/a";
        for file in files.split(' ').map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "some-value").unwrap();
        }
        let home = Home::at(Some(root.join(".layby"))).unwrap();
        let mut secrets = Secrets::new(home.root());
        secrets.add_lendable("API", "file:../keys/api").unwrap();
        secrets.add_lendable("OTHER", "another-value").unwrap();
        let sandbox = Sandbox::new(&home, &SandboxConfig::default(), &secrets);
        Self {
            _folder: folder,
            sandbox: Sandbox { user_home: Some(root.clone()), ..sandbox },
            root,
        }
    }

    fn plan(&self, confinement: Confinement) -> Result<Plan, String> {
        self.sandbox.plan(uuid::Uuid::now_v7().into(), "true".into(), &confinement, &[])
    }

    fn lend(&self, path: &str) -> Result<Plan, String> {
        let loan = Loan { paths: [self.root.join(path)].into(), ..Loan::default() };
        self.plan(Confinement { loan, ..Confinement::default() })
    }

    fn write_to(&self, root: &str) -> Result<Plan, String> {
        self.plan(Confinement { writable: vec![self.root.join(root)], ..Confinement::default() })
    }

    fn reads(&self, plan: &Plan, path: &str) -> bool {
        plan.reach.as_ref().unwrap().read.iter().any(|open| self.root.join(path).starts_with(open))
    }
}

#[test]
fn a_plan_has_what_is_lent_and_no_more() {
    let machine = Machine::new();
    let lend = |name: &str| {
        let sockets = [machine.root.join("agent.sock")].into();
        let loan = Loan { secrets: [name.to_owned()].into(), sockets, ..Loan::default() };
        machine.plan(Confinement {
            loan,
            network: true,
            sandbox_required: true,
            ..Confinement::default()
        })
    };
    let plan = lend("API").unwrap();
    assert_eq!(
        (plan.environment["API"].as_str(), plan.environment.get("OTHER")),
        ("some-value", None)
    );
    assert_eq!(plan.reach.as_ref().unwrap().sockets, [machine.root.join("agent.sock")]);
    assert!(plan.reach.as_ref().unwrap().network && plan.required);
    assert!(lend("api").err().unwrap().contains("api, which is not under [secrets]"));

    let next = machine.plan(Confinement::default()).unwrap();
    assert!(
        !next.environment.contains_key("API") && next.reach.as_ref().unwrap().sockets.is_empty()
    );
    assert!(!next.reach.as_ref().unwrap().network && !next.required);
}

#[test]
fn a_lent_path_is_readable_and_in_its_usual_place_below_home() {
    let machine = Machine::new();
    let plan = machine.lend(".kube/config").unwrap();
    assert!(machine.reads(&plan, ".kube/config") && plan.reach.as_ref().unwrap().write.is_empty());
    assert!(!machine.reads(&machine.lend("notes").unwrap(), ".kube/config"));
    plan.scratch.create().unwrap();
    assert!(Path::new(&plan.environment["HOME"]).join(".kube/config").is_file());
    plan.scratch.remove();
    assert!(machine.root.join(".kube/config").is_file() && !plan.scratch.folder.exists());
}

#[test]
fn no_loan_opens_our_own_files() {
    let machine = Machine::new();
    symlink("../.layby/admin.token", machine.root.join("notes/link")).unwrap();
    for path in [
        ".layby",
        ".layby/admin.token",
        ".layby/store/db",
        ".layby/sessions/other",
        "keys/api",
        "notes/link",
    ] {
        assert!(machine.lend(path).err().unwrap().contains("cannot be lent"), "{path}");
    }
    let plan = machine.lend("").unwrap();
    assert!(machine.reads(&plan, "keys/readme"));
    for closed in [".layby/admin.token", ".layby/sessions/other/a", "keys/api", ".ssh/id"] {
        assert!(!machine.reads(&plan, closed), "{closed}");
    }
}

#[test]
fn a_writable_root_holds_nothing_that_must_stay_as_it_is() {
    let machine = Machine::new();
    for root in
        ["", "keys", ".layby", ".layby/agents/more", ".layby/sessions/other", ".layby/scratch"]
    {
        assert!(machine.write_to(root).is_err(), "{root}");
    }
    for root in ["notes", ".layby/workspace", ".layby/sessions/s/subagents/r/artifacts"] {
        assert!(machine.write_to(root).is_ok(), "{root}");
    }

    // The policy is in one root, by way of a link in another, and does not exist yet.
    symlink("../workspace/link", machine.root.join(".layby/policies/team.toml")).unwrap();
    symlink("../../notes/team.toml", machine.root.join(".layby/workspace/link")).unwrap();
    assert!(machine.write_to("notes").err().unwrap().contains("notes/team.toml must stay"));
    assert!(machine.write_to(".layby/workspace").err().unwrap().contains("link must stay"));
}
