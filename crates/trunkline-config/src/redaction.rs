//! Keeps an entry's secrets out of the log, even when the server prints them as it fails.

use std::borrow::Cow;
use std::sync::Arc;

use trunkline::{Error, KnownSecrets};
use trunkline_redact::command::{mask_argument, mask_arguments, masked_part};
use trunkline_redact::names::{inherited_secrets, is_secret_setting};
use trunkline_redact::{MASK, REDACTED, Redactor, TextKind, escape, secrets_in};

use crate::{ServerConfig, Transport};

/// The shortest value that is hidden for a variable without a secret's name. A shorter one is more
/// likely a mode or a number.
const MIN_ORDINARY_VALUE: usize = 8;
/// A short password such as `postgres` may appear in a description by chance. Hiding it there would
/// give it away, and the pin wouldn't match for someone with another password.
const MIN_UNPINNED_SECRET: usize = 16;

impl ServerConfig {
    /// The command as the file spells it, with what looks like a literal credential hidden. Empty
    /// unless the server is on stdio.
    pub fn command_line(&self) -> String {
        let Transport::Stdio { command, .. } = &self.transport else { return String::new() };
        let shown = arguments(self).into_iter().map(|(_, shown)| shown);
        std::iter::once(command.clone()).chain(shown).collect::<Vec<_>>().join(" ")
    }

    /// A redactor that knows this entry's secrets, and those that its server inherits.
    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        secrets(self).iter().for_each(|(secret, mark)| redactor.known().add(secret, mark));
        if let Transport::Stdio { inherit_env: true, .. } = self.transport {
            redactor.add_inherited();
        }
        redactor
    }

    /// The error without this entry's secrets, and safe to print on a terminal.
    pub fn redact_error(&self, error: &Error) -> Error {
        let redactor = self.redactor();
        let clean = |text: &str, kind| escape::lines(&redactor.text(text, kind));
        let redacted = Error::new(error.outcome(), clean(error.message(), TextKind::Sentence));
        error.details().fold(redacted, |error, (label, text)| {
            let is_from_server = matches!(label, "body" | "stderr");
            let kind = if is_from_server { TextKind::Data } else { TextKind::Documentation };
            error.with_detail(label, clean(text, kind))
        })
    }

    /// The credentials in a stdio server's arguments and variables, for a trace to hide inside
    /// messages. Other values, such as a directory, must stay readable there. An HTTP server has
    /// none here, since its [`Address`](trunkline::http::Address) reports its own.
    pub fn credentials(&self) -> impl Iterator<Item = String> {
        let is_stdio = matches!(self.transport, Transport::Stdio { .. });
        own_credentials(self).filter(move |_| is_stdio)
    }

    /// The credentials that its server has, which must stay out of a lock file that is committed.
    pub fn lock_file_secrets(&self) -> Arc<KnownSecrets> {
        let inherits = matches!(self.transport, Transport::Stdio { inherit_env: true, .. });
        let inherited = inherits.then(inherited_secrets).into_iter().flatten().map(|(_, it)| it);
        let secrets = own_credentials(self).chain(inherited).chain(flagged(self));
        let mut known = KnownSecrets::default();
        let is_long = |secret: &str| secret.len() >= MIN_UNPINNED_SECRET;
        for secret in secrets.filter(|it| is_long(it)) {
            known.add(&secret, REDACTED);
        }
        for value in given_values(self).into_iter().filter(|it| is_long(it)) {
            secrets_in(&value).filter(|it| is_long(it)).for_each(|it| known.add(it, REDACTED));
            // Even with a short password, a whole URL doesn't appear by chance.
            if let Cow::Owned(shown) = Redactor::default().text(&value, TextKind::Data) {
                known.add_whole(&value, &shown);
            }
        }
        Arc::new(known)
    }
}

fn own_credentials(config: &ServerConfig) -> impl Iterator<Item = String> {
    secrets(config).into_iter().filter(|(_, mark)| is_credential(mark)).map(|(it, _)| it)
}

/// The values of flags such as `--token`, also where a variable of an ordinary name fills them in.
fn flagged(config: &ServerConfig) -> Vec<String> {
    let Transport::Stdio { args, .. } = &config.transport else { return Vec::new() };
    let masked = args.iter().zip(mask_arguments(args)).filter(|(_, shown)| !shown.contains("://"));
    masked.map(|(real, shown)| masked_part(real, &shown).0.to_owned()).collect()
}

/// Every value that its server is given, whatever its name.
fn given_values(config: &ServerConfig) -> Vec<String> {
    match &config.transport {
        Transport::Stdio { args, env, inherit_env, .. } => {
            let inherited = inherit_env.then(std::env::vars_os).into_iter().flatten();
            let inherited = inherited.filter_map(|(_, value)| value.into_string().ok());
            args.iter().chain(env.values()).cloned().chain(inherited).collect()
        }
        Transport::Http { urls, .. } => urls.clone(),
        _ => Vec::new(),
    }
}

fn is_credential(mark: &str) -> bool {
    mark.contains(MASK) || is_secret_setting(mark)
}

/// Each value that may be a secret, with the text that replaces it.
fn secrets(config: &ServerConfig) -> Vec<(String, String)> {
    let mut secrets = Vec::new();
    for (real, shown) in arguments(config) {
        let (secret, mark) = masked_part(real, &shown);
        secrets.push((secret.to_owned(), mark.to_owned()));
    }
    match &config.transport {
        Transport::Stdio { env, .. } => {
            secrets.extend(env.iter().map(|(name, value)| (value.clone(), format!("${{{name}}}"))));
        }
        Transport::Http { headers, .. } => {
            secrets.extend(headers.iter().map(|(_, value)| (value.clone(), MASK.into())));
        }
        _ => {}
    }
    secrets.retain(|(value, mark)| is_credential(mark) || value.len() >= MIN_ORDINARY_VALUE);
    secrets
}

/// Each argument, and how it is shown.
fn arguments(config: &ServerConfig) -> Vec<(&str, String)> {
    let Transport::Stdio { args, .. } = &config.transport else { return Vec::new() };
    // Arguments that were split from `command` come first, and aren't in `written_args`.
    let written = &config.written_args.0;
    let unwritten = args.len().saturating_sub(written.len());
    let spellings = std::iter::repeat_n(None, unwritten).chain(written.iter().map(Some));
    let mut previous = "";
    let show = |(real, written): (_, Option<&String>)| {
        let real = String::as_str(real);
        let shown = match written {
            Some(written) if written != real => written.clone(),
            _ => mask_argument(previous, real),
        };
        previous = real;
        (real, shown)
    };
    args.iter().zip(spellings).map(show).collect()
}
