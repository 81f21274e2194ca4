//! One test of the arguments in a rule: what Cedar makes of it, and whether a server might differ.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cedar_policy::pst::{BinaryOp, Expr, UnaryOp, Var};
use cedar_policy::{Context, PolicySet};
use trunkline_redact::escape;

use super::datum::Datum;
use super::glob::Glob;
use super::native::{Test, constant};
use super::near::{Named, NamedSet};
use super::reads::{children, context_path, descendants};
use super::residue::{Residue, unknown_groups};
use super::spelling::Text;
use super::subject::{World, as_rule, names_a_group};
use super::unchecked::{Expected, Gaps};

pub(super) struct Comparison {
    pub(super) expr: Arc<Expr>,
    native: Option<Test>,
    for_cedar: OnceLock<Option<PolicySet>>,
    /// The arguments whose values it reads.
    operands: Vec<Operand>,
    texts: NamedSet,
    /// The literals that some server reads as numbers.
    numbers: Vec<(f64, Datum)>,
    expected: OnceLock<Expected>,
    reads_the_user: bool,
    names_a_group: bool,
    /// Whether it only asks that values match, so that a looser reading can't undo it.
    only_matches: bool,
}

struct Operand {
    /// From `context` down.
    keys: Vec<String>,
    /// Whether it is compared as one value, which a list of that value is not to Cedar.
    is_single: bool,
}

/// One reading of a request.
pub(super) struct Facts<'a> {
    pub(super) world: &'a World,
    context: &'a Datum,
    gaps: Gaps<'a>,
    for_cedar: OnceCell<Option<Context>>,
}

impl<'a> Facts<'a> {
    pub(super) fn new(world: &'a World, context: &'a Datum, gaps: Gaps<'a>) -> Self {
        Self { world, context, gaps, for_cedar: OnceCell::new() }
    }

    pub(super) fn cedar_context(&self) -> Option<Context> {
        self.for_cedar.get_or_init(|| self.context.to_context()).clone()
    }
}

impl Comparison {
    pub(super) fn new(expr: &Arc<Expr>) -> Self {
        let mut comparison = Self {
            expr: expr.clone(),
            native: Test::of(expr),
            for_cedar: OnceLock::new(),
            operands: Vec::new(),
            texts: NamedSet::default(),
            numbers: Vec::new(),
            expected: OnceLock::new(),
            reads_the_user: false,
            names_a_group: names_a_group(expr),
            only_matches: only_matches(expr),
        };
        comparison.gather(expr, false);
        comparison
    }

    pub(super) fn evaluate(&self, facts: &Facts<'_>) -> Residue {
        let by_cedar = || {
            let rule = self.for_cedar.get_or_init(|| as_rule(&self.expr)).as_ref()?;
            facts.world.test(rule, facts.cedar_context()?)
        };
        let native = self.native.as_ref().and_then(|test| test.holds(facts.context));
        let Some(holds) = native.or_else(by_cedar) else { return Residue::Error };
        match self.doubt(holds, facts) {
            Some(why) => Residue::doubtful(holds, self.expr.to_string(), why),
            None => Residue::Known(holds),
        }
    }

    /// Whether it reads the value of this argument, or one inside it.
    pub(super) fn reads(&self, argument: &str) -> bool {
        self.operands.iter().any(|it| it.keys.get(1).is_none_or(|name| name == argument))
    }

    /// Why a server might come to the other result.
    fn doubt(&self, holds: bool, facts: &Facts<'_>) -> Option<String> {
        if self.names_a_group && !facts.world.knows_groups {
            return Some(unknown_groups());
        }
        let is_unmatched = |it: &&Operand| {
            facts.context.at(&it.keys).is_some_and(|value| facts.gaps.has_unmatched_text(value))
        };
        if let Some(operand) = self.operands.iter().find(is_unmatched) {
            return Some(format!(
                "A rule reads {}, and there is too much text to check it against its pattern. \
                 Send less.",
                operand.name()
            ));
        }
        let may_gain_a_match = !holds || !self.only_matches;
        let may_lose_a_match = holds || !self.only_matches;
        let near_a_literal = self.operands.iter().find_map(|operand| {
            let whole = facts.context.at(&operand.keys)?;
            let is_wrapped = operand.is_single && matches!(whole, Datum::Set(_));
            whole.find_scalar(&mut |value| {
                let gained = may_gain_a_match.then(|| self.near(operand, value, is_wrapped));
                gained.flatten().or_else(|| may_lose_a_match.then(|| self.left(operand, value))?)
            })
        });
        let otherwise = || self.near_each_other(facts).or_else(|| self.of_another_type(facts));
        near_a_literal.or_else(|| may_gain_a_match.then(otherwise)?)
    }

    fn of_another_type(&self, facts: &Facts<'_>) -> Option<String> {
        let first = facts.context.at(&self.operands.first()?.keys)?;
        let stray = self.operands.iter().find(|Operand { keys, .. }| {
            facts.gaps.at(keys).zip(facts.context.at(keys)).is_some_and(|(place, value)| {
                let expected = self.expected.get_or_init(|| Expected::by(&self.expr));
                expected.is_missed_by(keys, value, &place, first)
            })
        })?;
        Some(format!(
            "The type of {} isn't checked, and a server may convert it to the one that a rule \
             compares it with. Send it as that type.",
            stray.name()
        ))
    }

