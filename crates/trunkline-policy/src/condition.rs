//! Partial evaluation of a rule, before the arguments or even the target's name are known.
//!
//! It selects the rules that a request needs, and decides what a caller sees in lists.

use std::sync::Arc;

use cedar_policy::PolicySet;
use cedar_policy::pst::{self, BinaryOp, EntityOrSlot, Expr, Literal, UnaryOp, Var};

use super::comparison::Comparison;
use super::glob::Glob;
use super::near_miss::RuleText;
use super::needs::{Needs, Side, Slots};
use super::residual::{Residual, Results, unknown_groups};
use super::scope::{Scope, TargetName, as_rule};
use super::syntax::{descendants, names_a};
use super::{Action, budget};

/// A rule's scope and its `when` and `unless` clauses, as one tree.
pub(super) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    If(Box<[Condition; 3]>),
    Is(Var, String),
    Equals(Var, EntityLiteral),
    In(Var, EntityLiteral),
    /// A pattern or a string compared with `resource.name`, or with `is_uri` with `resource.uri`.
    Like {
        is_uri: bool,
        pattern: Box<RuleText>,
    },
    /// The same for `principal.name`.
    UserLike(Glob),
    /// The same for `resource.server`.
    ServerLike(Glob),
    /// Anything else that reads no argument, as a rule of its own for Cedar to evaluate.
    ForCedar {
        rule: Box<PolicySet>,
        needs: Needs,
        /// Where its result is kept.
        slot: Option<(Side, usize)>,
        /// Its text, if it names a group.
        on_groups: Option<String>,
    },
    /// Anything that reads the arguments.
    Arguments(Arc<Comparison>),
    Unknown,
}

/// An entity literal, such as `Group::"helpdesk"`.
pub(super) struct EntityLiteral {
    kind: String,
    id: String,
    /// The URI in the id of a `Resource`.
    uri: Option<Box<RuleText>>,
}

impl Condition {
    pub(super) fn of(rule: &pst::Template) -> Self {
        use pst::{ActionConstraint as A, PrincipalConstraint as P, ResourceConstraint as R};
        let is = |var, kind: &pst::EntityType| Self::Is(var, kind.to_string());
        let test = |make: fn(Var, EntityLiteral) -> Self, var, entity: &EntityOrSlot| match entity {
            EntityOrSlot::Entity(entity) => make(var, entity.into()),
            EntityOrSlot::Slot(_) => Self::Unknown,
        };
        let mut parts = match &rule.principal {
            P::Any => vec![],
            P::Eq(it) => vec![test(Self::Equals, Var::Principal, it)],
            P::In(it) => vec![test(Self::In, Var::Principal, it)],
            P::Is(kind) => vec![is(Var::Principal, kind)],
            P::IsIn(kind, it) => vec![is(Var::Principal, kind), test(Self::In, Var::Principal, it)],
        };
        parts.extend(match &rule.action {
            A::Any => None,
            A::Eq(it) => Some(Self::Equals(Var::Action, it.into())),
            A::In(all) => {
                Some(Self::Any(all.iter().map(|it| Self::In(Var::Action, it.into())).collect()))
            }
        });
        parts.extend(match &rule.resource {
            R::Any => vec![],
            R::Eq(it) => vec![test(Self::Equals, Var::Resource, it)],
            R::In(it) => vec![test(Self::In, Var::Resource, it)],
            R::Is(kind) => vec![is(Var::Resource, kind)],
            R::IsIn(kind, it) => vec![is(Var::Resource, kind), test(Self::In, Var::Resource, it)],
        });
        parts.extend(rule.clauses().iter().map(|clause| match clause {
            pst::Clause::When(expr) => Self::of_expr(expr),
            pst::Clause::Unless(expr) => Self::Not(Self::of_expr(expr).into()),
        }));
        Self::All(parts)
    }

    pub(super) fn of_expr(expr: &Arc<Expr>) -> Self {
        let plain = match &**expr {
            Expr::UnaryOp { op: UnaryOp::Not, expr } => Some(Self::Not(Self::of_expr(expr).into())),
            Expr::IfThenElse { cond, then_expr, else_expr } => {
                Some(Self::If([cond, then_expr, else_expr].map(Self::of_expr).into()))
            }
            Expr::BinaryOp { op, left, right } => Self::of_binary(op, left, right),
            Expr::Like { expr, pattern } => Self::like(expr, Glob::of_pattern(pattern)),
            _ => None,
        };
        let on_arguments = || Self::Arguments(Comparison::new(expr).into());
        plain.or_else(|| Self::for_cedar(expr)).unwrap_or_else(on_arguments)
    }

