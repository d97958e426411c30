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
/// Fills the head of a column that is in the tail. A value that happens to equal it is only slower.
const SEE_TAIL: u64 = 0xa5c3_96f0_5e71_d28b;
/// In a tail, where a string's length would be.
const NULL: u32 = u32::MAX;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PackedKeys {
    width: usize,
    len: usize,
    #[serde(with = "crate::state::words")]
    heads: Vec<u64>,
    /// Runs of column number, length and bytes.
    tails: Vec<u8>,
    /// The rows past its end have no tail.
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

    /// Sets the tail of `row`, which must come after every row that has one.
    fn push_tail(&mut self, row: usize, tail: &[u8]) {
        self.tail_ends.resize(row, self.tails.len() as u64);
        self.tails.extend_from_slice(tail);
        self.tail_ends.push(self.tails.len() as u64);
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

    fn reserve(&mut self, additional: usize) {
        self.heads.reserve(additional * self.width);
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
        if other.tails.is_empty() {
            self.len += rows.len();
        } else {
            for &row in rows {
                if other.head(row as usize).contains(&SEE_TAIL) {
                    self.push_tail(self.len, other.tail(row as usize));
                }
                self.len += 1;
            }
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

    #[inline]
    fn hash_each<H: Hasher + Clone>(&self, rows: &[u32], start: &H, each: impl FnMut(usize, H)) {
        self.hash_rows(rows.iter().map(|&row| row as usize), start, each);
    }

    #[inline]
    fn route_each(&self, len: usize, mut each: impl FnMut(usize, u64)) {
        let start = foldhash::quality::FixedState::default().build_hasher();
        self.hash_rows(0..len, &start, |row, hasher| each(row, hasher.finish()));
    }

    #[inline]
    fn same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        let head = self.head(row);
        head.iter().zip(other.head(other_row)).all(|(a, b)| a == b)
            && (!head.contains(&SEE_TAIL) || self.tail(row) == other.tail(other_row))
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        crate::cpu::prefetch(self.heads.get(row * self.width));
    }

    fn all_same(&self, rows: &[u32], other: &Self, other_rows: &[u32]) -> bool {
        let mut pairs =
            rows.iter().zip(other_rows).map(|(&row, &other)| (row as usize, other as usize));
        match self.width {
            1 => self.all_same_of_width::<1>(other, pairs),
            2 => self.all_same_of_width::<2>(other, pairs),
            3 => self.all_same_of_width::<3>(other, pairs),
            4 => self.all_same_of_width::<4>(other, pairs),
            _ => pairs.all(|(row, other_row)| self.same(row, other, other_row)),
        }
    }
}

/// The usual widths get loops of their own, which the compiler unrolls.
impl PackedKeys {
    #[inline]
    fn hash_rows<H: Hasher + Clone>(
        &self,
        rows: impl Iterator<Item = usize>,
        start: &H,
        each: impl FnMut(usize, H),
    ) {
        match self.width {
            1 => self.hash_heads(rows, start, each, |row| &self.heads.as_chunks::<1>().0[row]),
            2 => self.hash_heads(rows, start, each, |row| &self.heads.as_chunks::<2>().0[row]),
            3 => self.hash_heads(rows, start, each, |row| &self.heads.as_chunks::<3>().0[row]),
            _ => self.hash_heads(rows, start, each, |row| self.head(row)),
        }
    }

    #[inline(always)]
    fn hash_heads<'a, H: Hasher + Clone>(
        &self,
        rows: impl Iterator<Item = usize>,
        start: &H,
        mut each: impl FnMut(usize, H),
        head: impl Fn(usize) -> &'a [u64],
    ) {
        for (at, row) in rows.enumerate() {
            let (mut hasher, mut has_tail) = (start.clone(), false);
            for &word in head(row) {
                hasher.write_u64(word);
                has_tail |= word == SEE_TAIL;
            }
            if has_tail {
                each(at, with_bytes(hasher, self.tail(row)));
            } else {
                each(at, hasher);
            }
        }
    }

    fn all_same_of_width<const WIDTH: usize>(
        &self,
        other: &Self,
        mut pairs: impl Iterator<Item = (usize, usize)>,
    ) -> bool {
        let (ours, theirs) =
            (self.heads.as_chunks::<WIDTH>().0, other.heads.as_chunks::<WIDTH>().0);
        pairs.all(|(row, other_row)| {
            ours[row] == theirs[other_row]
                && (!theirs[other_row].contains(&SEE_TAIL)
                    || self.tail(row) == other.tail(other_row))
        })
    }
}

/// Out of line, so that the hasher of a key without a tail stays in registers.
#[inline(never)]
fn with_bytes<H: Hasher>(mut hasher: H, bytes: &[u8]) -> H {
    hasher.write(bytes);
    hasher
}

/// Packs some columns of a schema, and unpacks them again.
pub(super) struct KeyCodec {
    /// Each key column's place in the rows, its type, and its first word in the head.
    columns: Vec<(usize, DataType, usize)>,
    width: usize,
    keeps_negative_zero: bool,
}

impl KeyCodec {
    pub fn new(schema: &Schema, keys: &[usize]) -> Self {
        let mut codec = Self { columns: Vec::new(), width: 0, keeps_negative_zero: false };
        for &column in keys {
            let kind = schema.field(column).data_type();
            codec.columns.push((column, kind.clone(), codec.width));
            codec.width += if is_word(kind) { 1 } else { 2 };
        }
        codec
    }

    /// Packs whole rows, to be unpacked as they were.
    pub fn of_rows(schema: &Schema) -> Self {
        Self {
            keeps_negative_zero: true,
            ..Self::new(schema, &Vec::from_iter(0..schema.fields().len()))
        }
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
                    let alias = if kind.is_floating() && !self.keeps_negative_zero {
                        rank_of_float(-0.0)
                    } else {
                        0
                    };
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
                keys.heads[row * self.width + word..][..if is_word(kind) { 1 } else { 2 }]
                    .fill(SEE_TAIL);
            }
            if nulls.is_some() || long_strings.is_some() {
                exceptional.push((number as u64, nulls, long_strings));
            }
        }
        keys.len = rows.num_rows();
        let mut tail = Vec::new();
        for row in (0..keys.len).take_while(|_| !exceptional.is_empty()) {
            if keys.head(row).iter().all(|&word| word != SEE_TAIL) {
                continue;
            }
            for (number, nulls, strings) in &exceptional {
                let (length, bytes) = match strings.map(|strings| strings.value(row)) {
                    _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => (NULL, ""),
                    Some(text) if text.len() > INLINE_BYTES => (text.len() as u32, text),
                    _ => continue,
                };
                tail.extend((number << 32 | u64::from(length)).to_le_bytes());
                tail.extend_from_slice(bytes.as_bytes());
            }
            keys.push_tail(row, &tail);
            tail.clear();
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
            slot[..2].fill(SEE_TAIL);
            continue;
        }
        let bytes = rest
            .first_chunk()
            .map_or_else(|| last_bytes(rest), |&bytes| u128::from_le_bytes(bytes));
        put_pair(slot, bytes & MASKS[length] | (length as u128) << 120);
    }
    has_long
}

#[cold]
#[inline(never)]
fn last_bytes(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte))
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
        let mut hashes = [[0; 150]; 2];
        keys.route_each(150, |row, hash| hashes[0][row] = hash);
        copied.route_each(150, |row, hash| hashes[1][row] = hash);
        for (i, j) in (0..150).flat_map(|i| (0..150).map(move |j| (i, j))) {
            let equal = (a[i], b[i], c[i]) == (a[j], b[j], c[j]);
            assert_eq!(keys.same(i, &copied, j), equal);
            assert_eq!(hashes[0][i] == hashes[1][j], equal);
        }
    }
}
