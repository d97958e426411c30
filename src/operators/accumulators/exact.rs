//! Exact arithmetic on binary fractions.

use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};

/// A finite double as `mantissa × 2^exponent`.
#[inline]
pub(super) fn decompose(value: f64) -> Option<(i64, i32)> {
    let (mantissa, exponent, sign) = num_traits::Float::integer_decode(value);
    value.is_finite().then_some((mantissa as i64 * i64::from(sign), exponent.into()))
}

/// A sum of numbers of the form `integer × 2^exponent`.
///
/// Values of similar size add up in 128 bits. What does not fit there spills into a big integer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ExactSum {
    near: i128,
    exponent: i32,
    spilled: Option<Box<Scaled>>,
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, value: i128, exponent: i32) {
        if value == 0 {
            return;
        }
        if self.near == 0 {
            (self.near, self.exponent) = (value, exponent);
            return;
        }
        let lowest = self.exponent.min(exponent);
        let aligned =
            shift_left(self.near, self.exponent - lowest).zip(shift_left(value, exponent - lowest));
        match aligned.and_then(|(near, value)| near.checked_add(value)) {
            Some(sum) => (self.near, self.exponent) = (sum, lowest),
            None => self.spill_and_restart(value, exponent),
        }
    }

    #[cold]
    fn spill_and_restart(&mut self, value: i128, exponent: i32) {
        *self = Self { near: value, exponent, spilled: Some(Box::new(self.value())) };
    }

    pub fn merge(&mut self, other: &Self) {
        self.add(other.near, other.exponent);
        if let Some(theirs) = &other.spilled {
            let ours = self.spilled.take().unwrap_or_default();
            self.spilled = Some(Box::new(ours.plus((**theirs).clone())));
        }
    }

    pub fn negated(&self) -> Self {
        match self.near.checked_neg().filter(|_| self.spilled.is_none()) {
            Some(near) => Self { near, exponent: self.exponent, spilled: None },
            None => Self { spilled: Some(Box::new(self.value().negated())), ..Self::default() },
        }
    }

    pub fn value(&self) -> Scaled {
        let near = Scaled { digits: self.near.into(), exponent: self.exponent };
        match &self.spilled {
            Some(spilled) => near.plus((**spilled).clone()),
            None => near,
        }
    }

    pub fn round(&self) -> f64 {
        match self.spilled {
            Some(_) => self.value().round(),
            None => round(self.near, self.exponent),
        }
    }
}

#[inline]
fn shift_left(value: i128, bits: i32) -> Option<i128> {
    ((bits as u32) < value.unsigned_abs().leading_zeros()).then(|| value << bits)
}

/// The double nearest to `value × 2^exponent`. The cast rounds; scaling by two is exact, except
/// below the normal range, where sums of doubles need no rounding.
fn round(value: i128, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    let exponent = exponent.clamp(-2000, 2000);
    value as f64 * power(exponent / 2) * power(exponent - exponent / 2)
}

/// `digits × 2^exponent`, of any size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Scaled {
    #[serde(with = "twos_complement")]
    digits: BigInt,
    exponent: i32,
}

impl From<BigInt> for Scaled {
    fn from(digits: BigInt) -> Self {
        Self { digits, exponent: 0 }
    }
}

impl Scaled {
    pub fn plus(self, other: Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let digits = (self.digits << (self.exponent - exponent))
            + (other.digits << (other.exponent - exponent));
        Self { digits, exponent }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self { digits: &self.digits * &other.digits, exponent: self.exponent + other.exponent }
    }

    pub fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    /// A quotient of a non-negative number, with enough bits to round as the exact one does.
    pub fn divided(self, divisor: i128) -> Self {
        let digits = self.digits << 192;
        let inexact = (&digits % divisor) != BigInt::ZERO;
        Self { digits: (digits / divisor) * 2 + u8::from(inexact), exponent: self.exponent - 193 }
    }

    /// Keeps the top bits, and one more that says whether any below were set.
    pub fn round(&self) -> f64 {
        let magnitude = self.digits.magnitude();
        let dropped = magnitude.bits().saturating_sub(120);
        let inexact = magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped);
        let top = i128::try_from(magnitude >> dropped).expect("120 bits fit") | i128::from(inexact);
        round(
            if self.digits.sign() == Sign::Minus { -top } else { top },
            self.exponent + dropped as i32,
        )
    }
}

/// Stores a big integer as little-endian bytes, whatever the library's own layout.
mod twos_complement {
    use num_bigint::BigInt;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(digits: &BigInt, serializer: S) -> Result<S::Ok, S::Error> {
        digits.to_signed_bytes_le().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BigInt, D::Error> {
        Vec::<u8>::deserialize(deserializer).map(|bytes| BigInt::from_signed_bytes_le(&bytes))
    }
}
