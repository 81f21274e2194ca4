//! Bit sets of concepts, such as "the user" or "a credential".

use std::collections::HashMap;
use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Concepts(u128, u128);

impl Concepts {
    pub(super) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(super) fn intersects(self, other: Self) -> bool {
        (self.0 & other.0) | (self.1 & other.1) != 0
    }

    pub(super) fn shared(self, other: Self) -> u32 {
        (self.0 & other.0).count_ones() + (self.1 & other.1).count_ones()
    }
}

impl BitOr for Concepts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0, self.1 | other.1)
    }
}

impl BitOrAssign for Concepts {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// Assigns a bit to each concept's name at its first use.
#[derive(Default)]
pub(super) struct Names(HashMap<&'static str, Concepts>);

impl Names {
    /// The concepts of `a|b|c`.
    pub(super) fn any_of(&mut self, names: &'static str) -> Concepts {
        names.split('|').fold(Concepts::default(), |all, name| {
            let next = self.0.len();
            debug_assert!(next < 256, "there are more concepts than bits");
            let bit = 1 << (next % 128);
            let unused = if next < 128 { Concepts(bit, 0) } else { Concepts(0, bit) };
            all | *self.0.entry(name).or_insert(unused)
        })
    }
}
