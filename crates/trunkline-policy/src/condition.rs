//! What a rule may come to before the arguments, or even the target's name, are known.
//!
//! This picks the rules that a request needs and says what to list.

use std::sync::Arc;

use cedar_policy::pst::{self, BinaryOp, EntityOrSlot, Expr, Literal, UnaryOp, Var};
use cedar_policy::{Context, PolicySet};

use super::Action;
use super::comparison::Comparison;
use super::glob::Glob;
use super::near::Named;
use super::possible::Possible;
use super::reads::{children, mentions};
use super::residue::{Residue, unknown_groups};
use super::subject::{Name, Subject, as_rule, names_a_group};

/// A rule's scope and its clauses, as far as they can be followed.
pub(super) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    If(Box<[Condition; 3]>),
    Is(Var, String),
    Equals(Var, Literally),
    In(Var, Literally),
    /// On `resource.name`, or with `is_uri` on `resource.uri`.
    Like {
        is_uri: bool,
        pattern: Box<Named>,
    },
    /// Anything else that reads no argument, as a rule of its own for Cedar to evaluate.
    Probe {
        rule: Box<PolicySet>,
        needs_name: bool,
        /// Its text, if it names a group.
        on_groups: Option<String>,
    },
    /// Anything that reads the arguments.
    Arguments(Arc<Comparison>),
    Unknown,
}

/// An entity that a rule names.
pub(super) struct Literally {
    kind: String,
    id: String,
    /// Of a resource.
    uri: Option<Box<Named>>,
}

impl Condition {
    pub(super) fn of(rule: &pst::Template) -> Self {
        use pst::{ActionConstraint as A, PrincipalConstraint as P, ResourceConstraint as R};
        let is = |var, kind: &pst::EntityType| Self::Is(var, kind.to_string());
        let test = |make: fn(Var, Literally) -> Self, var, entity: &EntityOrSlot| match entity {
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
        plain.or_else(|| Self::probe(expr)).unwrap_or_else(on_arguments)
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
        let attribute = resource_attribute(expr).filter(|it| matches!(*it, "name" | "uri"))?;
        Some(Self::Like { is_uri: attribute == "uri", pattern: Named::new(pattern).into() })
    }

    fn probe(expr: &Arc<Expr>) -> Option<Self> {
        if mentions(expr, &Var::Context) {
            return None;
        }
        let (rule, test) = (as_rule(expr)?.into(), names_a_group(expr).then(|| expr.to_string()));
        Some(Self::Probe { rule, needs_name: needs_name(expr), on_groups: test })
    }

    /// For a caller whose groups are known, and a target as it is spelt.
    ///
    /// Follows Cedar's order of evaluation, so an error counts only where it would be reached.
    pub(super) fn possible(&self, subject: &Subject<'_>) -> Possible {
        match self {
            Self::All(parts) => Possible::all(parts.iter().map(|part| part.possible(subject))),
            Self::Any(parts) => {
                Possible::all(parts.iter().map(|part| part.possible(subject).negated())).negated()
            }
            Self::Not(inner) => inner.possible(subject).negated(),
            Self::If(parts) => Possible::choice(|index| parts[index].possible(subject)),
            Self::Is(var, kind) => (kind == type_of(var, subject)).into(),
            Self::In(Var::Principal, it) if it.kind == "Group" => {
                subject.principal.groups().contains(&it.id).into()
            }
            Self::In(Var::Resource, it) if it.kind == "Server" => (it.id == subject.server).into(),
            Self::Equals(var, it) | Self::In(var, it) => match var {
                _ if it.kind != type_of(var, subject) => false.into(),
                Var::Principal => (it.id == subject.principal.name()).into(),
                Var::Action => (it.id == subject.action.as_str()).into(),
                _ => match (it.id.strip_prefix(&subject.prefix), subject.name) {
                    (None, _) => false.into(),
                    (Some(name), Name::Known(known)) => (name == known).into(),
                    (Some(name), _) => Possible::that(&subject.names, &Glob::exactly(name)),
                },
            },
            Self::Like { is_uri: true, .. } if subject.action != Action::Read => Possible::ERROR,
            Self::Like { pattern, .. } => Possible::that(&subject.names, pattern.written()),
            Self::Probe { rule, needs_name, .. } => {
                let is_answerable = !needs_name || matches!(subject.name, Name::Known(_));
                match subject.world().filter(|_| is_answerable) {
                    None => Possible::ANYTHING,
                    Some(it) => it.test(rule, Context::empty()).map_or(Possible::ERROR, Into::into),
                }
            }
            Self::Arguments(_) | Self::Unknown => Possible::ANYTHING,
        }
    }

    /// For a target whose name is known.
    pub(super) fn residue(&self, subject: &Subject<'_>) -> Residue {
        let of = |part: &Self| part.residue(subject);
        match self {
            Self::All(parts) => Residue::all(parts.iter().map(of)),
            Self::Any(parts) => Residue::all(parts.iter().map(|it| of(it).negated())).negated(),
            Self::Not(inner) => of(inner).negated(),
            Self::If(parts) => Residue::choice(|index| of(&parts[index])),
            Self::Arguments(test) => Residue::Test(test.clone()),
            _ => match self.possible(subject) {
                Possible { holds, fails, errs: false } if holds != fails => {
                    self.doubt(holds, subject).unwrap_or(Residue::Known(holds))
                }
                _ => Residue::Error,
            },
        }
    }

    /// If the other result is possible too: the caller may be in the group, or the server may read
    /// the URI otherwise.
    fn doubt(&self, holds: bool, subject: &Subject<'_>) -> Option<Residue> {
        let on_groups = |test: &str| {
            let is_unknown = subject.principal.all_groups().is_none();
            is_unknown.then(|| Residue::doubtful(holds, test.into(), unknown_groups()))
        };
        let named = match self {
            Self::In(Var::Principal, it) if it.kind == "Group" => return on_groups(&it.id),
            Self::Probe { on_groups: Some(test), .. } => return on_groups(test),
            Self::Equals(Var::Resource, it) | Self::In(Var::Resource, it) => {
                it.uri.as_deref().filter(|_| it.id.starts_with(&subject.prefix))?
            }
            Self::Like { pattern, .. } => pattern,
            _ => return None,
        };
        let uri = subject.uri.as_ref()?;
        let nearness = if holds { named.may_not_be(uri) } else { named.may_be(uri) }?;
        Some(Residue::doubtful(holds, named.written().text(), named.explain(nearness, "the URI")))
    }
}

impl From<&pst::EntityUID> for Literally {
    fn from(entity: &pst::EntityUID) -> Self {
        let (kind, id) = (entity.ty.to_string(), entity.eid.to_string());
        let uri = id.split_once('/').filter(|_| kind == "Resource");
        Self { uri: uri.map(|(_, uri)| Named::new(Glob::exactly(uri)).into()), kind, id }
    }
}

/// `a` for `resource.a`.
pub(super) fn resource_attribute(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::GetAttr { expr, attr } if **expr == Expr::Var(Var::Resource) => Some(attr),
        _ => None,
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

fn type_of(var: &Var, subject: &Subject<'_>) -> &'static str {
    match var {
        Var::Principal => "User",
        Var::Action => "Action",
        _ => subject.action.resource_type(),
    }
}
