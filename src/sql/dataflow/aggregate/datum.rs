//! The bytes that aggregates keep of a value or a row. Short ones need no allocation.

use std::{borrow::Borrow, cmp::Ordering, ops::Deref};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const SHORT: usize = 22;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Datum {
    /// Padded with zeros.
    Short {
        bytes: [u8; SHORT],
        len: u8,
    },
    Long(Box<[u8]>),
}

impl Datum {
    #[inline]
    pub fn new(source: &[u8]) -> Self {
        let mut bytes = [0; SHORT];
        let Some(front) = bytes.get_mut(..source.len()) else { return Self::Long(source.into()) };
        front.copy_from_slice(source);
        Self::Short { bytes, len: source.len() as u8 }
    }
}

impl Deref for Datum {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short { bytes, len } => &bytes[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Datum {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Datum {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // The front nearly always decides, and that needs no call.
        let front = |bytes: &[u8; SHORT]| bytes.first_chunk().copied().map(u128::from_be_bytes);
        match (self, other) {
            (Self::Short { bytes: a, .. }, Self::Short { bytes: b, .. })
                if front(a) != front(b) =>
            {
                front(a).cmp(&front(b))
            }
            _ => (**self).cmp(other),
        }
    }
}

impl PartialOrd for Datum {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<u8>::deserialize(deserializer).map(|bytes| Self::new(&bytes))
    }
}
