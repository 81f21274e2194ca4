//! Which arguments a tool's schema declares, since a server may ignore the others, and whether
//! their types fit a rule's comparisons.

use std::collections::BTreeSet;

use cedar_policy::pst::{BinaryOp, Expr, Literal, UnaryOp};
use serde_json::Value;
use trunkline::schema::Shape;
use trunkline::wire::Object;

use super::budget;
use super::rule::Fault;
use super::syntax::{context_path, descendants};
use super::value::Type;

/// The types that a value may have. Empty if that isn't known.
type Types = BTreeSet<Type>;

/// A [`mismatch`] in an equality test, which Cedar evaluates to false with no error.
pub(super) fn silent_mismatch(expr: &Expr, arguments: &Shape<'_>) -> Option<String> {
    use BinaryOp::{Contains, ContainsAll, ContainsAny, Eq, NotEq};
    let tests_equality = |expr: &&Expr| {
        matches!(expr, Expr::BinaryOp { op: Eq | NotEq | Contains | ContainsAll | ContainsAny, .. })
    };
    let mut comparisons = descendants(expr).into_iter().filter(tests_equality);
    comparisons.find_map(|expr| mismatch(expr, arguments)).map(|(message, _)| message)
}

pub(super) fn may_be_a_record(shape: &Shape<'_>) -> bool {
    let types = schema_types(shape);
    types.is_empty() || types.contains(&Type::Record)
}

/// The fault, if the operands of `expr` can't have the types that its operator needs.
pub(super) fn mismatch(expr: &Expr, arguments: &Shape<'_>) -> Option<Fault> {
    use BinaryOp as B;
    let (of, only) = (|expr| types(expr, arguments), |kind| Types::from([kind]));
    let items = |expr| item_types(expr, arguments);
    let each = |kind, left, right| vec![(of(left), only(kind)), (of(right), only(kind))];
    let pairs = match expr {
        Expr::Like { expr, .. } => vec![(of(expr), only(Type::String))],
        Expr::UnaryOp { op: UnaryOp::Not, expr } => vec![(of(expr), only(Type::Boolean))],
        Expr::UnaryOp { op: UnaryOp::IsEmpty, expr } => vec![(of(expr), only(Type::Set))],
        Expr::BinaryOp { op, left, right } => match op {
            B::Eq | B::NotEq => vec![(of(left), of(right)), (items(left), items(right))],
            B::And | B::Or => each(Type::Boolean, left, right),
            B::Less | B::LessEq | B::Greater | B::GreaterEq | B::Add | B::Sub | B::Mul => {
                each(Type::Integer, left, right)
            }
            B::DecimalLessThan | B::DecimalLessEq | B::DecimalGreater | B::DecimalGreaterEq => {
                each(Type::Decimal, left, right)
            }
            B::Contains => vec![(of(left), only(Type::Set)), (items(left), of(right))],
            B::ContainsAll | B::ContainsAny => {
                [each(Type::Set, left, right), vec![(items(left), items(right))]].concat()
            }
            B::In => vec![(of(left), only(Type::Entity))],
            _ => return None,
        },
        _ => return None,
    };
    let clashes = |(a, b): &(Types, Types)| !a.is_empty() && !b.is_empty() && a.is_disjoint(b);
    let (a, b) = pairs.into_iter().find(clashes)?;
    let help = if a.contains(&Type::Decimal) || b.contains(&Type::Decimal) {
        r#"a schema's number is a decimal: x == decimal("1.0"), x.lessThan(decimal("1.5"))"#
    } else {
        "compare it with a value of its own type; for one of several, write [a, b].contains(x)"
    };
    let [a, b] = [a, b].map(|types| Vec::from_iter(types.into_iter().map(Type::name)).join(" or "));
    Some((format!("`{expr}` takes {a} for {b}"), help.into()))
}

fn types(expr: &Expr, arguments: &Shape<'_>) -> Types {
    Types::from([match expr {
        Expr::Literal(Literal::String(_)) => Type::String,
        Expr::Literal(Literal::Long(_)) => Type::Integer,
        Expr::Literal(Literal::Bool(_)) => Type::Boolean,
        Expr::UnaryOp { op: UnaryOp::Decimal, .. } => Type::Decimal,
        Expr::Set(_) => Type::Set,
        Expr::Record(_) => Type::Record,
        _ if context_path(expr).is_some() => {
            return shape(expr, arguments).map(|it| schema_types(&it)).unwrap_or_default();
        }
        Expr::Literal(Literal::EntityUID(_)) | Expr::Var(_) => Type::Entity,
        Expr::GetAttr { expr, .. } if matches!(**expr, Expr::Var(_)) => Type::String,
        _ => return Types::new(),
    }])
}

