//! Evaluates one test of the arguments, such as `context.arguments.user == "ceo"`, and finds out
//! whether a server might read the value so that the result differs.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cedar_policy::pst::{BinaryOp, Expr, UnaryOp, Var};
use cedar_policy::{Context, PolicySet};
use trunkline_redact::escape;

use super::glob::Glob;
use super::native::Test;
use super::near_miss::{RuleText, RuleTexts};
use super::residual::{Residual, unknown_groups};
use super::scope::{CedarRequest, as_rule};
use super::spelling::Text;
use super::syntax::{children, constant, context_path, descendants, names_a_group};
use super::unchecked::{ExpectedTypes, Unvalidated};
use super::value::CedarValue;

/// An expression that reads the arguments and has no `&&`, `||`, `!` or `if` at its top.
pub(super) struct Comparison {
    pub(super) expr: Arc<Expr>,
    native: Option<Test>,
    for_cedar: OnceLock<Option<PolicySet>>,
    /// The arguments whose values it reads.
    operands: Vec<Operand>,
    texts: RuleTexts,
    /// The literals that some server reads as numbers.
    numbers: Vec<(f64, CedarValue)>,
    expected: OnceLock<ExpectedTypes>,
    reads_principal: bool,
    names_a_group: bool,
    /// Whether it only tests that values match, so that a looser reading can't make it false.
    only_matches: bool,
}

struct Operand {
    /// The path from `context`.
    keys: Vec<String>,
    /// Whether it is compared with a scalar. Cedar tells `["a"]` from `"a"`, and a server may not.
    is_single: bool,
}

