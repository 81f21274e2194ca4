//! Cedar's plain data types, in a form that is cheap to build and inspect, and the conversion of
//! JSON numbers to them.

use cedar_policy::{Context, RestrictedExpression as Cedar};
use trunkline::schema::Shape;

use super::budget;
use super::spelling::Text;

/// Cedar's decimals have this many places.
pub(super) const DECIMAL_PLACES: u32 = 4;

pub(super) enum CedarValue {
    Bool(bool),
    Long(i64),
    /// In ten-thousandths.
    Decimal(i64),
    Text(Text),
    Set(Vec<CedarValue>),
    Record(Vec<(String, CedarValue)>),
}

/// In the order in which messages list them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Type {
    Boolean,
    Decimal,
    Record,
    Set,
    String,
    Entity,
    Integer,
}

impl Type {
    pub(super) fn name(self) -> &'static str {
        ["a boolean", "a decimal", "a record", "a set", "a string", "an entity", "an integer"]
            [self as usize]
    }
}

impl CedarValue {
    pub(super) fn kind(&self) -> Type {
        match self {
            Self::Bool(_) => Type::Boolean,
            Self::Long(_) => Type::Integer,
            Self::Decimal(_) => Type::Decimal,
            Self::Text(_) => Type::String,
            Self::Set(_) => Type::Set,
            Self::Record(_) => Type::Record,
        }
    }

    /// Cedar's `==`. `None` between two sets or two records, whose order doesn't count.
    pub(super) fn equals(&self, other: &Self) -> Option<bool> {
        budget::spend(1).ok()?;
        Some(match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Long(a), Self::Long(b)) | (Self::Decimal(a), Self::Decimal(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => {
                budget::count(a.as_str().len().min(b.as_str().len()) / 256);
                a.as_str() == b.as_str()
            }
            (Self::Set(_), Self::Set(_)) | (Self::Record(_), Self::Record(_)) => return None,
            _ => false,
        })
    }

    /// The outer `None` means that this is not a record, and the inner that the key is absent.
    pub(super) fn member(&self, key: &str) -> Option<Option<&Self>> {
        let Self::Record(members) = self else { return None };
        budget::count(members.len() / 8);
        Some(members.iter().find(|(name, _)| name == key).map(|(_, value)| value))
    }

    /// The value at this path.
    pub(super) fn at(&self, keys: &[String]) -> Option<&Self> {
        keys.iter().try_fold(self, |holder, key| holder.member(key)?)
    }

    /// Calls `test` on each scalar in this value, at any depth, until it returns `Some`.
    pub(super) fn find_scalar<'a, T>(
        &'a self,
        test: &mut impl FnMut(&'a Self) -> Option<T>,
    ) -> Option<T> {
        budget::spend(2).ok()?;
        match self {
            Self::Set(items) => items.iter().find_map(|item| item.find_scalar(test)),
            Self::Record(members) => members.iter().find_map(|(_, it)| it.find_scalar(test)),
            _ => test(self),
        }
    }

    pub(super) fn texts<'a>(&'a self, found: &mut Vec<&'a Text>) {
        self.find_scalar(&mut |scalar| {
            if let Self::Text(text) = scalar {
                found.push(text);
            }
            None::<()>
        });
    }

    /// The number that a server would get by converting this value to a float.
    pub(super) fn as_float(&self) -> Option<f64> {
        match self {
            Self::Bool(value) => Some(u8::from(*value).into()),
            Self::Long(value) => Some(*value as f64),
            Self::Decimal(units) => Some(*units as f64 / f64::from(10_u32.pow(DECIMAL_PLACES))),
            Self::Text(text) => match text.spellings().trimmed() {
                "TRUE" => Some(1.0),
                "FALSE" => Some(0.0),
                other => budget::spend(other.len() / 32).ok().and_then(|()| other.parse().ok()),
            },
            Self::Set(_) | Self::Record(_) => None,
        }
    }

    /// About how many bytes Cedar takes for it.
    pub(super) fn cedar_bytes(&self) -> usize {
        budget::count(1);
        256 + match self {
            Self::Text(text) => text.as_str().len(),
            Self::Set(items) => items.iter().map(Self::cedar_bytes).sum(),
            Self::Record(all) => all.iter().map(|(key, it)| key.len() + it.cedar_bytes()).sum(),
            Self::Bool(_) | Self::Long(_) | Self::Decimal(_) => 0,
        }
    }

    pub(super) fn to_context(&self) -> Option<Context> {
        let Self::Record(members) = self else { return None };
        Context::from_pairs(for_cedar(members)?).ok()
    }

    fn to_cedar(&self) -> Option<Cedar> {
        Some(match self {
            Self::Bool(value) => Cedar::new_bool(*value),
            Self::Long(value) => Cedar::new_long(*value),
            Self::Decimal(units) => {
                let (sign, size) = (if *units < 0 { "-" } else { "" }, units.unsigned_abs());
                let one = 10_u64.pow(DECIMAL_PLACES);
                Cedar::new_decimal(format!("{sign}{}.{:04}", size / one, size % one))
            }
            Self::Text(text) => Cedar::new_string(text.as_str().into()),
            Self::Set(items) => {
                Cedar::new_set(items.iter().map(Self::to_cedar).collect::<Option<Vec<_>>>()?)
            }
            Self::Record(members) => Cedar::new_record(for_cedar(members)?).ok()?,
        })
    }
}

fn for_cedar(members: &[(String, CedarValue)]) -> Option<Vec<(String, Cedar)>> {
    members.iter().map(|(key, value)| Some((key.clone(), value.to_cedar()?))).collect()
}

/// Converts a JSON number to the type that its schema names. One that doesn't fit exactly becomes a
/// string, so that `<` on it is an error and denies.
pub(super) fn number(json: &str, shape: &Shape<'_>) -> Result<CedarValue, String> {
    if let Some(exact) = fitted(json, shape) {
        return Ok(exact);
    }
    // To a server that reads floats 7.00000000000000000001 is 7, while no forbid on 7 would match.
    match json.parse::<f64>().ok().and_then(|rounded| fitted(&rounded.to_string(), shape)) {
        None => Ok(CedarValue::Text(json.into())),
        Some(_) => Err("A number that the policy reads has digits that a server would round \
            away. Send it without them."
            .into()),
    }
}

fn fitted(json: &str, shape: &Shape<'_>) -> Option<CedarValue> {
    let long = || scaled(json, 0).map(CedarValue::Long);
    let decimal = || scaled(json, DECIMAL_PLACES).map(CedarValue::Decimal);
    let is = |name| shape.types().any(|it| it == name);
    match (is("number"), is("integer")) {
        (true, _) => decimal(),
        (false, true) => long(),
        (false, false) => long().or_else(decimal),
    }
}

/// A number times ten to the power of `places`, if that is an `i64`. It works on the text, since a
/// float would round.
pub(super) fn scaled(json: &str, places: u32) -> Option<i64> {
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
