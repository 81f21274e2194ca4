//! The variables and directories that a configuration may read, as a value, so that loading one
//! doesn't depend on the state of the process.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use indexmap::IndexSet;

/// The variables and directories that a configuration is read against.
#[derive(Clone)]
pub struct Environment {
    variables: HashMap<String, OsString>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) current_dir: PathBuf,
    pub(crate) executable: Option<PathBuf>,
    pub(crate) root: PathBuf,
}

impl Environment {
    /// The environment of this process.
    pub fn process() -> Self {
        let variables =
            env::vars_os().filter_map(|(name, value)| Some((key(name.to_str()?), value))).collect();
        let current_dir = env::current_dir().unwrap_or_default();
        Self { variables, home: env::home_dir(), ..Self::new("", current_dir) }
    }

    /// An environment with no variables. Both directories should be absolute.
    pub fn new(home: impl Into<PathBuf>, current_dir: impl Into<PathBuf>) -> Self {
        Self {
            variables: HashMap::new(),
            home: Some(home.into()),
            current_dir: current_dir.into(),
            executable: env::current_exe().ok(),
            root: if cfg!(windows) { r"C:\" } else { "/" }.into(),
        }
    }

    /// Sets the directory that stands for `/`, where a client's administrator keeps settings.
    #[must_use]
    pub fn with_root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), ..self }
    }

    /// Sets a variable.
    #[must_use]
    pub fn with_var(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(key(name), value.into());
        self
    }

    /// `PATH` with only its existing, absolute directories, each once.
    pub fn search_path(&self) -> Option<String> {
        let listed = env::split_paths(self.var_os("PATH")?);
        let directories: IndexSet<_> =
            listed.filter(|it| it.is_absolute() && it.is_dir()).collect();
        Some(env::join_paths(directories).ok()?.to_string_lossy().into_owned())
    }

    /// The directory that a variable names, unless it is unset or empty.
    pub(crate) fn directory(&self, variable: &str) -> Option<PathBuf> {
        let path = self.var_os(variable).filter(|path| !path.is_empty())?;
        self.resolve(&self.current_dir, path.as_ref())
    }

    /// Where applications keep a user's settings on `os`, which is spelt as in [`env::consts::OS`].
    pub(crate) fn config_dir(&self, os: &str) -> Option<PathBuf> {
        // A relative path would depend on where a command is run.
        let named = |name| self.var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        match os {
            "windows" => named("APPDATA").or_else(|| self.at_home("AppData/Roaming")),
            "macos" => self.at_home("Library/Application Support"),
            _ => named("XDG_CONFIG_HOME").or_else(|| self.at_home(".config")),
        }
    }

    pub(crate) fn at_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(path).components().collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    /// The variables in `names` that are set, with their values.
    pub(crate) fn select(&self, names: &[String]) -> BTreeMap<String, String> {
        names.iter().filter_map(|name| Some((name.clone(), self.var(name)?.into()))).collect()
    }

    pub(crate) fn var_os(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(&key(name)).map(OsString::as_os_str)
    }

    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.var_os(name)?.to_str()
    }

    /// Makes `path` absolute, from `base` or from `~`. `None` if it needs a home and there is none.
    pub(crate) fn resolve(&self, base: &Path, path: &Path) -> Option<PathBuf> {
        let joined = match path.strip_prefix("~") {
            Ok(rest) => self.home.as_ref()?.join(rest),
            Err(_) => base.join(path),
        };
        Some(joined.components().collect())
    }

    pub(crate) fn is_home(&self, directory: &Path) -> bool {
        self.home.as_deref().is_some_and(|home| same_file(home, directory))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("home", &self.home)
            .field("current_dir", &self.current_dir)
            .finish_non_exhaustive()
    }
}

/// The root of the git repository that holds `path`.
pub(crate) fn repository(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// Windows ignores case in a variable's name.
fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

/// Whether two paths lead to the same place, through links too.
pub(crate) fn same_file(a: &Path, b: &Path) -> bool {
    a == b || matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

pub(crate) fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
