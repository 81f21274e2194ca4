//! Evaluates one test of the arguments, such as `context.arguments.user == "ceo"`, and finds out
//! whether a server might read the value so that the result differs.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use cedar_policy::pst::{BinaryOp, Expr, UnaryOp, Var};
use cedar_policy::{Context, PolicySet};
use trunkline_redact::escape;

use super::budget;
use super::glob::Glob;
use super::native::Test;
use super::near_miss::{RuleText, RuleTexts};
use super::residual::{Residual, unknown_groups};
use super::scope::{CEDAR_STEPS, CedarRequest, as_rule};
use super::spelling::Text;
use super::syntax::{children, constant, context_path, descendants, names_a};
use super::unchecked::{ExpectedTypes, Unvalidated};
use super::value::CedarValue;

/// An expression that reads the arguments and has no `&&`, `||`, `!` or `if` at its top.
pub(super) struct Comparison {
    pub(super) expr: Arc<Expr>,
    /// How many expressions it is made of.
    pub(super) size: usize,
    /// The length of its `like` patterns, each of which may be tried at every character.
    pattern_length: usize,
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
        let convert = || {
            budget::allocate(self.context.cedar_bytes()).ok()?;
            self.context.to_context()
        };
        self.for_cedar.get_or_init(convert).clone()
    }
}

impl Comparison {
    pub(super) fn new(expr: &Arc<Expr>) -> Self {
        let mut comparison = Self {
            expr: expr.clone(),
            size: descendants(expr).len(),
            pattern_length: 0,
            native: Test::of(expr),
            for_cedar: OnceLock::new(),
            operands: Vec::new(),
            texts: RuleTexts::default(),
            numbers: Vec::new(),
            expected: OnceLock::new(),
            reads_principal: false,
            names_a_group: names_a("Group", expr),
            only_matches: only_matches(expr),
        };
        comparison.collect(expr, false);
        comparison
    }

    pub(super) fn evaluate(&self, inputs: &Inputs<'_>) -> Residual {
        if budget::spend(5).is_err() {
            return Residual::Error;
        }
        let native = self.native.as_ref().and_then(|test| test.holds(inputs.context));
        let differs = |holds| self.by_cedar_alone(inputs).is_some_and(|it| it != Some(holds));
        debug_assert!(!native.is_some_and(differs), "Cedar differs on `{}`", self.expr);
        let by_cedar = || {
            budget::spend(self.cedar_steps(inputs)).ok()?;
            self.by_cedar(inputs.request, inputs.cedar_context()?)
        };
        let Some(holds) = native.or_else(by_cedar) else { return Residual::Error };
        match self.doubt(holds, inputs).filter(|_| budget::spend(20 * self.size).is_ok()) {
            Some(why) => Residual::doubtful(holds, self.expr.to_string(), why),
            None => Residual::Known(holds),
        }
    }

    fn by_cedar(&self, request: &CedarRequest, context: Context) -> Option<bool> {
        request.test(self.for_cedar.get_or_init(|| as_rule(&self.expr)).as_ref()?, context)
    }

    /// Cedar's result, to check a native one by. It is uncounted, so it is only for small arguments.
    fn by_cedar_alone(&self, inputs: &Inputs<'_>) -> Option<Option<bool>> {
        let is_small = budget::unmetered(|| inputs.context.cedar_bytes()) < 16 << 10;
        let context = (is_small && !budget::is_spent()).then(|| inputs.context.to_context())?;
        Some(context.and_then(|context| self.by_cedar(inputs.request, context)))
    }

    /// An estimate, since Cedar can't be interrupted.
    fn cedar_steps(&self, inputs: &Inputs<'_>) -> usize {
        let values = self.operands.iter().filter_map(|it| inputs.context.at(&it.keys));
        let bytes: usize = values.map(CedarValue::cedar_bytes).sum();
        (bytes / 32).saturating_mul(1 + 4 * self.pattern_length) + CEDAR_STEPS + 10 * self.size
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
            budget::count(self.numbers.len() / 8);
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
        // The caller's name has no operand.
        let mut earlier: HashMap<&str, (&Text, Option<&Operand>)> = HashMap::new();
        if self.reads_principal {
            let user = &inputs.request.user;
            earlier.insert(user.spellings().path(), (user, None));
        }
        for operand in &self.operands {
            let mut texts = Vec::new();
            inputs.context.at(&operand.keys).into_iter().for_each(|it| it.texts(&mut texts));
            for text in &texts {
                budget::spend(10 + text.as_str().len() / 8).ok()?;
                if let Some((other, its_operand)) = earlier.get(text.spellings().path())
                    && other.as_str() != text.as_str()
                {
                    let (name, caller) = (operand.name(), || "the caller's name".into());
                    let other_name = its_operand.map_or_else(caller, Operand::name);
                    return Some(format!(
                        "A server may take {name} and {other_name} for the same, since they differ \
                         only in spelling."
                    ));
                }
            }
            earlier.extend(texts.iter().map(|it| (it.spellings().path(), (*it, Some(operand)))));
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
        // Only the caller has attributes.
        let is_a_user = |it: &Expr| matches!(it, Expr::Literal(_)) && names_a("User", it);
        match expr {
            Expr::HasAttr { expr, .. } if context_path(expr).is_some() => {}
            Expr::GetAttr { expr, .. }
                if **expr == Expr::Var(Var::Principal) || is_a_user(expr) =>
            {
                self.reads_principal = true;
            }
            Expr::Like { expr, pattern } => {
                self.pattern_length += pattern.len();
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

/// A test is equal only to itself.
impl PartialEq for Comparison {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Comparison {}

impl Hash for Comparison {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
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
