//! A call's arguments as Cedar's `context.arguments`.
//!
//! Cedar's own JSON reader would take `{"__entity": …}` for an entity, which a caller could forge,
//! and it refuses fractions and null. So the values are built one by one, as plain data.

use cedar_policy::{Context, RestrictedExpression as Cedar};
use serde_json::Value;
use trunkline::wire::Raw;

use super::reads::{Part, Reads};
use super::shape::Shape;
use super::twins;

/// Limits on what rules read, not on the arguments as a whole.
const MOST_VALUES: usize = 100_000;
const DEEPEST: usize = 32;
/// Cedar's decimals have this many places.
const PLACES: u32 = 4;

/// The error is safe to show the caller.
pub(super) fn context(
    reads: &Reads,
    arguments: Option<&Raw>,
    schema: Option<&Value>,
) -> Result<Context, String> {
    let context = reads.context.as_ref();
    let wanted = Wanted { part: context, is_whole: context.is_some_and(|it| it.is_whole) };
    let converted = match arguments.filter(|arguments| arguments.json() != "null") {
        None => None,
        Some(arguments) if !arguments.is_object() => {
            return Err("The arguments must be a JSON object.".into());
        }
        Some(arguments) => {
            twins::scan(arguments.json())?;
            let mut converter = Converter { reads, values: 0 };
            converter.value(arguments, wanted.member("arguments"), &Shape::of(schema), 0)?
        }
    };
    let arguments = converted.map_or_else(|| Cedar::new_record([]).map_err(undecodable), Ok)?;
    Context::from_pairs([("arguments".into(), arguments)]).map_err(undecodable)
}

#[derive(Clone, Copy)]
struct Wanted<'a> {
    part: Option<&'a Part>,
    is_whole: bool,
}

impl Wanted<'_> {
    fn member(self, key: &str) -> Self {
        let part = self.part.and_then(|part| part.members.get(key));
        Self { part, is_whole: self.is_whole || part.is_some_and(|part| part.is_whole) }
    }
}

struct Converter<'a> {
    reads: &'a Reads,
    values: usize,
}

impl Converter<'_> {
    /// `None` for null, which is absent.
    fn value(
        &mut self,
        value: &Raw,
        wanted: Wanted<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<Option<Cedar>, String> {
        self.values += 1;
        if self.values > MOST_VALUES || depth > DEEPEST {
            return Err(format!(
                "The arguments that the policy reads are past its limit of {MOST_VALUES} values \
                or {DEEPEST} levels."
            ));
        }
        Ok(Some(match value.json().as_bytes().first() {
            None | Some(b'n') => return Ok(None),
            Some(b'{') => self.record(value, wanted, shape, depth)?,
            Some(b'[') if wanted.is_whole => self.set(value, shape, depth)?,
            Some(b'[') => Cedar::new_set([]),
            Some(b'"') => Cedar::new_string(value.text().ok_or_else(|| undecodable(()))?.into()),
            Some(b't') => Cedar::new_bool(true),
            Some(b'f') => Cedar::new_bool(false),
            Some(_) if wanted.is_whole => number(value.json(), shape)?,
            // Only tested with `has`.
            Some(_) => Cedar::new_long(0),
        }))
    }

    fn record(
        &mut self,
        value: &Raw,
        wanted: Wanted<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<Cedar, String> {
        let mut fields = Vec::new();
        for (key, member) in value.object().ok_or_else(|| undecodable(()))?.iter() {
            self.refuse_imitation(key, wanted)?;
            let wanted = wanted.member(key);
            if wanted.is_whole || wanted.part.is_some() {
                let member = self.value(member, wanted, &shape.member(key), depth + 1)?;
                fields.extend(member.map(|member| (key.to_owned(), member)));
            }
        }
        Cedar::new_record(fields).map_err(undecodable)
    }

    fn set(&mut self, value: &Raw, shape: &Shape<'_>, depth: usize) -> Result<Cedar, String> {
        let (positions, whole) = (shape.positions(), Wanted { part: None, is_whole: true });
        let (rest, mut items) = (shape.item(positions), Vec::new());
        for (index, item) in value.items().ok_or_else(|| undecodable(()))?.iter().enumerate() {
            let own = (index < positions).then(|| shape.item(index));
            items.extend(self.value(item, whole, own.as_ref().unwrap_or(&rest), depth + 1)?);
        }
        Ok(Cedar::new_set(items))
    }

    /// To a server that ignores case `User` is `user`, while a rule would find no `user`.
    fn refuse_imitation(&self, key: &str, wanted: Wanted<'_>) -> Result<(), String> {
        let named = wanted.part.into_iter().flat_map(|part| part.members.keys());
        let mut read = named.chain(self.reads.loose_keys.iter().filter(|_| wanted.is_whole));
        match read.find(|read| *read != key && twins::are_alike(read, key)) {
            None => Ok(()),
            Some(read) => Err(format!(
                "The key {:?} differs only in case from {read:?}, which the policy reads.",
                twins::shown(key)
            )),
        }
    }
}

/// A number that doesn't fit exactly becomes its text, so that a rule which orders it denies.
fn number(json: &str, shape: &Shape<'_>) -> Result<Cedar, String> {
    if let Some(exact) = fitted(json, shape) {
        return Ok(exact);
    }
    // To a server that reads floats 7.00000000000000000001 is 7, while no forbid on 7 would match.
    match json.parse::<f64>().ok().and_then(|rounded| fitted(&rounded.to_string(), shape)) {
        None => Ok(Cedar::new_string(json.into())),
        Some(_) => Err("A number that the policy reads has digits that a server would round \
            away. Send it without them."
            .into()),
    }
}

fn fitted(json: &str, shape: &Shape<'_>) -> Option<Cedar> {
    let long = || scaled(json, 0).map(Cedar::new_long);
    let decimal = || {
        let (units, one) = (scaled(json, PLACES)?, 10_u64.pow(PLACES));
        let (sign, size) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
        Some(Cedar::new_decimal(format!("{sign}{}.{:04}", size / one, size % one)))
    };
    let is = |name| shape.types().any(|it| it == name);
    match (is("number"), is("integer")) {
        (true, _) => decimal(),
        (false, true) => long(),
        (false, false) => long().or_else(decimal),
    }
}

/// The number times ten to the `places`, if that is whole and fits. A float would round it.
fn scaled(json: &str, places: u32) -> Option<i64> {
    let (mantissa, exponent) = json.split_once(['e', 'E']).unwrap_or((json, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_end_matches('0');
    if matches!(significant, "" | "-") {
        return Some(0);
    }
    let zeros = i64::try_from(digits.len() - significant.len()).ok()?;
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(places) + zeros
        - i64::try_from(fraction.len()).ok()?;
    significant.parse::<i64>().ok()?.checked_mul(10_i64.checked_pow(shift.try_into().ok()?)?)
}

/// The cause may quote the arguments.
fn undecodable<E>(_cause: E) -> String {
    "The arguments can't be decoded for the policy.".into()
}
