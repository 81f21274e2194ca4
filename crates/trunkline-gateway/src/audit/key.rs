//! The HMAC keys of the audit log, derived from the gateway's secret.

use aws_lc_rs::hmac::{self, HMAC_SHA256};
use trunkline::work;

/// The first 128 bits of an HMAC-SHA-256, in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mac([u8; Self::LENGTH]);

impl Mac {
    pub(super) const LENGTH: usize = 32;
    /// The `prev` of a chain's first record.
    pub(super) const ZERO: Self = Self([b'0'; Self::LENGTH]);

    pub(super) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    fn of(key: &hmac::Key, message: &[u8]) -> Self {
        let tag = hmac::sign(key, message);
        Self(std::array::from_fn(|index| {
            let shift = if index % 2 == 0 { 4 } else { 0 };
            b"0123456789abcdef"[usize::from((tag.as_ref()[index / 2] >> shift) & 0xf)]
        }))
    }
}

pub(super) struct Key {
    /// Tells a reader which secret signed a record.
    pub(super) id: String,
    records: hmac::Key,
    /// A separate key, or a caller could get a forged record signed by passing it as an argument.
    digests: hmac::Key,
}

impl Key {
    pub(super) fn of(secret: &str) -> Self {
        let secret = hmac::Key::new(HMAC_SHA256, secret.as_bytes());
        let derive = |purpose: &str| {
            hmac::Key::new(HMAC_SHA256, hmac::sign(&secret, purpose.as_bytes()).as_ref())
        };
        Self {
            id: Mac::of(&secret, b"trunkline audit 1 id").as_str().chars().take(8).collect(),
            records: derive("trunkline audit 1 records"),
            digests: derive("trunkline audit 1 digests"),
        }
    }

    pub(super) fn sign(&self, record: &[u8]) -> Mac {
        Mac::of(&self.records, record)
    }

    /// Equal for equal texts, and of no use for guessing one without the secret.
    pub(super) fn digest(&self, text: &str) -> String {
        if work::spend(text.len() / 16).is_err() {
            return String::new();
        }
        Mac::of(&self.digests, text.as_bytes()).as_str().to_owned()
    }
}
