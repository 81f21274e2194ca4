//! Tokens that the gateway issues itself. Each is 256 random bits, so a plain hash keeps it safe.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Object;
pub use trunkline_redact::TOKEN_PREFIX;

use super::columns::{
    decode_names, encode_names, encode_text, names_json, sorted, time, timestamp,
};
use super::error::StoreError;
use super::{Store, hex, random_hex, refusal};

const TOKEN_BYTES: usize = 32;
const MAX_NAME_BYTES: usize = 256;

/// The record of an issued token, without its secret.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// Identifies it in lists and logs, and reveals nothing of the secret.
    pub id: String,
    /// Whose it is.
    pub user: String,
    /// The groups that its bearer is in.
    pub groups: Vec<String>,
    /// When it was issued.
    pub created: SystemTime,
    /// When it stops working by itself.
    pub expires: Option<SystemTime>,
    /// Whether it worked when it was read.
    pub status: TokenStatus,
}

impl Token {
    /// The token as `trunkline token list --json` prints it.
    pub fn to_object(&self) -> Object {
        let object = Object::new()
            .with("id", &*self.id)
            .with("user", &*self.user)
            .with("groups", names_json(&self.groups))
            .with("status", self.status.as_str())
            .with("created", timestamp(self.created));
        self.expires.iter().fold(object, |object, time| object.with("expires", timestamp(*time)))
    }
}

/// Whether a token works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenStatus {
    /// It is accepted.
    Active,
    /// Its lifetime has passed.
    Expired,
    /// An operator revoked it.
    Revoked,
}

impl TokenStatus {
    /// The name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
        }
    }
}

impl Store {
    /// Issues a token. Returns its record and its secret, of which only a hash is kept. An invalid
    /// name fails with the outcome `invalid_arguments`. `admin::tokens` also audits it.
    pub async fn create_token(
        &self,
        user: &str,
        groups: &[String],
        lifetime: Option<Duration>,
    ) -> Result<(Token, String)> {
        check_name("user", user)?;
        groups.iter().try_for_each(|group| check_name("group", group))?;
        let secret = format!("{TOKEN_PREFIX}{}", random_hex::<TOKEN_BYTES>()?);
        self.run(async {
            let mut transaction = self.database.begin().await?;
            let row = sqlx::query_as(
                "INSERT INTO tokens (id, hash, principal, group_names, created, expires)
                 VALUES ($1, $2, $3, $4, $5, $6)
                 RETURNING id, principal, group_names, created, expires, revoked, hash",
            )
            .bind(random_hex::<6>()?)
            .bind(hex(&hash(&secret)))
            .bind(user)
            .bind(encode_names(&sorted(groups)))
            .bind(self.database.now())
            .bind(lifetime.map(|lifetime| self.database.after(lifetime)))
            .fetch_one(&mut *transaction)
            .await?;
            transaction.commit().await?;
            Ok((self.token(row)?, secret))
        })
        .await
    }

    /// Every token that was issued, the oldest first.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.run(async {
            let mut reader = self.database.reader().await?;
            let rows = sqlx::query_as(
                "SELECT id, principal, group_names, created, expires, revoked, hash FROM tokens
                 ORDER BY created, id",
            );
            rows.fetch_all(&mut *reader).await?.into_iter().map(|row| self.token(row)).collect()
        })
        .await
    }

    /// Revokes the tokens that `which` matches, as an id, a user or a secret, and returns them,
    /// even if they were revoked before. `admin::tokens` also audits it.
    ///
    /// A secret is refused from now on even if the store doesn't have it, as when the database
    /// file was moved away.
    pub async fn revoke_token(&self, which: &str) -> Result<Vec<Token>> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            let rows: Vec<Row> = sqlx::query_as(
                "UPDATE tokens SET revoked = COALESCE(revoked, $1)
                 WHERE id = $2 OR principal = $2 OR hash = $3
                 RETURNING id, principal, group_names, created, expires, revoked, hash",
            )
            .bind(self.database.now())
            .bind(encode_text(which))
            .bind(hex(&hash(which)))
            .fetch_all(&mut *transaction)
            .await?;
            transaction.commit().await?;
            for (id, _, _, _, expires, ..) in &rows {
                self.denylist.set(id, expires.unwrap_or(i64::MAX));
            }
            if rows.is_empty() && is_token(which) {
                self.denylist.set(&hex(&hash(which)), i64::MAX);
            }
            self.token_checks.cache.lock().clear();
            rows.into_iter().map(|row| self.token(row)).collect()
        })
        .await
    }

    pub(super) fn is_denied(&self, id: &str, hash: &str) -> bool {
        self.denylist.contains(id) || self.denylist.contains(hash)
    }

    fn token(&self, row: Row) -> Result<Token, StoreError> {
        let (id, user, groups, created, expires, revoked, hash) = row;
        let status = match (revoked, expires) {
            (Some(_), _) => TokenStatus::Revoked,
            _ if self.is_denied(&id, &hash) => TokenStatus::Revoked,
            (None, Some(expires)) if expires <= self.database.now() => TokenStatus::Expired,
            (None, _) => TokenStatus::Active,
        };
        let groups = decode_names(&groups)?;
        Ok(Token { id, user, groups, created: time(created), expires: expires.map(time), status })
    }
}

/// Whether `text` has the form of an issued token.
pub fn is_token(text: &str) -> bool {
    text.strip_prefix(TOKEN_PREFIX).is_some_and(|rest| rest.len() == 2 * TOKEN_BYTES)
}

pub(super) fn hash(token: &str) -> Hash {
    Sha256::digest(token).into()
}

pub(super) type Hash = [u8; 32];
type Row = (String, String, String, i64, Option<i64>, Option<i64>, String);

/// The error doesn't quote the name, since it may be a token that was pasted in the wrong place.
fn check_name(kind: &str, name: &str) -> Result<()> {
    let problem = if name.is_empty() {
        "be empty".into()
    } else if name.len() > MAX_NAME_BYTES {
        format!("be longer than {MAX_NAME_BYTES} bytes")
    } else if name.chars().any(char::is_control) {
        "have control characters".into()
    } else if name.trim() != name {
        "start or end with a space".into()
    } else if name.starts_with(TOKEN_PREFIX) && name.len() > 2 * TOKEN_BYTES {
        "be a token".into()
    } else if kind == "user" && name == Principal::local().name() {
        "be `local`, which is the caller where nobody signs in".to_owned()
    } else {
        return Ok(());
    };
    let error = refusal(format!("a {kind}'s name can't {problem}"), "choose another name");
    Err(error.with_outcome(trunkline::Outcome::InvalidArguments))
}
