//! Keys of any columns, packed so that hashing or comparing one takes a few word operations.
//!
//! A key's *head* is a fixed number of words: one for each small column, and two for a decimal or
//! a string of up to 15 bytes. Its *tail*, usually empty, lists the NULLs and the longer strings.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, Decimal128Array, RecordBatch, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Schema};
use serde::{Deserialize, Serialize};

use super::rank::{from_words, is_word, words_of};
use crate::operators::accumulators::rank_of_float;
use crate::state::{Column, Keys};

const INLINE_BYTES: usize = 15;
/// In a tail, where a string's length would be.
const NULL: u32 = u32::MAX;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PackedKeys {
    width: usize,
    len: usize,
    heads: Vec<u64>,
    /// Runs of column number, length and bytes.
    tails: Vec<u8>,
    /// Empty while no key has a tail.
    tail_ends: Vec<u64>,
}

impl PackedKeys {
    #[inline]
    fn head(&self, row: usize) -> &[u64] {
        &self.heads[row * self.width..][..self.width]
    }

    #[inline]
    fn tail(&self, row: usize) -> &[u8] {
        let Some(&end) = self.tail_ends.get(row) else { return &[] };
        &self.tails
            [row.checked_sub(1).map_or(0, |before| self.tail_ends[before]) as usize..end as usize]
    }

    #[inline]
    fn push_tail(&mut self, tail: &[u8]) {
        if !tail.is_empty() || !self.tails.is_empty() {
            self.tail_ends.resize(self.len, 0);
            self.tails.extend_from_slice(tail);
            self.tail_ends.push(self.tails.len() as u64);
        }
        self.len += 1;
    }

    /// What a row's tail says of a column: `Some(None)` for NULL, or a long string.
    fn exception(&self, row: usize, column: usize) -> Option<Option<&[u8]>> {
        let mut tail = self.tail(row);
        while let Some((header, rest)) = tail.split_first_chunk() {
            let header = u64::from_le_bytes(*header);
            let length = Some(header as u32).filter(|&length| length != NULL);
            let (bytes, rest) = rest.split_at(length.unwrap_or(0) as usize);
            if header >> 32 == column as u64 {
                return Some(length.map(|_| bytes));
            }
            tail = rest;
        }
        None
    }
}

impl Column for PackedKeys {
    fn emptied(&self) -> Self {
        Self { width: self.width, ..Self::default() }
    }

    fn extend_from(&mut self, other: &Self, rows: &[u32]) {
        match self.width {
            1 => self.heads.extend_from(&other.heads, rows),
            2 => {
                let (pairs, start) = (other.heads.as_chunks::<2>().0, self.heads.len());
                self.heads.resize(start + 2 * rows.len(), 0);
                let slots = self.heads[start..].as_chunks_mut::<2>().0;
                slots.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = pairs[row as usize]);
            }
            _ => {
                rows.iter().for_each(|&row| self.heads.extend_from_slice(other.head(row as usize)))
            }
        }
        if self.tails.is_empty() && other.tails.is_empty() {
            self.len += rows.len();
        } else {
            rows.iter().for_each(|&row| self.push_tail(other.tail(row as usize)));
        }
    }

    fn bytes(&self) -> usize {
        self.heads.bytes() + self.tails.bytes() + self.tail_ends.bytes()
    }
}

impl Keys for PackedKeys {
    type Key = (Vec<u64>, Vec<u8>);

    fn key(&self, row: usize) -> Self::Key {
        (self.head(row).to_vec(), self.tail(row).to_vec())
    }

    #[inline(always)]
    fn hash(&self, row: usize, hasher: &mut impl Hasher) {
        match *self.head(row) {
            [a] => hasher.write_u64(a),
            [a, b] => hasher.write_u128(u128::from(a) | u128::from(b) << 64),
            ref head => head.iter().for_each(|&word| hasher.write_u64(word)),
        }
        if let tail @ [_, ..] = self.tail(row) {
            hasher.write(tail);
        }
    }

    #[inline]
    fn route(&self, row: usize) -> u64 {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        self.hash(row, &mut hasher);
        hasher.finish()
    }

