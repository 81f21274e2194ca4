//! What a client declares that it can do.

use super::{Ask, AskKind};
use crate::wire::{Object, Raw, code};
use crate::{Error, Result};

/// A client's capabilities, kept as it declared them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Capabilities(pub(crate) Raw);

impl Capabilities {
    /// The capabilities of a client that answers these kinds of ask.
    pub fn answering(kinds: &[AskKind]) -> Self {
        let mut declared = Object::new();
        for kind in kinds {
            let (key, mode) = location(*kind);
            match mode {
                Some(mode) => declared.edit(key, |modes| modes.insert(mode, Raw::EMPTY_OBJECT)),
                None => declared.insert(key, Raw::EMPTY_OBJECT),
            }
        }
        declared.into()
    }

    /// Whether the client answers this kind of ask.
    pub fn answers(&self, kind: AskKind) -> bool {
        let (key, mode) = location(kind);
        let Some(declared) = self.to_object().object(key) else { return false };
        let has = |mode| declared.get(mode).is_some_and(Raw::is_object);
        // Before there were modes, `elicitation` meant forms.
        mode.is_none_or(has) || (kind == AskKind::Form && !has("url"))
    }

    /// Fails with -32021, naming what is missing, unless the client can answer all of these.
    pub fn require<'a>(&self, asks: impl IntoIterator<Item = &'a Ask>) -> Result<()> {
        let declared_tools = || self.to_object().object("sampling")?.remove("tools");
        let (mut kinds, mut lacks_tools) = (Vec::new(), false);
        for ask in asks {
            let uses_tools = ask.kind() == AskKind::Sampling && ask.params.get("tools").is_some();
            lacks_tools |= uses_tools && declared_tools().is_none();
            if !kinds.contains(&ask.kind()) && !self.answers(ask.kind()) {
                kinds.push(ask.kind());
            }
        }
        let mut missing = Self::answering(&kinds).to_object();
        if lacks_tools {
            missing.insert("sampling", Object::new().with("tools", Raw::EMPTY_OBJECT));
        }
        if missing.is_empty() {
            return Ok(());
        }
        let missing = Raw::from(missing);
        let message = format!("This call needs a client that declares the capabilities {missing}");
        Err(Error::rpc(code::MISSING_CAPABILITY, message)
            .with_data(Object::new().with("requiredCapabilities", missing)))
    }

    /// A copy without the kinds of ask that aren't in `kinds`. A proxy uses it to keep a server
    /// from making such asks.
    #[must_use]
    pub fn limited_to(&self, kinds: &[AskKind]) -> Self {
        let every_kind = [AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots];
        let is_excess = |kind: &AskKind| !kinds.contains(kind) && self.answers(*kind);
        if *self == Self::default() || !every_kind.iter().any(is_excess) {
            return self.clone();
        }
        let mut declared = self.to_object();
        for kind in every_kind.into_iter().filter(is_excess) {
            match location(kind) {
                (key, Some(mode)) => declared.edit(key, |modes| {
                    modes.remove(mode);
                    // What is left must not read as a bare `elicitation`, which means forms.
                    if modes.get("form").or(modes.get("url")).is_none_or(|it| !it.is_object()) {
                        *modes = Object::new();
                    }
                }),
                (key, None) => drop(declared.remove(key)),
            }
        }
        declared.into()
    }

    /// Everything declared, such as `extensions`.
    pub fn to_object(&self) -> Object {
        self.0.object().unwrap_or_default()
    }
}

impl Default for Capabilities {
    fn default() -> Self {
        Self(Raw::EMPTY_OBJECT)
    }
}

impl From<Object> for Capabilities {
    fn from(declared: Object) -> Self {
        Self(declared.into())
    }
}

fn location(kind: AskKind) -> (&'static str, Option<&'static str>) {
    match kind {
        AskKind::Form => ("elicitation", Some("form")),
        AskKind::Url => ("elicitation", Some("url")),
        AskKind::Sampling => ("sampling", None),
        AskKind::Roots => ("roots", None),
    }
}
