//! Reads the part of an entry that all formats share: a command with its arguments and variables,
//! or a URL with its headers.

use std::collections::BTreeMap;
use std::path::{Path, is_separator};

use http::{HeaderName, HeaderValue};
use url::Url;

use crate::{Fault, Node, Scope, Syntax, Transport};

/// The value that says how to reach a server.
pub(crate) enum Target<'a> {
    Command(&'a Node),
    Url(&'a Node),
}

impl<'a> Target<'a> {
    pub(crate) fn of(entry: &'a Node, url_keys: &[&str]) -> Result<Self, Fault> {
        let fault = |has: &str, help| entry.key_fault(format!("{} {has}", entry.label()), help);
        match (entry.get("command"), entry.first_of(url_keys)) {
            (Some(command), None) => Ok(Self::Command(command)),
            (None, Some(url)) => Ok(Self::Url(url)),
            (Some(_), Some(_)) => Err(fault("has both a `command` and a `url`", "remove one")),
            (None, None) => Err(fault(
                "has no `command` and no `url`",
                "add `command` for a program to start, or `url` for a server that is running",
            )),
        }
    }
}

/// Refuses a name that is unsafe in a path, a log or a terminal.
pub(crate) fn check_name(entry: &Node) -> Result<(), Fault> {
    if entry.key.trim().is_empty() || entry.key.contains(char::is_control) {
        let message = "a server's name is empty or has a control character";
        return Err(entry.key_fault(message, "rename it, with letters, digits, `-` and `_`"));
    }
    Ok(())
}

/// Reads a stdio server, which inherits nothing yet. The entry's `env` overrides `env`.
pub(crate) fn stdio(
    scope: &Scope<'_>,
    entry: &Node,
    command: &Node,
    mut env: BTreeMap<String, String>,
) -> Result<Transport, Fault> {
    for variable in entry.members_of("env")? {
        if variable.key.is_empty() || variable.key.contains(['=', '\0']) {
            let span = variable.key_span.clone();
            let help = "give the name and the value separately";
            return Err(Fault::new(span, "invalid name in `env`", help));
        } else if variable.is_null() {
            env.remove(&*variable.key);
        } else {
            env.insert(variable.key.to_string(), scope.text(variable)?);
        }
    }
    let cwd = entry.read("cwd", |cwd| scope.path(cwd))?;

    // A client changes directory first, and then looks for the program.
    let base = cwd.as_deref().filter(|_| scope.syntax != Syntax::Native).unwrap_or(&scope.base);
    let (command, mut args) = program(scope, command, base)?;
    let own_env = if scope.syntax == Syntax::Native { &BTreeMap::new() } else { &env };
    for argument in entry.items_of("args")? {
        args.push(scope.argument(argument, own_env)?);
    }
    let cwd = cwd.or_else(|| scope.project.clone());
    Ok(Transport::Stdio { command, args, env, inherit_env: false, cwd })
}

/// The program, and the arguments that a client's file wrote in the same string: `npx -y server`.
fn program(scope: &Scope<'_>, node: &Node, base: &Path) -> Result<(String, Vec<String>), Fault> {
    node.text()?;
    let text = scope.text(node)?;
    let text = text.trim();
    let mut words = text.split_whitespace();
    let first = words.next().ok_or_else(|| node.invalid("name the program to start"))?;

    let locate = |program: &str| match program.contains(is_separator) {
        true => Ok(scope.resolve(node, base, program)?.to_string_lossy().into_owned()),
        false => Ok(program.to_owned()),
    };
    // A path may have spaces in it, so the first word counts only if it can be a program.
    let can_be_program = || -> Result<_, Fault> {
        Ok(!first.contains(['/', '\\']) || Path::new(&locate(first)?).is_file())
    };
    if first == text || base.join(locate(text)?).exists() || !can_be_program()? {
        return Ok((locate(text)?, Vec::new()));
    }
    if scope.syntax == Syntax::Native || text.contains(['"', '\'']) || first.contains('=') {
        let help = "keep only the program in `command`, and list its arguments in `args`";
        return Err(node.fault("`command` holds a whole command line", help));
    }
    Ok((locate(first)?, words.map(str::to_owned).collect()))
}

/// A remote server, with the headers of the table under `headers_key`.
pub(crate) fn http(
    scope: &Scope<'_>,
    entry: &Node,
    urls: &[&Node],
    headers_key: &str,
) -> Result<Transport, Fault> {
    let mut headers = Vec::new();
    for header in entry.members_of(headers_key)?.iter().filter(|header| !header.is_null()) {
        set_header(&mut headers, header, &header.key, &scope.text(header)?)?;
    }
    let urls = urls.iter().map(|node| Ok(url(scope, node)?.into())).collect::<Result<_, _>>()?;
    Ok(Transport::Http { urls, headers })
}

pub(crate) fn url(scope: &Scope<'_>, node: &Node) -> Result<Url, Fault> {
    let help = "write a URL that starts with http:// or https://";
    match Url::parse(&scope.text(node)?) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(node.fault(format!("{} is not an HTTP URL", node.label()), help)),
        Err(error) => Err(node.fault(format!("{} is not a URL: {error}", node.label()), help)),
    }
}

/// Sets a header, in place of any other with that name.
pub(crate) fn set_header(
    headers: &mut Vec<(String, String)>,
    node: &Node,
    name: &str,
    value: &str,
) -> Result<(), Fault> {
    // A token read from a file tends to end in a line break.
    let value = value.trim();
    if HeaderName::try_from(name).is_err() {
        let help = "give the name and the value separately, with no space or colon in the name";
        return Err(Fault::new(node.key_span.clone(), "invalid header name", help));
    }
    if !value.is_ascii() || HeaderValue::try_from(value).is_err() {
        let help = "a header is plain ASCII: remove any line break, no-break space or accent";
        return Err(node.invalid(help));
    }
    headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
    headers.push((name.into(), value.into()));
    Ok(())
}
