//! Which of the gateway's variables a server inherits.
//!
//! One gateway holds the credentials of all its servers. So a variable that a file names for one
//! server, or for the gateway, is withheld from every server that doesn't name it too.

use trunkline_redact::names::is_secret_setting;
use trunkline_redact::{Redactor, TextKind};

use crate::variables::{
    is_name_character, looks_like_variable, placeholders, references, split_name,
};
use crate::{Environment, Fault, Node, ServerConfig, Transport, Value};

/// The variables that a program needs to find other programs, its files, its locale and the
/// network.
const BASE: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS";

const BASE_ON_WINDOWS: &str = "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT \
    PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) SYSTEMDRIVE SYSTEMROOT \
    TEMP TMP USERNAME USERPROFILE WINDIR";

/// These describe the machine, so they aren't withheld even if an entry refers to one.
const MACHINE: &str = "PWD TEMP TMP HOSTNAME UID DISPLAY WAYLAND_DISPLAY XAUTHORITY \
    DBUS_SESSION_BUS_ADDRESS DOCKER_HOST DOCKER_CONTEXT LD_LIBRARY_PATH DYLD_LIBRARY_PATH \
    JAVA_HOME DOTNET_ROOT GOPATH GOROOT CARGO_HOME RUSTUP_HOME HOMEBREW_PREFIX \
    NODE_PATH NODE_OPTIONS NVM_DIR NVM_BIN VOLTA_HOME PNPM_HOME BUN_INSTALL ASDF_DATA_DIR \
    PYTHONPATH PYTHONHOME PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX CLAUDE_PROJECT_DIR";

/// Gemini CLI withholds a variable that has one of these in its name.
const GEMINI_SECRET_WORDS: &str = "TOKEN SECRET PASSWORD PASSWD KEY AUTH CREDENTIAL CREDS PRIVATE CERT \
    CLIENT_ID DB_URI CONNECTION_STRING DATABASE_URL WEBHOOK_URL ACCOUNT_SID TENANT_ID";

/// A longer word in a name is more likely part of an API key.
const MAX_WORD_LENGTH: usize = 15;

/// The key of `trunkline.toml` that names variables only to keep them from its servers.
pub(crate) const WITHHOLD_KEY: &str = "withhold_env";
/// The keys whose values are names of variables.
const NAME_KEYS: [&str; 5] =
    [WITHHOLD_KEY, "env_vars", "env_keys", "bearer_token_env_var", "env_http_headers"];

/// How much of the gateway's environment a server gets, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Inheritance {
    Base,
    NoSecrets,
    All,
}

impl Inheritance {
    const NO_SECRETS: &str = "no-secrets";

    /// Reads `inherit_env`.
    pub(crate) fn read(node: &Node) -> Result<Self, Fault> {
        match node.text() {
            Ok(Self::NO_SECRETS) => Ok(Self::NoSecrets),
            Ok(_) => Err(node.invalid(r#"write true or false without quotes, or "no-secrets""#)),
            Err(_) => Ok(if node.flag()? { Self::All } else { Self::Base }),
        }
    }

    /// The value to write for `inherit_env`, unless it is the default.
    pub(crate) fn written(self) -> Option<serde_json::Value> {
        match self {
            Self::Base => None,
            Self::NoSecrets => Some(Self::NO_SECRETS.into()),
            Self::All => Some(true.into()),
        }
    }

    pub(crate) fn apply(self, server: &mut ServerConfig, environment: &Environment) {
        let Transport::Stdio { inherit_env, .. } = &mut server.transport else { return };
        *inherit_env = self != Self::Base;
        if self == Self::NoSecrets {
            let is_secret = |name: &&str| {
                !is_base(name)
                    && (is_withheld_by_gemini(name)
                        || environment.var(name).is_some_and(has_secret))
            };
            server.withheld_env.extend(environment.names().filter(is_secret).map(String::from));
            server.withheld_env.sort();
        }
    }
}

/// Whether every server gets it. Case is ignored, since proxy variables come in both and Windows
/// has `Path`.
pub(crate) fn is_base(name: &str) -> bool {
    name.starts_with("LC_") || is_in(BASE, name) || (cfg!(windows) && is_in(BASE_ON_WINDOWS, name))
}

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(name))
}

pub(crate) fn is_withheld_by_gemini(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    GEMINI_SECRET_WORDS.split(' ').any(|word| name.contains(word))
}

