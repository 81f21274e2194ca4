//! Evaluates the common tests of the arguments without Cedar, whose set-up for one test costs tens
//! of thousands of instructions.
//!
//! Any other test, and any that would be an error, is left to Cedar. Debug builds ask Cedar as
//! well, and compare.

use cedar_policy::pst::{BinaryOp, Expr};

use super::glob::Glob;
use super::syntax::{constant, context_path};
use super::value::CedarValue;

pub(super) enum Test {
    Is(Operand),
    Has(Operand, Vec<String>),
    Like(Operand, Glob),
    Compare(BinaryOp, Operand, Operand),
}

pub(super) enum Operand {
    Constant(CedarValue),
    /// The path from `context`.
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

    pub(super) fn holds(&self, context: &CedarValue) -> Option<bool> {
        match self {
            Self::Is(operand) => match operand.value(context)? {
                CedarValue::Bool(value) => Some(*value),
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
                CedarValue::Text(text) => Some(pattern.matches(text.as_str())),
                _ => None,
            },
            Self::Compare(op, left, right) => {
                compare(op, left.value(context)?, right.value(context)?)
            }
        }
    }
}

fn compare(op: &BinaryOp, left: &CedarValue, right: &CedarValue) -> Option<bool> {
    use {BinaryOp as Op, CedarValue::Decimal, CedarValue::Long};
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
        (Op::Contains, CedarValue::Set(items), _) => {
            let mut results = items.iter().map(|it| it.equals(right));
            results.find(|it| *it != Some(false)).unwrap_or(Some(false))
        }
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

    fn value<'a>(&'a self, context: &'a CedarValue) -> Option<&'a CedarValue> {
        match self {
            Self::Constant(constant) => Some(constant),
            Self::Path(keys) => context.at(keys),
        }
    }
}
