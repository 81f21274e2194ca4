//! Masks the secrets in a command line.

use url::Url;

use crate::names::{is_secret_flag, is_secret_setting};
use crate::{MASK, patterns};

/// An argument as it may be shown, given the one before it. A secret becomes [`MASK`].
pub fn mask_argument(previous: &str, argument: &str) -> String {
    if let Some(url) = Url::parse(argument).ok().filter(Url::has_host) {
        // Hosted servers put keys in the path as well as in the query.
        let host = url.host_str().unwrap_or_default();
        return format!("{}://{host}/{MASK}", url.scheme());
    }
    match argument.split_once(['=', ':']) {
        _ if is_secret_flag(previous) && !argument.starts_with("--") => MASK.into(),
        Some((name, _)) if is_secret_setting(name) => format!("{}{MASK}", &argument[..=name.len()]),
        _ => patterns::hide(argument, argument.len(), crate::TextKind::Data)
            .replace(crate::REDACTED, MASK),
    }
}

/// Each argument as [`mask_argument`] shows it.
pub fn mask_arguments(arguments: &[String]) -> Vec<String> {
    let previous = std::iter::once("").chain(arguments.iter().map(String::as_str));
    previous.zip(arguments).map(|(previous, argument)| mask_argument(previous, argument)).collect()
}

/// The secret in an argument and its mask: `real` and `shown` without their common prefix and
/// suffix.
pub fn masked_part<'a, 'b>(real: &'a str, shown: &'b str) -> (&'a str, &'b str) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    }
    let start = shared(real.chars().zip(shown.chars()));
    let (real, shown) = (&real[start..], &shown[start..]);
    let end = shared(real.chars().rev().zip(shown.chars().rev()));
    (&real[..real.len() - end], &shown[..shown.len() - end])
}
