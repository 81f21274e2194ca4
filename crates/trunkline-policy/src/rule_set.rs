//! A set of rules, by their places in the file.

/// A bit for each rule, in words of 64. Only words with a bit set are kept, each with its number.
#[derive(Default)]
pub(super) struct RuleSet(Vec<(usize, u64)>);

impl RuleSet {
    /// Rules must be added in the order of the file.
    pub(super) fn add(&mut self, index: usize) {
        let (number, bit) = (index / 64, 1 << (index % 64));
        match self.0.last_mut() {
            Some((last, word)) if *last == number => *word |= bit,
            _ => self.0.push((number, bit)),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.shared_with(self)
    }

    /// The rules that are in both, in order.
    pub(super) fn shared_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&(number, word)| {
            let theirs = other.0.binary_search_by_key(&number, |it| it.0);
            let theirs = theirs.map_or(0, |at| other.0[at].1);
            set_bits(word & theirs).map(move |bit| number * 64 + bit)
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<(usize, u64)>()
    }
}

/// The places of the bits that are set, from the lowest.
pub(super) fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then_some(word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(lowest)
    })
}
