//! Matching a URI against an RFC 6570 template, in time that grows only with the URI's length.

use percent_encoding::percent_decode_str;

use crate::wire::Object;
use crate::{Error, Result};

/// A template of `{name}`, `{+name}`, which may hold slashes, and a closing `{?a,b}`.
#[derive(Debug)]
pub(super) struct Template {
    prefix: String,
    variables: Vec<Variable>,
    query: Vec<String>,
}

#[derive(Debug)]
struct Variable {
    name: String,
    spans_slashes: bool,
    followed_by: String,
}

impl Template {
    pub(super) fn parse(template: &str) -> Result<Self> {
        Self::read(template).ok_or_else(|| {
            Error::protocol(format!(
                "the URI template {template:?} can't be matched: use {{name}} or {{+name}} with \
                 text between them, and {{?a,b}} at the end"
            ))
        })
    }

    /// The values of the variables, if the URI matches.
    pub(super) fn variables(&self, uri: &str) -> Option<Object> {
        let split = uri.split_once('?').filter(|_| !self.query.is_empty());
        let (path, query) = split.unwrap_or((uri, ""));
        let mut rest = path.strip_prefix(&self.prefix)?;
        let mut values = Object::new();
        let mut set = |name: &str, value| {
            values.insert(name.to_owned(), &*percent_decode_str(value).decode_utf8().ok()?);
            Some(())
        };
        let mut take = |variable: &Variable, value| {
            variable.accepts(value).then(|| set(&variable.name, value))?
        };
        // One variable takes what is left when the others are matched from both ends.
        let widest = self.variables.iter().rposition(|variable| variable.spans_slashes);
        let middle = widest.unwrap_or(self.variables.len().saturating_sub(1));
        let (left, right) = self.variables.split_at(middle);
        for variable in left {
            let value;
            (value, rest) = rest.split_once(&variable.followed_by)?;
            take(variable, value)?;
        }
        if let (Some(middle), Some(last)) = (right.first(), right.last()) {
            rest = rest.strip_suffix(&last.followed_by)?;
            for [before, variable] in right.array_windows().rev() {
                let value;
                (rest, value) = rest.rsplit_once(&before.followed_by)?;
                take(variable, value)?;
            }
            take(middle, std::mem::take(&mut rest))?;
        }
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            if self.query.iter().any(|wanted| wanted == name) {
                set(name, value)?;
            }
        }
        rest.is_empty().then_some(values)
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.variables.iter().map(|it| &it.name).chain(&self.query).any(|it| it == name)
    }

    fn read(template: &str) -> Option<Self> {
        let (path, query) = match template.split_once("{?") {
            Some((path, names)) => (path, names.strip_suffix('}')?.split(',').collect()),
            None => (template, Vec::new()),
        };
        let mut pieces = path.split('{');
        let prefix = pieces.next()?.to_owned();
        let variables = pieces.map(|piece| {
            let (expression, followed_by) = piece.split_once('}')?;
            let name = expression.strip_prefix('+').unwrap_or(expression);
            let (name, followed_by) = (checked(name)?, followed_by.to_owned());
            Some(Variable { name, spans_slashes: expression.starts_with('+'), followed_by })
        });
        let variables: Vec<_> = variables.collect::<Option<_>>()?;
        let is_ambiguous = variables.iter().rev().skip(1).any(|it| it.followed_by.is_empty());
        let query = query.into_iter().map(checked).collect::<Option<_>>()?;
        (!is_ambiguous).then_some(Self { prefix, variables, query })
    }
}

impl Variable {
    fn accepts(&self, value: &str) -> bool {
        !value.is_empty() && (self.spans_slashes || !value.contains(['/', '?', '#']))
    }
}

fn checked(name: &str) -> Option<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_plain && !name.is_empty()).then(|| name.to_owned())
}
