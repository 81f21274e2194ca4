//! A limit that principals share, so that none of them can use it up for the others.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;

use crate::endpoint::Principal;

/// A limit on what all principals hold together, such as calls or bytes.
///
/// Anyone may take what is idle, but for the last eighth. That is for those who hold nothing, or at
/// most half of what would be left. The local principal has no rivals, and may take it all.
///
/// ```
/// use trunkline::endpoint::Principal;
/// use trunkline::{Exceeded, Shares};
///
/// let (calls, ann, bob) = (Shares::new(256), Principal::new("ann", []), Principal::new("bob", []));
/// let held = calls.take(&ann, 224)?;
/// assert_eq!(calls.take(&ann, 1).err(), Some(Exceeded::Share));
/// assert!(calls.take(&bob, 1).is_ok());
/// drop(held);
/// assert_eq!(calls.total(), 0);
/// # Ok::<(), Exceeded>(())
/// ```
#[derive(Debug, Clone)]
pub struct Shares(Arc<Mutex<Ledger>>);

#[derive(Debug)]
struct Ledger {
    limit: usize,
    total: usize,
    by_name: HashMap<Arc<str>, usize>,
}

/// What one principal has taken. Dropping it gives that back.
#[derive(Debug)]
#[must_use]
pub struct Share {
    shares: Shares,
    name: Option<Arc<str>>,
    amount: usize,
}

/// Why a principal can't have more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exceeded {
    /// Not enough is left for anyone.
    Limit,
    /// What is left is kept for those who hold less.
    Share,
}

impl Shares {
    /// With nothing taken.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { limit, total: 0, by_name: HashMap::new() })))
    }

    /// The rule alone, for what is counted elsewhere: whether a principal who holds `own` of the
    /// `total` may take `amount` more.
    pub fn check(limit: usize, total: usize, own: usize, amount: usize) -> Result<(), Exceeded> {
        let left = limit.checked_sub(total.saturating_add(amount)).ok_or(Exceeded::Limit)?;
        let is_fair = left >= limit.div_ceil(8) || own == 0 || own + amount <= left / 2;
        if is_fair { Ok(()) } else { Err(Exceeded::Share) }
    }

    /// Takes `amount` for a principal, or nothing.
    pub fn take(&self, principal: &Principal, amount: usize) -> Result<Share, Exceeded> {
        let (name, mut ledger) = (principal.shared_name(), self.0.lock());
        let own = name.and_then(|name| ledger.by_name.get(name)).copied().unwrap_or(0);
        Self::check(ledger.limit, ledger.total, own, amount)?;
        Ok(self.add(&mut ledger, name, amount))
    }

    /// Counts what can't be refused, such as a call that has already begun, even past the limit.
    pub fn take_anyway(&self, principal: &Principal, amount: usize) -> Share {
        self.add(&mut self.0.lock(), principal.shared_name(), amount)
    }

    /// What all principals hold.
    pub fn total(&self) -> usize {
        self.0.lock().total
    }

    /// What one principal holds. The local one isn't counted.
    pub fn held_by(&self, principal: &Principal) -> usize {
        let held = principal.shared_name().and_then(|it| self.0.lock().by_name.get(it).copied());
        held.unwrap_or(0)
    }

    fn add(&self, ledger: &mut Ledger, name: Option<&Arc<str>>, amount: usize) -> Share {
        let name = name.filter(|_| amount > 0).cloned();
        ledger.total += amount;
        if let Some(name) = &name {
            *ledger.by_name.entry(name.clone()).or_default() += amount;
        }
        Share { shares: self.clone(), name, amount }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.shares.0.lock();
        ledger.total -= self.amount;
        let Some(name) = &self.name else { return };
        match ledger.by_name.get_mut(name) {
            Some(own) if *own > self.amount => *own -= self.amount,
            _ => drop(ledger.by_name.remove(name)),
        }
    }
}