    #[inline(always)]
    fn same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        let same_heads = match (self.head(row), other.head(other_row)) {
            ([a], [b]) => a == b,
            ([a, b], [c, d]) => (a ^ c) | (b ^ d) == 0,
            (ours, theirs) => ours.iter().zip(theirs).all(|(a, b)| a == b),
        };
        same_heads
            && match (self.tail(row), other.tail(other_row)) {
                ([], []) => true,
                (ours, theirs) => ours == theirs,
            }
    }

    #[inline]
    fn push_from(&mut self, other: &Self, row: usize) {
        match *other.head(row) {
            [a] => self.heads.push(a),
            [a, b] => self.heads.extend([a, b]),
            ref head => self.heads.extend_from_slice(head),
        }
        self.push_tail(other.tail(row));
    }
}

/// Packs some columns of a schema, and unpacks them again.
pub(super) struct KeyCodec {
    /// Each key column's place in the rows, its type, and its first word in the head.
    columns: Vec<(usize, DataType, usize)>,
    width: usize,
}

impl KeyCodec {
    pub fn new(schema: &Schema, keys: &[usize]) -> Self {
        let mut codec = Self { columns: Vec::new(), width: 0 };
        for &column in keys {
            let kind = schema.field(column).data_type();
            codec.columns.push((column, kind.clone(), codec.width));
            codec.width += if is_word(kind) { 1 } else { 2 };
        }
        codec
    }

    pub fn shape(&self) -> PackedKeys {
        PackedKeys { width: self.width, ..PackedKeys::default() }
    }

    /// With no key columns, the one key that there is.
    pub fn only_key(&self) -> Option<PackedKeys> {
        (self.width == 0).then(|| PackedKeys { len: 1, ..self.shape() })
    }

    pub fn encode(&self, rows: &RecordBatch) -> PackedKeys {
        let mut keys = PackedKeys { heads: vec![0; rows.num_rows() * self.width], ..self.shape() };
        // The columns that add to tails: their number, their NULLs, and their strings if any is long.
        let mut exceptional = Vec::new();
        for (number, (column, kind, word)) in self.columns.iter().enumerate() {
            let array = rows.column(*column);
            let slots = keys.heads.chunks_exact_mut(self.width).map(|head| &mut head[*word..]);
            let long_strings = match kind {
                DataType::Utf8 => {
                    pack_strings(array.as_string(), slots).then(|| array.as_string::<i32>())
                }
                DataType::Decimal128(..) => {
                    let values = array.as_primitive::<Decimal128Type>().values();
                    slots.zip(values).for_each(|(slot, &value)| put_pair(slot, value as u128));
                    None
                }
                _ => {
                    // So that -0.0 and 0.0 are one key.
                    let alias = if kind.is_floating() { rank_of_float(-0.0) } else { 0 };
                    let words = words_of(array);
                    slots.zip(&*words).for_each(|(slot, &word)| {
                        slot[0] = if word == alias { 0 } else { word as u64 }
                    });
                    None
                }
            };
            let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
            for row in
                nulls.iter().flat_map(|nulls| (0..nulls.len()).filter(|&row| nulls.is_null(row)))
            {
                keys.heads[row * self.width + word..][..if is_word(kind) { 1 } else { 2 }].fill(0);
            }
            if nulls.is_some() || long_strings.is_some() {
                exceptional.push((number as u64, nulls, long_strings));
            }
        }
        keys.len = rows.num_rows();
        for row in (0..keys.len).take_while(|_| !exceptional.is_empty()) {
            for (number, nulls, strings) in &exceptional {
                let (length, bytes) = match strings.map(|strings| strings.value(row)) {
                    _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => (NULL, ""),
                    Some(text) if text.len() > INLINE_BYTES => (text.len() as u32, text),
                    _ => continue,
                };
                keys.tails.extend((number << 32 | u64::from(length)).to_le_bytes());
                keys.tails.extend_from_slice(bytes.as_bytes());
            }
            keys.tail_ends.push(keys.tails.len() as u64);
        }
        if keys.tails.is_empty() {
            keys.tail_ends.clear();
        }
        keys
    }

