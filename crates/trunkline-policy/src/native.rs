//! The usual tests of the arguments, made at a small part of Cedar's cost. Where a test would be an
//! error, or is any other, there is no answer, and Cedar is asked.

use cedar_policy::pst::{BinaryOp, Expr, Literal, UnaryOp};

use super::datum::{Datum, PLACES, scaled};
use super::glob::Glob;
use super::reads::context_path;

pub(super) enum Test {
    Is(Operand),
    Has(Operand, Vec<String>),
    Like(Operand, Glob),
    Compare(BinaryOp, Operand, Operand),
}

pub(super) enum Operand {
    Constant(Datum),
    /// The keys from `context` down.
    Path(Vec<String>),
}

impl Test {
    pub(super) fn of(expr: &Expr) -> Option<Self> {
        Some(match expr {
            Expr::HasAttr { expr, attrs } => {
                Self::Has(Operand::of(expr)?, attrs.iter().map(|key| key.to_string()).collect())
            }
            Expr::Like { expr, pattern } => {
                Self::Like(Operand::of(expr)?, Glob::of_pattern(pattern))
            }
            Expr::BinaryOp { op, left, right } => {
                Self::Compare(*op, Operand::of(left)?, Operand::of(right)?)
            }
            _ => Self::Is(Operand::of(expr)?),
        })
    }

    pub(super) fn holds(&self, context: &Datum) -> Option<bool> {
        match self {
            Self::Is(operand) => match operand.value(context)? {
                Datum::Bool(value) => Some(*value),
                _ => None,
            },
            Self::Has(operand, keys) => {
                let mut holder = operand.value(context)?;
                for key in keys {
                    let Some(member) = holder.member(key)? else { return Some(false) };
                    holder = member;
                }
                Some(true)
            }
            Self::Like(operand, pattern) => match operand.value(context)? {
                Datum::Text(text) => Some(pattern.matches(text.as_str())),
                _ => None,
            },
            Self::Compare(op, left, right) => {
                compare(op, left.value(context)?, right.value(context)?)
            }
        }
    }
}

fn compare(op: &BinaryOp, left: &Datum, right: &Datum) -> Option<bool> {
    use {BinaryOp as Op, Datum::Decimal, Datum::Long};
    match (op, left, right) {
        (Op::Eq, ..) => left.equals(right),
        (Op::NotEq, ..) => Some(!left.equals(right)?),
        (Op::Less, Long(a), Long(b)) | (Op::DecimalLessThan, Decimal(a), Decimal(b)) => Some(a < b),
        (Op::LessEq, Long(a), Long(b)) | (Op::DecimalLessEq, Decimal(a), Decimal(b)) => {
            Some(a <= b)
        }
        (Op::Greater, Long(a), Long(b)) | (Op::DecimalGreater, Decimal(a), Decimal(b)) => {
            Some(a > b)
        }
        (Op::GreaterEq, Long(a), Long(b)) | (Op::DecimalGreaterEq, Decimal(a), Decimal(b)) => {
            Some(a >= b)
        }
        (Op::Contains, Datum::Set(items), _) => items
            .iter()
            .map(|it| it.equals(right))
            .find(|it| *it != Some(false))
            .unwrap_or(Some(false)),
        _ => None,
    }
}

impl Operand {
    fn of(expr: &Expr) -> Option<Self> {
        match context_path(expr) {
            Some(path) => Some(Self::Path(path.into_iter().map(String::from).collect())),
            None => constant(expr).map(Self::Constant),
        }
    }

    fn value<'a>(&'a self, context: &'a Datum) -> Option<&'a Datum> {
        match self {
            Self::Constant(constant) => Some(constant),
            Self::Path(keys) => context.at(keys),
        }
    }
}

pub(super) fn constant(expr: &Expr) -> Option<Datum> {
    match expr {
        Expr::Literal(Literal::Bool(value)) => Some(Datum::Bool(*value)),
        Expr::Literal(Literal::Long(value)) => Some(Datum::Long(*value)),
        Expr::Literal(Literal::String(text)) => Some(Datum::Text(text.as_str().into())),
        Expr::Set(items) => {
            items.iter().map(|it| constant(it)).collect::<Option<_>>().map(Datum::Set)
        }
        Expr::UnaryOp { op: UnaryOp::Decimal, expr } => {
            let Datum::Text(text) = constant(expr)? else { return None };
            let text = text.as_str();
            let (whole, fraction) = text.strip_prefix('-').unwrap_or(text).split_once('.')?;
            let are_digits = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
            let is_valid =
                are_digits(whole) && are_digits(fraction) && fraction.len() <= PLACES as usize;
            scaled(text, PLACES).filter(|_| is_valid).map(Datum::Decimal)
        }
        _ => None,
    }
}
