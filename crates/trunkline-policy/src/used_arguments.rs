//! Which arguments the rules use, so that only those are converted.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::pst::Expr;

use super::syntax::{children, context_path};

#[derive(Default)]
pub(super) struct UsedArguments {
    /// `None` if no rule uses `context`.
    pub(super) context: Option<UsedValue>,
    /// Keys that may be looked for anywhere inside a part that is read whole, as in `== {a: 1}`.
    pub(super) loose_keys: BTreeSet<String>,
}

/// One value under `context`. If it isn't read whole and has no members, it is only tested with
/// `has`.
#[derive(Default)]
pub(super) struct UsedValue {
    pub(super) is_whole: bool,
    pub(super) members: BTreeMap<String, UsedValue>,
}

impl UsedArguments {
    pub(super) fn add(&mut self, expr: &Expr) {
        if let Some(path) = context_path(expr) {
            self.part(path).is_whole = true;
            return;
        }
        match expr {
            Expr::HasAttr { expr, attrs } => {
                let keys = attrs.iter().map(|key| key.as_str());
                if let Some(path) = context_path(expr) {
                    self.part(path.into_iter().chain(keys));
                    return;
                }
                self.loose_keys.extend(keys.map(String::from));
            }
            Expr::GetAttr { expr, attr } if !matches!(**expr, Expr::Var(_)) => {
                self.loose_keys.insert(attr.to_string());
            }
            Expr::Record(members) => self.loose_keys.extend(members.keys().cloned()),
            _ => {}
        }
        children(expr).into_iter().for_each(|child| self.add(child));
    }

    pub(super) fn bytes(&self) -> usize {
        let loose = self.loose_keys.iter().map(|key| 64 + key.len());
        self.context.as_ref().map_or(0, UsedValue::bytes) + loose.sum::<usize>()
    }

    fn part<'a>(&mut self, path: impl IntoIterator<Item = &'a str>) -> &mut UsedValue {
        let context = self.context.get_or_insert_default();
        path.into_iter().fold(context, |part, key| part.members.entry(key.into()).or_default())
    }
}

impl UsedValue {
    fn bytes(&self) -> usize {
        // A map allocates room for eleven members at once.
        let members = self.members.iter().map(|(key, it)| 128 + key.len() + it.bytes());
        members.sum::<usize>() + if self.members.is_empty() { 0 } else { 512 }
    }
}