/// Whether a text has something in the shape of a secret.
pub(crate) fn has_secret(text: &str) -> bool {
    Redactor::default().text(text, TextKind::Data) != text
}

/// The variables that an entry or a section refers to, in the syntax of any client or shell.
pub(crate) fn named_in(node: &Node, environment: &Environment) -> Vec<String> {
    NameCollector { environment, with_unset: false, found: Vec::new() }.of(node)
}

/// Like [`named_in`], but also those that are unset here, for a gateway that will run elsewhere.
pub(crate) fn named_even_unset(node: &Node, environment: &Environment) -> Vec<String> {
    NameCollector { environment, with_unset: true, found: Vec::new() }.of(node)
}

struct NameCollector<'a> {
    environment: &'a Environment,
    /// Whether a name that isn't set in `environment` counts too.
    with_unset: bool,
    found: Vec<String>,
}

impl NameCollector<'_> {
    fn of(mut self, node: &Node) -> Vec<String> {
        self.visit(node, false);
        self.found.retain(|it| !is_base(it) && !is_in(MACHINE, it) && !it.starts_with("XDG_"));
        self.found
    }

    fn visit(&mut self, node: &Node, holds_names: bool) {
        let holds_names = holds_names || NAME_KEYS.contains(&&*node.key);
        match &node.value {
            Value::Text(name) if holds_names => self.add(name),
            Value::Text(text) => {
                self.visit_text(text);
                if matches!(&*node.key, "command" | "args") {
                    self.visit_words(text);
                }
            }
            Value::List(items) => {
                items.iter().for_each(|item| self.visit(item, holds_names));
                // As in `docker run -e NAME`.
                let words: Vec<_> = items.iter().filter_map(|item| item.text().ok()).collect();
                for pair in words.windows(2).filter(|pair| matches!(pair[0], "-e" | "--env")) {
                    self.add(pair[1]);
                }
            }
            Value::Table(members) => {
                for member in members {
                    // An entry that sets its own `LOG_LEVEL` says nothing about another's.
                    if &*node.key == "env" && self.sets_secret(member) {
                        self.add(&member.key);
                    }
                    self.visit(member, holds_names);
                }
            }
            _ => {}
        }
    }

    fn visit_text(&mut self, text: &str) {
        let variables = references::in_text(text).filter_map(|reference| reference.variable());
        self.found.extend(variables.chain(placeholders::variables(text)).map(String::from));
        // Gemini CLI, a shell or the server itself expands these.
        for (at, sign) in text.match_indices(['$', '%']) {
            let rest = text[at + 1..].trim_start_matches('{').trim_start_matches("env:");
            let (name, _) = split_name(rest);
            let starts_word = sign == "$" && !text[..at].ends_with(is_name_character);
            if starts_word { self.add(name) } else { self.add_if_set(name) }
        }
    }

    /// Whether a member of `env` is a secret, by its name, its value there, or its value in the
    /// gateway.
    fn sets_secret(&self, variable: &Node) -> bool {
        let values = [variable.text().ok(), self.environment.var(&variable.key)];
        !variable.is_null()
            && (is_secret_setting(&variable.key) || values.into_iter().flatten().any(has_secret))
    }

    /// Finds names that are bare words, as in `--token-from GITHUB_TOKEN`.
    fn visit_words(&mut self, text: &str) {
        for piece in text.split_inclusive(|c| !is_name_character(c)) {
            let word = piece.trim_end_matches(|c| !is_name_character(c));
            let is_read = word.contains('_') && !piece.ends_with('=');
            if !word.contains(char::is_lowercase) && (is_read || is_secret_setting(word)) {
                self.add_if_set(word);
            }
        }
    }

    /// Adds a word that should be a variable's name, unless it looks like a pasted API key.
    fn add(&mut self, name: &str) {
        let is_name = looks_like_variable(name, false)
            && (name.contains('_') || !name.contains(char::is_numeric))
            && name.split('_').all(|word| word.len() <= MAX_WORD_LENGTH);
        if self.with_unset && is_name {
            self.found.push(name.into());
        } else {
            self.add_if_set(name);
        }
    }

    /// Adds a doubtful word only if such a variable exists. It may be a secret, which mustn't be
    /// kept.
    fn add_if_set(&mut self, name: &str) {
        self.found.extend(self.environment.var_os(name).map(|_| name.to_owned()));
    }
}
