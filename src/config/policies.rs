use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::{ConfigError, Home, Stamp, read_toml};
use crate::domain::Audience;
use crate::policy::Policy;

/// The policy files. Each is looked at whenever it is asked for, so an edit governs the very next call.
pub struct Policies {
    personal: Watched,
    team: Watched,
    public: Watched,
}

struct Watched {
    path: PathBuf,
    last: Mutex<(Stamp, Arc<Policy>)>,
}

impl Policies {
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let watch = |audience| {
            let path = home.policy(audience);
            Ok(Watched { last: Mutex::new((Stamp::of(&path), read(&path)?)), path })
        };
        Ok(Self {
            personal: watch(Audience::Personal)?,
            team: watch(Audience::Team)?,
            public: watch(Audience::Public)?,
        })
    }

    pub fn in_force(&self, audience: Audience) -> Arc<Policy> {
        let Watched { path, last } = match audience {
            Audience::Personal => &self.personal,
            Audience::Team => &self.team,
            Audience::Public => &self.public,
        };
        let stamp = Stamp::of(path);
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.0 != stamp {
            last.0 = stamp;
            match read(path) {
                Ok(policy) => last.1 = policy,
                Err(error) => tracing::error!("{error}; the last good policy stays in force"),
            }
        }
        last.1.clone()
    }
}

fn read(path: &Path) -> Result<Arc<Policy>, ConfigError> {
    Policy::new(read_toml(path)?)
        .map(Arc::new)
        .map_err(|problem| ConfigError::in_file(path, problem))
}
