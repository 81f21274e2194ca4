//! Variables in a client's text, spelt as `trunkline.toml` has them. None is ever expanded.

use crate::Environment;
use crate::placeholders::{Dialect, Piece};
use crate::references::Reference;
use crate::scope::{Syntax, is_name_character, is_plainly_meant, is_variable_name};

/// What only an editor knows, or what is another folder to the gateway.
const EDITORS_OWN: [&str; 7] = [
    "workspaceFolder",
    "workspaceRoot",
    "workspaceFolderBasename",
    "cwd",
    "input",
    "command",
    "config",
];

/// `text`, for `trunkline.toml`. The variables in `servers_own` are for the server to expand.
pub(super) fn respell(
    text: &str,
    syntax: Syntax,
    environment: &Environment,
    servers_own: &[&str],
) -> Result<String, String> {
    if syntax == Syntax::Literal {
        return Ok(text.replace("${", "$${"));
    } else if let Syntax::Only(dialect) = syntax {
        return respell_placeholders(text, dialect);
    }
    if text.contains("$${") {
        return Err("it has `$${`, which means something else in trunkline.toml".into());
    }
    let mut pieces = text.split('$');
    let mut spelt = pieces.next().unwrap_or_default().to_owned();
    for ((at, _), piece) in text.match_indices('$').zip(pieces) {
        let is_braced = piece.starts_with('{');
        let (name, rest) = split_name(&piece[usize::from(is_braced)..]);
        if is_braced && EDITORS_OWN.contains(&name) && rest.starts_with([':', '}']) {
            let more = if rest.starts_with(':') { ":…" } else { "" };
            return Err(format!("only the client can fill in ${{{name}{more}}}"));
        }
        let is_servers = servers_own.contains(&name);
        let is_bare_variable = syntax == Syntax::Gemini
            && !is_braced
            && !is_servers
            && (is_plainly_meant(name, spelt.ends_with(is_name_character))
                || (is_variable_name(name) && environment.var_os(name).is_some()));
        if is_bare_variable && spelt.ends_with('$') {
            return Err("it has `$$` before a variable, which trunkline.toml can't spell".into());
        } else if is_bare_variable {
            spelt += &format!("${{{name}}}{rest}");
        } else {
            let stays_text = is_braced
                && ((is_servers && rest.starts_with('}'))
                    || !Reference::at(&text[at + 2..]).is_known());
            spelt.extend([if stays_text { "$$" } else { "$" }, piece]);
        }
    }
    Ok(spelt)
}

fn respell_placeholders(text: &str, dialect: Dialect) -> Result<String, String> {
    let mut spelt = String::new();
    for piece in dialect.pieces(text) {
        let (name, default) = match piece {
            Piece::Text(text) => {
                spelt += &text.replace("${", "$${");
                continue;
            }
            Piece::Variable(name) => (name, ""),
            Piece::OptionalVariable(name) => (name, ":-"),
            Piece::File(_) => return Err("only the client can fill in what a file holds".into()),
            Piece::Input(_) => return Err("only the client can fill in its inputs".into()),
            Piece::Workspace => return Err("only the client can fill in ${workspaceFolder}".into()),
        };
        if spelt.ends_with('$') || !is_variable_name(name) {
            return Err("it has a variable that trunkline.toml can't spell".into());
        }
        let is_plain = Reference::at(&format!("{name}}}")).variable().is_some();
        spelt += &format!("${{{}{name}{default}}}", if is_plain { "" } else { "env:" });
    }
    Ok(spelt)
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len()))
}
