//! Rewrites the variables in a client's text to the syntax of `trunkline.toml`, without expanding
//! any.

use crate::Environment;
use crate::variables::placeholders::{Dialect, Segment};
use crate::variables::references::Reference;
use crate::variables::scope::Syntax;
use crate::variables::{is_name_character, is_variable_name, looks_like_variable, split_name};

/// Variables that only an editor knows, or that would mean another folder in the gateway.
const EDITOR_VARIABLES: [&str; 7] = [
    "workspaceFolder",
    "workspaceRoot",
    "workspaceFolderBasename",
    "cwd",
    "input",
    "command",
    "config",
];

/// `text`, for `trunkline.toml`. The variables in `left_to_server` are for the server to expand.
pub(super) fn rewrite(
    text: &str,
    syntax: Syntax,
    environment: &Environment,
    left_to_server: &[&str],
) -> Result<String, String> {
    if syntax == Syntax::Literal {
        return Ok(text.replace("${", "$${"));
    } else if let Syntax::Only(dialect) = syntax {
        return rewrite_placeholders(text, dialect);
    }
    if text.contains("$${") {
        return Err("it has `$${`, which means something else in trunkline.toml".into());
    }
    let mut pieces = text.split('$');
    let mut output = pieces.next().unwrap_or_default().to_owned();
    for ((at, _), piece) in text.match_indices('$').zip(pieces) {
        let is_braced = piece.starts_with('{');
        let (name, rest) = split_name(&piece[usize::from(is_braced)..]);
        if is_braced && EDITOR_VARIABLES.contains(&name) && rest.starts_with([':', '}']) {
            let more = if rest.starts_with(':') { ":…" } else { "" };
            return Err(format!("only the client can fill in ${{{name}{more}}}"));
        }
        let is_servers = left_to_server.contains(&name);
        let is_bare_variable = syntax == Syntax::Gemini
            && !is_braced
            && !is_servers
            && (looks_like_variable(name, output.ends_with(is_name_character))
                || (is_variable_name(name) && environment.var_os(name).is_some()));
        if is_bare_variable && output.ends_with('$') {
            return Err("it has `$$` before a variable, which trunkline.toml can't spell".into());
        } else if is_bare_variable {
            output += &format!("${{{name}}}{rest}");
        } else {
            let stays_text = is_braced
                && ((is_servers && rest.starts_with('}'))
                    || !Reference::at(&text[at + 2..]).is_known());
            output.extend([if stays_text { "$$" } else { "$" }, piece]);
        }
    }
    Ok(output)
}

fn rewrite_placeholders(text: &str, dialect: Dialect) -> Result<String, String> {
    let mut output = String::new();
    for piece in dialect.pieces(text) {
        let (name, default) = match piece {
            Segment::Text(text) => {
                output += &text.replace("${", "$${");
                continue;
            }
            Segment::Variable(name) => (name, ""),
            Segment::OptionalVariable(name) => (name, ":-"),
            Segment::File(_) => return Err("only the client can fill in what a file holds".into()),
            Segment::Input(_) => return Err("only the client can fill in its inputs".into()),
            Segment::Workspace => {
                return Err("only the client can fill in ${workspaceFolder}".into());
            }
        };
        if output.ends_with('$') || !is_variable_name(name) {
            return Err("it has a variable that trunkline.toml can't spell".into());
        }
        let is_plain = Reference::at(&format!("{name}}}")).variable().is_some();
        output += &format!("${{{}{name}{default}}}", if is_plain { "" } else { "env:" });
    }
    Ok(output)
}