    pub fn decode(&self, keys: &PackedKeys) -> impl Iterator<Item = ArrayRef> {
        self.columns.iter().enumerate().map(move |(number, (_, kind, word))| {
            let slots = keys.heads.chunks_exact(self.width).map(|head| &head[*word..]);
            let is_valid = |row| keys.exception(row, number) != Some(None);
            let nulls = || {
                (!keys.tails.is_empty())
                    .then(|| (0..keys.len).map(is_valid).collect::<NullBuffer>())
            };
            match kind {
                DataType::Utf8 => {
                    let mut strings = BinaryBuilder::with_capacity(keys.len, keys.len * 8);
                    for (row, slot) in slots.enumerate() {
                        let bytes = get_pair(slot).to_le_bytes();
                        let inline = || Some(&bytes[..usize::from(bytes[INLINE_BYTES])]);
                        strings.append_option(keys.exception(row, number).unwrap_or_else(inline));
                    }
                    Arc::new(
                        StringArray::try_from_binary(strings.finish()).expect("keys were strings"),
                    ) as ArrayRef
                }
                DataType::Decimal128(..) => {
                    let values = slots.map(|slot| get_pair(slot) as i128).collect();
                    Arc::new(Decimal128Array::new(values, nulls()).with_data_type(kind.clone()))
                }
                _ => from_words(kind, slots.map(|slot| slot[0] as i64).collect(), nulls()),
            }
        })
    }
}

#[inline]
fn put_pair(slot: &mut [u64], value: u128) {
    slot[..2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
}

fn get_pair(slot: &[u64]) -> u128 {
    u128::from(slot[0]) | u128::from(slot[1]) << 64
}

/// Packs the short strings, each with its length in the top byte. True if there are long ones.
fn pack_strings<'a>(strings: &StringArray, slots: impl Iterator<Item = &'a mut [u64]>) -> bool {
    const MASKS: [u128; 16] = {
        let (mut masks, mut length) = ([0; 16], 0);
        while length < 16 {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let (data, mut has_long) = (strings.value_data(), false);
    for (slot, bounds) in slots.zip(strings.value_offsets().windows(2)) {
        let (rest, length) = (&data[bounds[0] as usize..], (bounds[1] - bounds[0]) as usize);
        if length > INLINE_BYTES {
            has_long = true;
            continue;
        }
        let bytes = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
        put_pair(slot, u128::from_le_bytes(bytes) & MASKS[length] | (length as u128) << 120);
    }
    has_long
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn keys_are_the_same_exactly_when_their_values_are() {
        let texts = [
            None,
            Some(""),
            Some("\0"),
            Some("fifteen bytes.."),
            Some("sixteen bytes..."),
            Some("sixteen bytes..!"),
        ];
        let mut rng = StdRng::seed_from_u64(7);
        let mut pick = |count| (0..150).map(|_| rng.random_range(0..count)).collect::<Vec<usize>>();
        let (a, b, c) = (pick(6), pick(3), pick(6));
        let strings = |picks: &[usize]| {
            Arc::new(picks.iter().map(|&at| texts[at]).collect::<StringArray>()) as ArrayRef
        };
        let numbers: Int32Array = b.iter().map(|&at| [None, Some(0), Some(-1)][at]).collect();
        let rows = RecordBatch::try_from_iter([
            ("a", strings(&a)),
            ("b", Arc::new(numbers)),
            ("c", strings(&c)),
        ])
        .unwrap();
        let codec = KeyCodec::new(&rows.schema(), &[0, 1, 2]);

        let (keys, mut copied) = (codec.encode(&rows), codec.shape());
        (0..150).for_each(|row| copied.extend_from(&codec.encode(&rows.slice(row, 1)), &[0]));
        assert_eq!(codec.decode(&copied).collect::<Vec<_>>(), rows.columns());
        for (i, j) in (0..150).flat_map(|i| (0..150).map(move |j| (i, j))) {
            let equal = (a[i], b[i], c[i]) == (a[j], b[j], c[j]);
            assert_eq!(keys.same(i, &copied, j), equal);
            assert_eq!(keys.route(i) == copied.route(j), equal);
        }
    }
}
