//! Finding the bytes that JSON writes with an escape: quotes, backslashes and control characters.
//!
//! Short text is searched eight bytes at a time, long text in blocks that the compiler vectorises.

const WORD: usize = 8;
const BLOCK: usize = 64;

/// How many bytes come before the first special one.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        if let Some(plain) = before_special(word) {
            return at + plain;
        }
        at += WORD;
        if at == BLOCK {
            at += plain_blocks(&bytes[BLOCK..]);
        }
    }
    match bytes.last_chunk() {
        Some(word) => bytes.len() - WORD + before_special(word).unwrap_or(WORD),
        None => bytes.iter().take_while(|byte| !is_special(**byte)).count(),
    }
}

/// The positions of the special bytes, in order.
///
/// All those in a block are found at once, as a bit mask. Searching from each to the next would
/// cost a mispredicted branch every time.
pub(super) struct SpecialBytes<'a> {
    bytes: &'a [u8],
    /// Where the block after the present one starts.
    next_block: usize,
    /// The special bytes of the present block that are still to come.
    found: u64,
}

impl<'a> SpecialBytes<'a> {
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, next_block: 0, found: 0 }
    }

    #[inline(always)]
    pub(super) fn next_byte(&mut self) -> Option<usize> {
        let at = self.peek()?;
        self.found &= self.found - 1;
        Some(at)
    }

    /// Like `next_byte`, but also skips the following byte, which is part of the escape.
    #[inline(always)]
    pub(super) fn next_escape(&mut self) -> Option<usize> {
        let at = self.peek()?;
        let lowest = self.found & self.found.wrapping_neg();
        self.found &= !(lowest | lowest << 1);
        if lowest.leading_zeros() == 0 {
            std::hint::cold_path();
            self.next_block += 1;
        }
        Some(at)
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<usize> {
        if self.found == 0 {
            (self.next_block, self.found) = first_special_block(self.bytes, self.next_block)?;
        }
        Some(self.next_block - BLOCK + self.found.trailing_zeros() as usize)
    }
}

/// Finds the first block from `start` with special bytes. Returns its end and its bit mask.
#[inline(always)]
fn first_special_block(bytes: &[u8], mut start: usize) -> Option<(usize, u64)> {
    while let Some(block) = bytes.get(start..)?.first_chunk() {
        start += BLOCK;
        match special_bits(block) {
            0 => start += plain_blocks(&bytes[start..]),
            found => return Some((start, found)),
        }
    }
    let (tail, mut block) = (&bytes[start..], [b' '; BLOCK]);
    block[..tail.len()].copy_from_slice(tail);
    Some((start + BLOCK, special_bits(&block))).filter(|(_, found)| *found != 0)
}

#[inline(always)]
fn special_bits(block: &[u8; BLOCK]) -> u64 {
    /// Multiplying by it gathers the low bits of a word's bytes in its top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; BLOCK];
    for (flag, byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(is_special(*byte));
    }
    let words = flags.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let bytes = words.map(|word| word.wrapping_mul(GATHER) >> 56);
    bytes.enumerate().fold(0, |bits, (index, byte)| bits | byte << (8 * index))
}

/// Flipping one bit moves the quote next to the control characters, so one comparison finds both.
fn is_special(byte: u8) -> bool {
    (byte ^ 2 <= b' ') | (byte == b'\\')
}

/// [`is_special`] for eight bytes at once.
#[inline(always)]
fn before_special(word: &[u8; WORD]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    let word = u64::from_le_bytes(*word);
    // Sets the top bit of the first ASCII byte that is below `limit`, and of none before it.
    let below = |flip: u8, limit: u8| {
        (word ^ (ONES * u64::from(flip))).wrapping_sub(ONES * u64::from(limit))
    };
    let found = (below(2, b'!') | below(b'\\', 1)) & !word & (ONES << 7);
    (found != 0).then(|| found.trailing_zeros() as usize / 8)
}

#[inline(never)]
fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain =
        |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, it| any | is_special(*it));
    bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK
}