    fn of_binary(op: &BinaryOp, left: &Arc<Expr>, right: &Arc<Expr>) -> Option<Self> {
        let both = || vec![Self::of_expr(left), Self::of_expr(right)];
        match (op, &**left, &**right) {
            (BinaryOp::And, ..) => Some(Self::All(both())),
            (BinaryOp::Or, ..) => Some(Self::Any(both())),
            (BinaryOp::Eq, ..) => Self::equal(left, right).or_else(|| Self::equal(right, left)),
            (BinaryOp::NotEq, ..) => {
                let (left, right) = (left.clone(), right.clone());
                let equal = Expr::BinaryOp { op: BinaryOp::Eq, left, right };
                Some(Self::Not(Self::of_expr(&equal.into()).into()))
            }
            (BinaryOp::Contains, Expr::Set(items), _) => {
                let each = items.iter().map(|item| Self::equal(right, item));
                each.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(Self::Any)
            }
            (BinaryOp::In, _, Expr::Set(items)) if !items.is_empty() => {
                let each = items.iter().map(|item| Self::within(left, item));
                each.collect::<Option<_>>().map(Self::Any)
            }
            (BinaryOp::In, ..) => Self::within(left, right),
            _ => None,
        }
    }

    fn equal(left: &Expr, right: &Expr) -> Option<Self> {
        match (left, right) {
            (Expr::Var(var), Expr::Literal(Literal::EntityUID(it))) if *var != Var::Context => {
                Some(Self::Equals(var.clone(), it.into()))
            }
            (_, Expr::Literal(Literal::String(text))) => Self::like(left, Glob::exactly(text)),
            _ => None,
        }
    }

    fn within(left: &Expr, right: &Expr) -> Option<Self> {
        match Self::equal(left, right)? {
            Self::Equals(var, it) => Some(Self::In(var, it)),
            _ => None,
        }
    }

    fn like(expr: &Expr, pattern: Glob) -> Option<Self> {
        let Expr::GetAttr { expr, attr } = expr else { return None };
        Some(match (&**expr, attr.as_str()) {
            (Expr::Var(Var::Principal), "name") => Self::UserLike(pattern),
            (Expr::Var(Var::Resource), "server") => Self::ServerLike(pattern),
            (Expr::Var(Var::Resource), attribute @ ("name" | "uri")) => {
                Self::Like { is_uri: attribute == "uri", pattern: RuleText::new(pattern).into() }
            }
            _ => return None,
        })
    }

    fn for_cedar(expr: &Arc<Expr>) -> Option<Self> {
        if descendants(expr).contains(&&Expr::Var(Var::Context)) {
            return None;
        }
        let (rule, test) =
            (as_rule(expr)?.into(), names_a("Group", expr).then(|| expr.to_string()));
        Some(Self::ForCedar { rule, needs: Needs::of(expr), slot: None, on_groups: test })
    }