fn item_types(expr: &Expr, arguments: &Shape<'_>) -> Types {
    match (expr, shape(expr, arguments)) {
        (Expr::Set(items), _) => items.iter().flat_map(|item| types(item, arguments)).collect(),
        (_, Some(shape)) => {
            let positions = (0..=shape.positions()).take_while(|_| !budget::is_spent());
            positions.flat_map(|i| schema_types(&shape.item(i))).collect()
        }
        _ => Types::new(),
    }
}

fn shape<'a>(expr: &Expr, arguments: &Shape<'a>) -> Option<Shape<'a>> {
    let path = context_path(expr)?;
    let keys = path.strip_prefix(&["arguments"])?;
    Some(keys.iter().fold(arguments.clone(), |shape, key| shape.member(key)))
}

pub(super) fn schema_types(shape: &Shape<'_>) -> Types {
    count(shape);
    let lists = |keyword| {
        let lists = shape.each(keyword).filter_map(Value::as_array);
        lists.inspect(|list| budget::count(list.len())).flatten()
    };
    let takes_anything = |it: &Value| *it == true || it.as_object().is_some_and(|it| it.is_empty());
    if !shape.is_complete() || lists("anyOf").chain(lists("oneOf")).any(takes_anything) {
        return Types::new();
    }
    let is_decimal = shape.types().any(|it| it == "number");
    let kind = |name| match name {
        "string" => Some(Type::String),
        "integer" | "number" => Some(if is_decimal { Type::Decimal } else { Type::Integer }),
        "boolean" => Some(Type::Boolean),
        "array" => Some(Type::Set),
        "object" => Some(Type::Record),
        _ => None,
    };
    // A branch may give its values and no type.
    let listed = lists("enum").chain(shape.each("const")).filter_map(|value| match value {
        Value::Null => None,
        Value::Bool(_) => Some(Type::Boolean),
        Value::Number(number) => {
            Some(if is_decimal || number.is_f64() { Type::Decimal } else { Type::Integer })
        }
        Value::String(_) => Some(Type::String),
        Value::Array(_) => Some(Type::Set),
        Value::Object(_) => Some(Type::Record),
    });
    shape.types().filter_map(kind).chain(listed).collect()
}

/// Counts a few passes over a shape's subschemas.
pub(super) fn count(shape: &Shape<'_>) {
    budget::count(5 + 10 * shape.subschemas().len());
}

/// Whether the schema declares `key`. A nested object with no `properties` takes any member, but a
/// tool with none takes no arguments.
pub(super) fn declares(shape: &Shape<'_>, key: &str, is_outermost: bool) -> bool {
    let is_described = || {
        let says_something = |it: &&Value| it.as_object().is_some_and(|it| !it.is_empty());
        shape.member(key).written().iter().any(says_something)
    };
    shape.declares(key)
        || match (is_outermost, shape.declared().next().is_some()) {
            (true, true) => false,
            (false, false) => true,
            _ => is_described(),
        }
}

/// Whether only some branches of a union declare `key`, and the server may take `sent` for another.
pub(super) fn is_of_another_branch(shape: &Shape<'_>, key: &str, sent: &Object) -> bool {
    shape.subschemas().len() > 1
        && shape.unions().take_while(|_| !budget::is_spent()).any(|branches| {
            let subschemas: usize = branches.iter().map(|it| it.subschemas().len()).sum();
            budget::count(subschemas * (10 + shape.subschemas().len() / 16));
            let is_in_a_branch = |schema: &Value| {
                branches.iter().flat_map(Shape::subschemas).any(|it| std::ptr::eq(*it, schema))
            };
            let mut declaring =
                shape.subschemas().iter().filter(|it| !it["properties"][key].is_null());
            shape.declares(key)
                && declaring.all(|schema| is_in_a_branch(schema))
                && branches.iter().any(|branch| !branch.declares(key) && may_take(branch, sent))
        })
}

/// Whether `sent` may fit this branch of a union, judging by its required and its constant members.
fn may_take(branch: &Shape<'_>, sent: &Object) -> bool {
    let needs = branch.each("required").filter_map(Value::as_array).flatten();
    let search = 10 + sent.iter().size_hint().0 / 4;
    let get = |key: &str| budget::spend(search).ok().and_then(|()| sent.get(key));
    let has_its_value = |key: &str| {
        let value = get(key).filter(|it| budget::spend(it.json().len() / 16).is_ok());
        let (member, value) = (branch.member(key), value.and_then(|it| it.text()));
        let listed = member.each("enum").filter_map(Value::as_array);
        let listed = listed.inspect(|list| budget::count(list.len())).flatten();
        let mut values = listed.chain(member.each("const")).peekable();
        values.peek().is_none() || value.is_none_or(|value| values.any(|it| *it == *value))
    };
    // What a union inside the branch needs isn't needed by all of it.
    (branch.unions().next().is_some()
        || needs.filter_map(Value::as_str).all(|key| get(key).is_some()))
        && sent.iter().any(|(key, _)| budget::spend(3).is_err() || branch.declares(key))
        && branch.declared().all(has_its_value)
}