/// What a test is evaluated against: the request, under one reading of its arguments.
pub(super) struct Inputs<'a> {
    pub(super) request: &'a CedarRequest,
    context: &'a CedarValue,
    unvalidated: Unvalidated<'a>,
    for_cedar: OnceCell<Option<Context>>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(
        request: &'a CedarRequest,
        context: &'a CedarValue,
        unvalidated: Unvalidated<'a>,
    ) -> Self {
        Self { request, context, unvalidated, for_cedar: OnceCell::new() }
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
            texts: RuleTexts::default(),
            numbers: Vec::new(),
            expected: OnceLock::new(),
            reads_principal: false,
            names_a_group: names_a_group(expr),
            only_matches: only_matches(expr),
        };
        comparison.collect(expr, false);
        comparison
    }

    pub(super) fn evaluate(&self, inputs: &Inputs<'_>) -> Residual {
        let by_cedar = || {
            let rule = self.for_cedar.get_or_init(|| as_rule(&self.expr)).as_ref()?;
            inputs.request.test(rule, inputs.cedar_context()?)
        };
        let native = self.native.as_ref().and_then(|test| test.holds(inputs.context));
        debug_assert!(native.is_none() || native == by_cedar(), "Cedar differs on `{}`", self.expr);
        let Some(holds) = native.or_else(by_cedar) else { return Residual::Error };
        match self.doubt(holds, inputs) {
            Some(why) => Residual::doubtful(holds, self.expr.to_string(), why),
            None => Residual::Known(holds),
        }
    }

    /// Whether it reads the value of this argument, or one inside it.
    pub(super) fn reads(&self, argument: &str) -> bool {
        self.operands.iter().any(|it| it.keys.get(1).is_none_or(|name| name == argument))
    }

    /// Why a server might get the opposite of `holds`, if it might.
    fn doubt(&self, holds: bool, inputs: &Inputs<'_>) -> Option<String> {
        if self.names_a_group && !inputs.request.knows_groups {
            return Some(unknown_groups());
        }
        let is_unmatched = |it: &&Operand| {
            let value = inputs.context.at(&it.keys);
            value.is_some_and(|value| inputs.unvalidated.has_unmatched_text(value))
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
            let whole = inputs.context.at(&operand.keys)?;
            let is_wrapped = operand.is_single && matches!(whole, CedarValue::Set(_));
            whole.find_scalar(&mut |value| {
                let gained = || self.near_literal(operand, value, is_wrapped);
                let lost = || may_lose_a_match.then(|| self.escapes_pattern(operand, value))?;
                may_gain_a_match.then(gained).flatten().or_else(lost)
            })
        });
        let otherwise = || self.near_each_other(inputs).or_else(|| self.wrong_type(inputs));
        near_a_literal.or_else(|| may_gain_a_match.then(otherwise)?)
    }

    /// An unvalidated argument of the wrong type, which a server may convert.
    fn wrong_type(&self, inputs: &Inputs<'_>) -> Option<String> {
        let first = inputs.context.at(&self.operands.first()?.keys)?;
        let mistyped = self.operands.iter().find(|Operand { keys, .. }| {
            let found = inputs.unvalidated.at(keys).zip(inputs.context.at(keys));
            let expected = || self.expected.get_or_init(|| ExpectedTypes::by(&self.expr));
            found.is_some_and(|(schema, value)| expected().is_mistyped(keys, value, &schema, first))
        })?;
        Some(format!(
            "The type of {} isn't checked, and a server may convert it to the one that a rule \
             compares it with. Send it as that type.",
            mistyped.name()
        ))
    }

    /// A value that differs from a literal of the rule, and that a server may take for it.
    fn near_literal(
        &self,
        operand: &Operand,
        value: &CedarValue,
        is_wrapped: bool,
    ) -> Option<String> {
        let as_text = || {
            let CedarValue::Text(text) = value else { return None };
            let differs = |named: &&RuleText| is_wrapped || !named.written.matches(text.as_str());
            let mut others = self.texts.candidates(text).filter(differs);
            others.find_map(|named| Some(named.explain(named.may_match(text)?, &operand.name())))
        };
        let as_number = || {
            let is_text = |it: &CedarValue| matches!(it, CedarValue::Text(_));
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

    /// A path that matches a pattern of the rule, and may resolve to one that doesn't.
    fn escapes_pattern(&self, operand: &Operand, value: &CedarValue) -> Option<String> {
        let CedarValue::Text(text) = value else { return None };
        self.texts.patterns().find_map(|it| Some(it.explain(it.may_escape(text)?, &operand.name())))
    }

    /// Two values that differ only in spelling, as in `context.arguments.approver ==
    /// principal.name`.
    fn near_each_other(&self, inputs: &Inputs<'_>) -> Option<String> {
        if self.operands.len() + usize::from(self.reads_principal) < 2 {
            return None;
        }
        let mut earlier: HashMap<&str, (&Text, String)> = HashMap::new();
        if self.reads_principal {
            let user = &inputs.request.user;
            earlier.insert(user.spellings().path(), (user, "the caller's name".into()));
        }
        for operand in &self.operands {
            let (name, mut texts) = (operand.name(), Vec::new());
            inputs.context.at(&operand.keys).into_iter().for_each(|it| it.texts(&mut texts));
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

    /// Collects the operands and the literals of `expr`.
    fn collect(&mut self, expr: &Expr, is_single: bool) {
        let scalar = |it: &Expr| constant(it).filter(|it| !matches!(it, CedarValue::Set(_)));
        if let Some(keys) = context_path(expr) {
            let keys = keys.into_iter().map(String::from).collect();
            return self.operands.push(Operand { keys, is_single });
        } else if let Some(literal) = scalar(expr) {
            if let CedarValue::Text(text) = &literal {
                self.texts.add(Glob::exactly(text.as_str()));
            }
            return self.numbers.extend(literal.as_float().map(|number| (number, literal)));
        }
        let is_scalar = |it: &Expr| scalar(it).is_some();
        match expr {
            Expr::HasAttr { expr, .. } if context_path(expr).is_some() => {}
            Expr::GetAttr { expr, .. } if **expr == Expr::Var(Var::Principal) => {
                self.reads_principal = true;
            }
            Expr::Like { expr, pattern } => {
                self.texts.add(Glob::of_pattern(pattern));
                self.collect(expr, false);
            }
            Expr::BinaryOp { op: BinaryOp::Eq, left, right } => {
                self.collect(left, is_scalar(right));
                self.collect(right, is_scalar(left));
            }
            Expr::BinaryOp { op: BinaryOp::Contains, left, right } => {
                let has_scalars =
                    matches!(&**left, Expr::Set(all) if all.iter().all(|it| is_scalar(it)));
                self.collect(left, false);
                self.collect(right, has_scalars);
            }
            _ => children(expr).into_iter().for_each(|child| self.collect(child, false)),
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