    /// Gives a slot to each test that Cedar evaluates.
    pub(super) fn assign(&mut self, slots: &mut Slots) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter_mut().for_each(|it| it.assign(slots)),
            Self::If(parts) => parts.iter_mut().for_each(|it| it.assign(slots)),
            Self::Not(inner) => inner.assign(slots),
            Self::ForCedar { needs, slot, .. } => *slot = slots.next(*needs),
            _ => {}
        }
    }

    /// The possible results, taking the caller's groups as complete and the target's name as
    /// written.
    ///
    /// Follows Cedar's order of evaluation, so an error counts only where it would be reached.
    pub(super) fn results(&self, scope: &Scope<'_>) -> Results {
        budget::count(1);
        match self {
            Self::All(parts) => Results::all(parts.iter().map(|part| part.results(scope))),
            Self::Any(parts) => {
                Results::all(parts.iter().map(|part| part.results(scope).negated())).negated()
            }
            Self::Not(inner) => inner.results(scope).negated(),
            Self::If(parts) => Results::if_then_else(|index| parts[index].results(scope)),
            Self::Is(var, kind) => (kind == type_of(var, scope)).into(),
            Self::In(Var::Principal, it) if it.kind == "Group" => {
                budget::count(scope.principal.groups().len() / 8);
                scope.principal.groups().contains(&it.id).into()
            }
            Self::In(Var::Resource, it) if it.kind == "Server" => (it.id == scope.server).into(),
            Self::Equals(var, it) | Self::In(var, it) => match var {
                _ if it.kind != type_of(var, scope) => false.into(),
                Var::Principal => (it.id == scope.principal.name()).into(),
                Var::Action => (it.id == scope.action.as_str()).into(),
                _ => match (it.id.strip_prefix(&scope.prefix), scope.name) {
                    (None, _) => false.into(),
                    (Some(name), TargetName::Known(known)) => (name == known).into(),
                    (Some(name), _) => scope.name_matches(&Glob::exactly(name)),
                },
            },
            Self::Like { is_uri: true, .. } if scope.action != Action::Read => Results::ERROR,
            Self::Like { pattern, .. } => scope.name_matches(&pattern.written),
            Self::UserLike(pattern) => pattern.matches(scope.principal.name()).into(),
            Self::ServerLike(pattern) => pattern.matches(scope.server).into(),
            Self::ForCedar { rule, needs, slot, .. } => match (needs.target, scope.name) {
                (Some(Side::Name), TargetName::AnyOf(_)) => Results::ANYTHING,
                _ => scope.ask_cedar(rule, *slot),
            },
            Self::Arguments(_) | Self::Unknown => Results::ANYTHING,
        }
    }

    /// What is left to evaluate. The target's name must be known.
    pub(super) fn residual(&self, scope: &Scope<'_>) -> Residual {
        let of = |part: &Self| part.residual(scope);
        match self {
            Self::All(parts) => Residual::all(parts.iter().map(of)),
            Self::Any(parts) => Residual::all(parts.iter().map(|it| of(it).negated())).negated(),
            Self::Not(inner) => of(inner).negated(),
            Self::If(parts) => Residual::if_then_else(|index| of(&parts[index])),
            Self::Arguments(test) => Residual::Test(test.clone()),
            _ => match self.results(scope) {
                Results { holds, fails, errs: false } if holds != fails => {
                    self.doubt(holds, scope).unwrap_or(Residual::Known(holds))
                }
                _ => Residual::Error,
            },
        }
    }

    /// A doubt, if the opposite of `holds` is possible too: the caller's groups are unknown, or the
    /// server may read the URI differently.
    fn doubt(&self, holds: bool, scope: &Scope<'_>) -> Option<Residual> {
        let on_groups = |test: &str| {
            let is_unknown = scope.principal.all_groups().is_none();
            is_unknown.then(|| Residual::doubtful(holds, test.into(), unknown_groups()))
        };
        let named = match self {
            Self::In(Var::Principal, it) if it.kind == "Group" => return on_groups(&it.id),
            Self::ForCedar { on_groups: Some(test), .. } => return on_groups(test),
            Self::Equals(Var::Resource, it) | Self::In(Var::Resource, it) => {
                it.uri.as_deref().filter(|_| it.id.starts_with(&scope.prefix))?
            }
            Self::Like { pattern, .. } => pattern,
            _ => return None,
        };
        let uri = scope.uri.as_ref()?;
        let near_miss = if holds { named.may_escape(uri) } else { named.may_match(uri) }?;
        Some(Residual::doubtful(holds, named.written.text(), named.explain(near_miss, "the URI")))
    }
}

impl EntityLiteral {
    /// The name in it, if it is a target of this scope's type and server.
    pub(super) fn name_in(&self, scope: &Scope<'_>) -> Option<&str> {
        self.id.strip_prefix(&scope.prefix).filter(|_| self.kind == scope.action.resource_type())
    }
}

impl From<&pst::EntityUID> for EntityLiteral {
    fn from(entity: &pst::EntityUID) -> Self {
        let (kind, id) = (entity.ty.to_string(), entity.eid.to_string());
        let uri = id.split_once('/').filter(|_| kind == "Resource");
        Self { uri: uri.map(|(_, uri)| RuleText::new(Glob::exactly(uri)).into()), kind, id }
    }
}

fn type_of(var: &Var, scope: &Scope<'_>) -> &'static str {
    match var {
        Var::Principal => "User",
        Var::Action => "Action",
        _ => scope.action.resource_type(),
    }
}
