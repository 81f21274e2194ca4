//! The placeholders of clients that fill in only a few, and leave every other `$` as text.

/// Whose spelling a file has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `${env:NAME}` and `${workspaceFolder}`, in Cline and its forks.
    Cline,
    /// `${env:NAME}` and `${file:PATH}`.
    Windsurf,
    /// `{env:NAME}`, which is empty if it is not set, and `{file:PATH}`.
    Opencode,
    /// `${{ secrets.NAME }}` and `${{ inputs.NAME }}`.
    Continue,
}

/// A part of a text.
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// A variable that is empty if it is not set.
    OptionalVariable(&'a str),
    /// What the file at this path holds.
    File(&'a str),
    Input(&'a str),
    Workspace,
}

impl Dialect {
    pub(crate) fn pieces(self, text: &str) -> Vec<Piece<'_>> {
        let (open, close) = match self {
            Self::Cline | Self::Windsurf => ("${", "}"),
            Self::Opencode => ("{", "}"),
            Self::Continue => ("${{", "}}"),
        };
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (at, _) in text.match_indices(open) {
            let rest = &text[at + open.len()..];
            let (body, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
            if let Some(piece) = self.placeholder(body).filter(|_| after.starts_with(close)) {
                pieces.extend([Piece::Text(&text[done..at]), piece]);
                done = at + open.len() + body.len() + close.len();
            }
        }
        pieces.push(Piece::Text(&text[done..]));
        pieces
    }

    fn placeholder(self, body: &str) -> Option<Piece<'_>> {
        if self == Self::Cline && body == "workspaceFolder" {
            return Some(Piece::Workspace);
        }
        let (kind, name) = body.split_once(if self == Self::Continue { '.' } else { ':' })?;
        let name = Some(name.trim()).filter(|name| !name.is_empty())?;
        match (self, kind.trim_start()) {
            (Self::Cline | Self::Windsurf, "env") | (Self::Continue, "secrets") => {
                Some(Piece::Variable(name))
            }
            (Self::Opencode, "env") => Some(Piece::OptionalVariable(name)),
            (Self::Opencode | Self::Windsurf, "file") => Some(Piece::File(name)),
            (Self::Continue, "inputs") => Some(Piece::Input(name)),
            _ => None,
        }
    }
}

/// The variables that a text names in a spelling that `trunkline.toml` doesn't share.
pub(crate) fn variables(text: &str) -> impl Iterator<Item = &str> {
    let pieces = [Dialect::Opencode, Dialect::Continue].into_iter().flat_map(|it| it.pieces(text));
    pieces.filter_map(|piece| match piece {
        Piece::Variable(name) => Some(name),
        Piece::OptionalVariable(name) => name.split(':').next().filter(|it| !it.contains('$')),
        _ => None,
    })
}
