//! The secrets that seal state. Every instance that has one of them can open what another sealed.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::{fmt, fs};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tempfile::NamedTempFile;

use crate::Environment;
use crate::state_dir::write_synced;

const VARIABLE: &str = "TRUNKLINE_SECRET";
const MIN_LENGTH: usize = 32;

/// The first line of the file is this and the version; the second is the secret.
const FORMAT: &str = "trunkline-secret";
const VERSION: &str = "1";

/// The current secret, and retired ones that still open what they sealed. Never empty.
#[derive(Clone)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Reads `TRUNKLINE_SECRET`, or else the secret in `state_dir`, which is generated on first
    /// use.
    pub fn load(state_dir: &Path) -> io::Result<Self> {
        Self::load_with(state_dir, &Environment::process())
    }

    /// Like [`Secrets::load`], with the variables given.
    pub fn load_with(state_dir: &Path, environment: &Environment) -> io::Result<Self> {
        if let Some(list) = environment.var_os(VARIABLE) {
            return Self::from_list(list.to_str().ok_or_else(|| invalid("is not UTF-8 text"))?);
        }
        let path = state_dir.join("secret");
        let stored = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                generate(state_dir, &path).and_then(|()| fs::read_to_string(&path))
            }
            stored => stored,
        };
        stored.and_then(|text| Self::from_file(&text)).map_err(|error| {
            let message = format!("can't use the secret in {path:?}: {error}; or set {VARIABLE}");
            io::Error::new(error.kind(), message)
        })
    }

    /// Every secret, the current one first.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The secret that seals and signs.
    pub fn current(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    fn from_list(list: &str) -> io::Result<Self> {
        let secrets: Vec<_> = list.split(',').map(|secret| secret.trim().to_owned()).collect();
        match secrets.iter().position(|secret| is_short(secret)) {
            None => Ok(Self(secrets)),
            Some(index) => Err(invalid(&format!(
                "needs {MIN_LENGTH} characters or more in each secret, and number {} has fewer",
                index + 1
            ))),
        }
    }

    /// A file that can't be read is never replaced, since that would lose what it sealed.
    fn from_file(text: &str) -> io::Result<Self> {
        let problem = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [FORMAT, VERSION, secret] if !is_short(secret) => return Ok(Self(vec![secret.into()])),
            [FORMAT, version, ..] if version != VERSION => {
                "it has another format version; run the Trunkline that wrote it"
            }
            _ => "the file is damaged; restore it, or delete it to get a new secret",
        };
        Err(io::Error::new(ErrorKind::InvalidData, problem))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets(<{} hidden>)", self.0.len())
    }
}

fn is_short(secret: &str) -> bool {
    secret.chars().count() < MIN_LENGTH
}

fn invalid(problem: &str) -> io::Error {
    let message = format!("{VARIABLE} {problem}; make one with `openssl rand -hex 32`");
    io::Error::new(ErrorKind::InvalidInput, message)
}

/// Creates the file atomically. If several processes race, the first one's secret stays.
fn generate(directory: &Path, path: &Path) -> io::Result<()> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;

    // A named temporary file is created with mode 0600.
    let text = format!("{FORMAT} {VERSION}\n{}\n", URL_SAFE_NO_PAD.encode(random));
    match write_synced(NamedTempFile::new_in(directory)?, &text)?.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}
