//! Reads timestamps that differ from a known one only in their time of day.
//!
//! A log's timestamps nearly all do. Such a text is read with no branch, so a loop over many of them
//! compiles to vector instructions.

use super::TimeParser;

/// The first 32 bytes of a text, as little-endian words.
pub(crate) type Words = [u64; 4];

const TOP_BITS: u64 = 0x8080_8080_8080_8080;

/// The layout, date and offset of one timestamp.
pub(crate) struct Shape {
    /// Its text, with zeros for the time of day.
    midnight: Words,
    midnight_micros: i64,
    /// Carries into a byte's top bit when it differs from `midnight` by more than it may.
    headroom: Words,
    /// Marks the bytes that are part of the text.
    mask: Words,
    length: u64,
}

impl Shape {
    /// `None` unless `text` is `YYYY-MM-DD hh:mm:ss…`, in UTC or with an offset.
    pub fn of(text: &[u8]) -> Option<Self> {
        let (mut midnight, mut headroom, mut mask) = ([0; 32], [127; 32], [0; 32]);
        midnight.get_mut(..text.len())?.copy_from_slice(text);
        mask[..text.len()].fill(0xff);
        let fraction =
            (20..32).take_while(|&at| midnight[19] == b'.' && midnight[at].is_ascii_digit());
        let clock = [(11, 2), (12, 9), (14, 5), (15, 9), (17, 5), (18, 9)];
        for (at, greatest) in Vec::from_iter(fraction.map(|at| (at, 9)).chain(clock)) {
            (midnight[at], headroom[at]) = (b'0', 127 - greatest);
        }
        Some(Self {
            midnight_micros: TimeParser::default().parse_full_width(&midnight[..text.len()])?,
            midnight: words(&midnight),
            headroom: words(&headroom),
            mask: words(&mask),
            length: text.len() as u64,
        })
    }

    /// Microseconds since 1970, and whether the text has this shape, without which they mean nothing.
    #[inline(always)]
    pub fn read(&self, text: Words, length: u64) -> (i64, bool) {
        let digits = |at: usize| (text[at] ^ self.midnight[at]) & self.mask[at];
        let excess = |at: usize| digits(at) | digits(at).wrapping_add(self.headroom[at]);
        // The two-digit number that starts at a byte.
        let pair = |byte: usize| {
            let word = digits(byte / 8);
            ((word << 3).wrapping_add(word << 1).wrapping_add(word >> 8) >> (byte % 8 * 8)) & 0xff
        };
        let seconds = pair(11) * 3600 + pair(14) * 60 + pair(17);
        let micros = seconds * 1_000_000 + pair(20) * 10_000 + pair(22) * 100 + pair(24);
        let has_digits = (digits(0) | (excess(1) | excess(2) | excess(3)) & TOP_BITS) == 0;
        (
            self.midnight_micros + micros as i64,
            has_digits & (length == self.length) & (seconds < 86_400),
        )
    }
}

#[inline(always)]
pub(crate) fn words(bytes: &[u8; 32]) -> Words {
    std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
}
