//! A home, a project and a set of variables for one test of the configuration.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use trunkline_config::{Config, ConfigError, Environment, ServerConfig, Transport};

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

pub(crate) fn names(config: &Config) -> Vec<&str> {
    config.servers.iter().map(|server| server.name.as_str()).collect()
}

pub(crate) fn skipped(config: &Config) -> Vec<&str> {
    config.skipped.iter().map(|skipped| skipped.name.as_str()).collect()
}

#[track_caller]
pub(crate) fn server<'a>(config: &'a Config, name: &str) -> &'a ServerConfig {
    config.servers.iter().find(|server| server.name == name).expect(name)
}

pub(crate) struct Process {
    /// The command, then its arguments.
    pub(crate) line: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) inherit_env: bool,
    pub(crate) cwd: Option<PathBuf>,
}

#[track_caller]
pub(crate) fn process(config: &Config, name: &str) -> Process {
    match server(config, name).transport.clone() {
        Transport::Stdio { command, args, env, inherit_env, cwd, .. } => {
            Process { line: [vec![command], args].concat(), env, inherit_env, cwd }
        }
        other => panic!("{name} is {other:?}"),
    }
}

#[track_caller]
pub(crate) fn reason<'a>(config: &'a Config, name: &str) -> &'a str {
    match &server(config, name).transport {
        Transport::Unusable { reason } => reason,
        other => panic!("{name} is {other:?}"),
    }
}

pub(crate) fn http(url: &str, headers: &[(&str, &str)]) -> Transport {
    Transport::http(vec![url.into()], pairs(headers))
}

pub(crate) fn pairs<T: FromIterator<(String, String)>>(pairs: &[(&str, &str)]) -> T {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
