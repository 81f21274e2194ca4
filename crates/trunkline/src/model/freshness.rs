//! Cache hints.

use std::time::Duration;

use crate::wire::{Object, Raw};

/// How long a result may be reused, and by whom: `ttlMs` and `cacheScope`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freshness {
    /// How long after it was received the result counts as fresh.
    pub ttl: Duration,
    /// Whether it is the same for every caller.
    pub public: bool,
}

impl Freshness {
    /// Not to be reused.
    pub const NONE: Self = Self::private(Duration::ZERO);

    /// Anyone may reuse the result for this long.
    pub const fn public(ttl: Duration) -> Self {
        Self { ttl, public: true }
    }

    /// Only the same caller may reuse the result for this long.
    pub const fn private(ttl: Duration) -> Self {
        Self { ttl, public: false }
    }

    /// The hints on a result, if it has a `ttlMs`.
    pub fn of(result: &Object) -> Option<Self> {
        const MAX_TTL_MS: f64 = 365.0 * 86_400_000.0;
        let millis: f64 = result.get("ttlMs")?.decode().ok()?;
        Some(Self {
            ttl: Duration::from_millis(millis.clamp(0.0, MAX_TTL_MS) as u64),
            public: result.text("cacheScope").is_some_and(|scope| scope == "public"),
        })
    }

    /// The hints for a result merged from two: the shorter `ttl`, and public only if both are.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self { ttl: self.ttl.min(other.ttl), public: self.public && other.public }
    }

    /// Writes `ttlMs` and `cacheScope` into a result, replacing any that it has.
    pub fn stamp(self, result: &mut Object) {
        let scope = if self.public { "\"public\"" } else { "\"private\"" };
        result.insert("ttlMs", u64::try_from(self.ttl.as_millis()).unwrap_or(u64::MAX));
        result.insert("cacheScope", Raw::literal(scope));
    }
}
