//! The placeholders of clients that fill in only a few, and leave every other `$` as text.

/// Which client's placeholder syntax a file uses.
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

/// Literal text, or one placeholder.
pub(crate) enum Segment<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// A variable that is empty if it is not set.
    OptionalVariable(&'a str),
    /// The contents of the file at this path.
    File(&'a str),
    Input(&'a str),
    Workspace,
}

impl Dialect {
    pub(crate) fn pieces(self, text: &str) -> Vec<Segment<'_>> {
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
                pieces.extend([Segment::Text(&text[done..at]), piece]);
                done = at + open.len() + body.len() + close.len();
            }
        }
        pieces.push(Segment::Text(&text[done..]));
        pieces
    }

    fn placeholder(self, body: &str) -> Option<Segment<'_>> {
        if self == Self::Cline && body == "workspaceFolder" {
            return Some(Segment::Workspace);
        }
        let (kind, name) = body.split_once(if self == Self::Continue { '.' } else { ':' })?;
        let name = Some(name.trim()).filter(|name| !name.is_empty())?;
        match (self, kind.trim_start()) {
            (Self::Cline | Self::Windsurf, "env") | (Self::Continue, "secrets") => {
                Some(Segment::Variable(name))
            }
            (Self::Opencode, "env") => Some(Segment::OptionalVariable(name)),
            (Self::Opencode | Self::Windsurf, "file") => Some(Segment::File(name)),
            (Self::Continue, "inputs") => Some(Segment::Input(name)),
            _ => None,
        }
    }
}

/// The variables that a text refers to in a syntax that `trunkline.toml` doesn't have.
pub(crate) fn variables(text: &str) -> impl Iterator<Item = &str> {
    let pieces = [Dialect::Opencode, Dialect::Continue].into_iter().flat_map(|it| it.pieces(text));
    pieces.filter_map(|piece| match piece {
        Segment::Variable(name) => Some(name),
        Segment::OptionalVariable(name) => name.split(':').next().filter(|it| !it.contains('$')),
        _ => None,
    })
}
