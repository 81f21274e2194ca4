//! A home, a project and a set of variables to load a configuration in.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use trunkline_gateway::config::{Config, ConfigError, Environment};

/// Stands for `/`. Has `home/`, and `project/` as its current directory.
pub(crate) struct Machine {
    root: TempDir,
    pub(crate) environment: Environment,
}

impl Machine {
    pub(crate) fn new(variables: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let [home, project] = ["home", "project"].map(|name| root.path().join(name));
        fs::create_dir(&home).unwrap();
        fs::create_dir(&project).unwrap();
        let environment = (variables.iter())
            .fold(Environment::new(home, project).with_root(root.path()), |all, (name, value)| {
                all.with_var(name, value)
            });
        Self { root, environment }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn text_path(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().into()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn try_load(
        &self,
        name: &str,
        content: impl AsRef<[u8]>,
    ) -> Result<Config, ConfigError> {
        Config::load_with(&self.write(name, content), &self.environment)
    }

    #[track_caller]
    pub(crate) fn load(&self, name: &str, content: impl AsRef<[u8]>) -> Config {
        self.try_load(name, content).unwrap_or_else(|error| panic!("{error}"))
    }
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
