//! A quick way through an object that differs from an earlier one only in its plain values.
//!
//! `serde_json` has accepted all the text between the values, so only the values need checking.

use std::ops::Range;

/// An object's text without its values.
#[derive(Default)]
pub(super) struct Template {
    text: Vec<u8>,
    /// For each value, the text before it, and its column if it is wanted.
    slots: Vec<(Range<usize>, Option<usize>)>,
    tail: Range<usize>,
}

impl Template {
    /// Takes a valid `object`, and where each of its values lies.
    pub fn learn(&mut self, object: &str, values: &[(Range<usize>, Option<usize>)]) {
        self.text.clear();
        self.text.extend_from_slice(object.as_bytes());
        self.slots.clear();
        let mut start = 0;
        for (value, column) in values {
            self.slots.push((start..value.start, *column));
            start = value.end;
        }
        self.tail = start..object.len();
    }

    /// Sets where each column's value lies, if `object` fits.
    #[inline]
    pub fn apply(&self, object: &[u8], columns: &mut [Range<usize>]) -> Option<()> {
        let mut rest = object;
        for (before, column) in &self.slots {
            rest = strip(rest, &self.text[before.clone()])?;
            let (start, length) = (object.len() - rest.len(), plain_value_length(rest)?);
            if let Some(column) = *column {
                columns[column] = start..start + length;
            }
            rest = &rest[length..];
        }
        let is_learnt = !self.tail.is_empty();
        (is_learnt && strip(rest, &self.text[self.tail.clone()])?.is_empty()).then_some(())
    }
}

/// Keys are short, and comparing two words is quicker than a call to `memcmp`.
#[inline(always)]
fn strip<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    let (front, rest) = text.split_at_checked(prefix.len())?;
    let is_same = match prefix.len() {
        1 => same_ends::<1>(front, prefix),
        4..8 => same_ends::<4>(front, prefix),
        8..=16 => same_ends::<8>(front, prefix),
        _ => front == prefix,
    };
    is_same.then_some(rest)
}

/// Of a string with no escapes, a number, `true`, `false` or `null`.
#[inline(always)]
fn plain_value_length(text: &[u8]) -> Option<usize> {
    match text {
        [b'"', rest @ ..] => {
            let length = plain_run(rest);
            (rest.get(length) == Some(&b'"')).then_some(length + 2)
        }
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(5),
        _ => number_length(text),
    }
}

const ONES: u64 = u64::MAX / 255;

/// How many bytes come before a quote, a backslash or a control character.
#[inline(always)]
fn plain_run(text: &[u8]) -> usize {
    run_length(text, |word| {
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
        below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1)
    })
}

#[inline(always)]
fn digit_run(text: &[u8]) -> usize {
    run_length(text, |word| {
        let values = word ^ (ONES * 0x30);
        values | values.wrapping_add(ONES * 0x76)
    })
}

/// `stops` sets the top bit of the first byte in a word that ends the run, as a zero byte must.
#[inline(always)]
fn run_length(text: &[u8], stops: impl Fn(u64) -> u64) -> usize {
    let mut at = 0;
    loop {
        let rest = &text[at..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        match stops(word) & (ONES * 0x80) {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
}

/// An exponent is not taken, and so fails to match the text after the value.
#[inline(always)]
fn number_length(text: &[u8]) -> Option<usize> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let whole = digit_run(&text[sign..]);
    if whole == 0 || (whole > 1 && text[sign] == b'0') {
        return None;
    }
    match &text[sign + whole..] {
        [b'.', fraction @ ..] if digit_run(fraction) > 0 => {
            Some(sign + whole + 1 + digit_run(fraction))
        }
        _ => Some(sign + whole),
    }
}