    fn near(&self, operand: &Operand, value: &Datum, is_wrapped: bool) -> Option<String> {
        let as_text = || {
            let Datum::Text(text) = value else { return None };
            let differs = |named: &&Named| is_wrapped || !named.written().matches(text.as_str());
            let mut others = self.texts.candidates(text).filter(differs);
            others.find_map(|named| Some(named.explain(named.may_be(text)?, &operand.name())))
        };
        let as_number = || {
            let is_text = |it: &Datum| matches!(it, Datum::Text(_));
            let number = self.numbers.first().and_then(|_| value.as_float())?;
            // Two strings are compared as strings: version "1.10" is not "1.1".
            self.numbers.iter().find(|(own, literal)| {
                *own == number
                    && !(is_text(literal) && is_text(value))
                    && (is_wrapped || literal.equals(value) == Some(false))
            })?;
            let name = operand.name();
            Some(format!("A server may round or convert {name} to {number}. Send the plain value."))
        };
        as_text().or_else(as_number)
    }

    fn left(&self, operand: &Operand, value: &Datum) -> Option<String> {
        let Datum::Text(text) = value else { return None };
        self.texts.patterns().find_map(|it| Some(it.explain(it.may_not_be(text)?, &operand.name())))
    }

    /// As in `context.arguments.approver == principal.name`.
    fn near_each_other(&self, facts: &Facts<'_>) -> Option<String> {
        if self.operands.len() + usize::from(self.reads_the_user) < 2 {
            return None;
        }
        let mut earlier: HashMap<&str, (&Text, String)> = HashMap::new();
        if self.reads_the_user {
            let user = &facts.world.user;
            earlier.insert(user.spellings().path(), (user, "the caller's name".into()));
        }
        for operand in &self.operands {
            let (name, mut texts) = (operand.name(), Vec::new());
            facts.context.at(&operand.keys).into_iter().for_each(|it| it.texts(&mut texts));
            for text in &texts {
                if let Some((other, other_name)) = earlier.get(text.spellings().path())
                    && other.as_str() != text.as_str()
                {
                    return Some(format!(
                        "A server may take {name} and {other_name} for the same, since they differ \
                         only in spelling."
                    ));
                }
            }
            earlier.extend(texts.iter().map(|it| (it.spellings().path(), (*it, name.clone()))));
        }
        None
    }

    fn gather(&mut self, expr: &Expr, is_single: bool) {
        if let Some(keys) = context_path(expr) {
            let keys = keys.into_iter().map(String::from).collect();
            return self.operands.push(Operand { keys, is_single });
        } else if let Some(literal) = constant(expr).filter(|it| !matches!(it, Datum::Set(_))) {
            if let Datum::Text(text) = &literal {
                self.texts.add(Glob::exactly(text.as_str()));
            }
            return self.numbers.extend(literal.as_float().map(|number| (number, literal)));
        }
        let is_scalar = |it: &Expr| constant(it).is_some_and(|it| !matches!(it, Datum::Set(_)));
        match expr {
            Expr::HasAttr { expr, .. } if context_path(expr).is_some() => {}
            Expr::GetAttr { expr, .. } if **expr == Expr::Var(Var::Principal) => {
                self.reads_the_user = true;
            }
            Expr::Like { expr, pattern } => {
                self.texts.add(Glob::of_pattern(pattern));
                self.gather(expr, false);
            }
            Expr::BinaryOp { op: BinaryOp::Eq, left, right } => {
                self.gather(left, is_scalar(right));
                self.gather(right, is_scalar(left));
            }
            Expr::BinaryOp { op: BinaryOp::Contains, left, right } => {
                let has_scalars =
                    matches!(&**left, Expr::Set(all) if all.iter().all(|it| is_scalar(it)));
                self.gather(left, false);
                self.gather(right, has_scalars);
            }
            _ => children(expr).into_iter().for_each(|child| self.gather(child, false)),
        }
    }
}

impl Operand {
    fn name(&self) -> String {
        match self.keys.get(1..).filter(|keys| !keys.is_empty()) {
            Some(keys) => format!("the argument {}", escape::quoted(&keys.join("."))),
            None => "an argument".into(),
        }
    }
}

fn only_matches(expr: &Expr) -> bool {
    use BinaryOp::{Contains, ContainsAll, ContainsAny, Eq};
    let is_data = |expr: &&Expr| {
        use Expr::{GetAttr, Literal, Record, Set, Var};
        matches!(expr, Literal(_) | Var(_) | GetAttr { .. } | Set(_) | Record(_))
            || matches!(expr, Expr::UnaryOp { op: UnaryOp::Decimal, .. })
    };
    matches!(
        expr,
        Expr::Like { .. } | Expr::BinaryOp { op: Eq | Contains | ContainsAll | ContainsAny, .. }
    ) && descendants(expr).iter().skip(1).all(is_data)
}
