//! Numbers as decimals, for `multipleOf`: 0.3 is a multiple of 0.1, though their floats are not.

/// A magnitude of `digits` × 10 ^ `exponent`. The digits don't end in a zero, unless they are zero.
#[derive(Debug, Clone, Copy)]
pub(super) struct Decimal {
    digits: u64,
    exponent: i32,
}

impl Decimal {
    /// Exact for an integer of 64 bits. Any other number is the shortest that gives its float.
    pub(super) fn parse(json: &str) -> Option<Self> {
        let json = json.trim_start_matches('-');
        let (mut digits, mut exponent) = match json.parse() {
            Ok(integer) => (integer, 0),
            Err(_) => {
                let shortest = format!("{:e}", json.parse::<f64>().ok()?);
                let (digits, exponent) = shortest.split_once('e')?;
                let digits = digits.replace('.', "");
                (digits.parse().ok()?, exponent.parse::<i32>().ok()? + 1 - digits.len() as i32)
            }
        };
        while digits != 0 && digits % 10 == 0_u64 {
            (digits, exponent) = (digits / 10, exponent + 1);
        }
        Some(Self { digits, exponent })
    }

    pub(super) fn is_multiple_of(self, divisor: Self) -> bool {
        let (shift, divisor) = (self.exponent - divisor.exponent, u128::from(divisor.digits));
        if self.digits == 0 || divisor == 0 || shift < 0 {
            return self.digits == 0;
        }
        // The divisor has fewer than 64 factors of 2 or 5, and more tens bring nothing else.
        let rest = u128::from(self.digits) % divisor;
        (0..shift.min(64)).fold(rest, |rest, _| rest * 10 % divisor) == 0
    }
}
