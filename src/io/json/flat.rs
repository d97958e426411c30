//! A quick way through an object that differs from an earlier one only in its plain values.
//!
//! `serde_json` has accepted all the text between the values, so only the values need checking.

use std::ops::Range;

/// An object's text without its values.
#[derive(Default)]
pub(super) struct Template {
    text: Vec<u8>,
    /// For each value, the text before it, and its column if it is wanted.
    slots: Vec<(Literal, Option<usize>)>,
    tail: Option<Literal>,
}

/// A part of a template's text. Keys are short, and comparing one word is quicker than `memcmp`.
struct Literal {
    range: Range<usize>,
    front: u128,
    mask: u128,
}

impl Literal {
    fn new(text: &[u8], range: Range<usize>) -> Self {
        let front = text[range.clone()].iter().take(16).rev();
        let (front, mask) = front
            .fold((0, 0), |(front, mask), &byte| (front << 8 | u128::from(byte), mask << 8 | 0xff));
        Self { range, front, mask }
    }
}

impl Template {
    /// Takes a valid `object`, and where each of its values lies.
    pub fn learn(&mut self, object: &str, values: &[(Range<usize>, Option<usize>)]) {
        self.text.clear();
        self.text.extend_from_slice(object.as_bytes());
        self.slots.clear();
        let mut start = 0;
        for (value, column) in values {
            self.slots.push((Literal::new(&self.text, start..value.start), *column));
            start = value.end;
        }
        self.tail = Some(Literal::new(&self.text, start..object.len()));
    }

    /// Sets where each column's value lies, if the first `length` bytes of `text` fit.
    #[inline]
    pub fn apply(&self, text: &[u8], length: usize, columns: &mut [Range<usize>]) -> Option<()> {
        let mut rest = text;
        for (before, column) in &self.slots {
            rest = self.strip(rest, before)?;
            let (start, length) = (text.len() - rest.len(), plain_value_length(rest)?);
            if let Some(column) = *column {
                columns[column] = start..start + length;
            }
            rest = &rest[length..];
        }
        (self.strip(rest, self.tail.as_ref()?)?.len() == text.len() - length).then_some(())
    }

    #[inline(always)]
    fn strip<'a>(&self, text: &'a [u8], prefix: &Literal) -> Option<&'a [u8]> {
        let length = prefix.range.end - prefix.range.start;
        match text.first_chunk() {
            Some(&front) if length <= 16 => {
                (u128::from_le_bytes(front) & prefix.mask == prefix.front).then(|| &text[length..])
            }
            _ => text.strip_prefix(&self.text[prefix.range.clone()]),
        }
    }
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
