//! Which parts of a request a test needs, so that its result can serve every request that shares
//! them.

use std::sync::atomic::AtomicU8;

use cedar_policy::pst::{Expr, Var};

use super::Action;
use super::condition::Condition;
use super::scope::Scope;
use super::syntax::{children, descendants, names_a, resource_attribute};

/// A part of a request that many requests share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Caller,
    /// The action and the server.
    Server,
    /// Those, and the target's name.
    Name,
}

#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub(super) caller: bool,
    pub(super) target: Option<Side>,
}

/// For each side, how many tests Cedar evaluates that need no other. Each has a slot for its result.
#[derive(Default)]
pub(super) struct Slots([usize; 3]);

impl Needs {
    /// For an expression that reads no argument.
    ///
    /// Only the caller and the target have attributes and parents. So what a literal such as
    /// `User::"ada"` means depends on whether it is one of them.
    pub(super) fn of(expr: &Expr) -> Self {
        let uses = |var| descendants(expr).contains(&&Expr::Var(var));
        let server = (uses(Var::Action) || uses(Var::Resource)).then_some(Side::Server);
        let names_a_target = Action::ALL.iter().any(|it| names_a(it.resource_type(), expr));
        let target = if names_a_target || needs_name(expr) { Some(Side::Name) } else { server };
        Self { caller: uses(Var::Principal) || names_a("User", expr), target }
    }

    /// The one side that settles the test, unless it needs both the caller and the target.
    pub(super) fn side(self) -> Option<Side> {
        match self.caller {
            true => self.target.is_none().then_some(Side::Caller),
            false => self.target.or(Some(Side::Server)),
        }
    }
}

impl Slots {
    pub(super) fn next(&mut self, needs: Needs) -> Option<(Side, usize)> {
        let side = needs.side()?;
        self.0[side as usize] += 1;
        Some((side, self.0[side as usize] - 1))
    }

    /// An empty slot for each of a side's tests.
    pub(super) fn answers(&self, side: Side) -> Box<[AtomicU8]> {
        (0..self.0[side as usize]).map(|_| AtomicU8::new(0)).collect()
    }
}

impl Condition {
    /// What a single test needs, for the action and the server of `scope`.
    pub(super) fn needs(&self, scope: &Scope<'_>) -> Needs {
        let of_target = |side| Needs { caller: false, target: Some(side) };
        match self {
            Self::ForCedar { needs, .. } => *needs,
            Self::Is(Var::Principal, _)
            | Self::Equals(Var::Principal, _)
            | Self::In(Var::Principal, _)
            | Self::UserLike(_) => Needs { caller: true, target: None },
            Self::Like { .. } => of_target(Side::Name),
            Self::Equals(Var::Resource, it) | Self::In(Var::Resource, it)
                if it.name_in(scope).is_some() =>
            {
                of_target(Side::Name)
            }
            _ => of_target(Side::Server),
        }
    }

    /// The name for which a single test holds, if it is false for every other. A URI has near misses.
    pub(super) fn only_name(&self, scope: &Scope<'_>) -> Option<String> {
        match self {
            _ if scope.action == Action::Read => None,
            Self::Equals(Var::Resource, it) | Self::In(Var::Resource, it) => {
                it.name_in(scope).map(String::from)
            }
            Self::Like { is_uri: false, pattern } if pattern.written.is_exact() => {
                Some(pattern.written.text())
            }
            _ => None,
        }
    }
}

/// Whether the value may differ between two targets of one type and one server.
fn needs_name(expr: &Expr) -> bool {
    let is_resource = |expr: &Expr| *expr == Expr::Var(Var::Resource);
    match expr {
        _ if resource_attribute(expr) == Some("server") => false,
        Expr::HasAttr { expr, .. } | Expr::Is { expr, in_expr: None, .. } if is_resource(expr) => {
            false
        }
        _ => is_resource(expr) || children(expr).into_iter().any(|child| needs_name(child)),
    }
}
