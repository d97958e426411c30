//! Serializes columns of 64-bit words in one piece. Use it as `#[serde(with = "words")]`.
//!
//! Stored, a column is its words in little-endian order. Between processes it is its memory, through
//! `abomonation`, whose decoder is unsound on padded, misaligned or untrusted bytes. So that is
//! confined to this module, to flat buffers of one word size, and to messages wrapped in
//! [`OnWire`], which come from an authenticated peer of the same build.

use std::cell::Cell;
use std::fmt;

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const WORD: usize = size_of::<u64>();
const HEADER: usize = size_of::<Vec<u64>>();

thread_local! {
    static IS_ON_WIRE: Cell<bool> = const { Cell::new(false) };
}

/// A message that may go to another process.
#[derive(Clone)]
pub(crate) struct OnWire<M>(pub M);

fn on_wire<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ON_WIRE.set(self.0);
        }
    }
    let _restore = Restore(IS_ON_WIRE.replace(true));
    work()
}

impl<M: Serialize> Serialize for OnWire<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        on_wire(|| self.0.serialize(serializer))
    }
}

impl<'de, M: Deserialize<'de>> Deserialize<'de> for OnWire<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        on_wire(|| M::deserialize(deserializer)).map(Self)
    }
}

/// `u64` or `i64`.
pub(crate) trait Word: Pod + abomonation::Abomonation {}

impl Word for u64 {}
impl Word for i64 {}

pub(crate) fn serialize<W: Word, S: Serializer>(
    words: &Vec<W>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if IS_ON_WIRE.get() {
        return serializer.serialize_bytes(&entomb(words));
    }
    let bytes: Vec<[u8; WORD]> =
        words.iter().map(|&word| bytemuck::cast::<W, u64>(word).to_le_bytes()).collect();
    serializer.serialize_bytes(bytes.as_flattened())
}

pub(crate) fn deserialize<'de, W: Word, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<W>, D::Error> {
    deserializer
        .deserialize_bytes(Words)
        .map(|words| words.into_iter().map(bytemuck::cast).collect())
}

struct Words;

impl de::Visitor<'_> for Words {
    type Value = Vec<u64>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a column of 64-bit words")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<u64>, E> {
        let words = match bytes.as_chunks::<WORD>() {
            _ if IS_ON_WIRE.get() => exhume(bytes),
            (words, []) => Some(words.iter().map(|&word| u64::from_le_bytes(word)).collect()),
            _ => None,
        };
        words.ok_or_else(|| E::invalid_length(bytes.len(), &self))
    }
}

#[expect(unsafe_code)]
fn entomb<W: Word>(words: &Vec<W>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(abomonation::measure(words));
    // SAFETY: neither a vector's header nor a word has padding, so every byte read is initialized.
    unsafe { abomonation::encode(words, &mut bytes) }.expect("writing to a vector cannot fail");
    bytes
}

#[expect(unsafe_code)]
fn exhume(bytes: &[u8]) -> Option<Vec<u64>> {
    let count = bytes.len().checked_sub(HEADER).filter(|length| length % WORD == 0)? / WORD;
    let mut aligned = vec![0u64; bytes.len().div_ceil(WORD)];
    let buffer = &mut bytemuck::cast_slice_mut::<u64, u8>(&mut aligned)[..bytes.len()];
    buffer.copy_from_slice(bytes);
    // The sender's header holds an address that means nothing here. Use a true one, which differs
    // from what `decode` expects only in its pointer and capacity, both of which it overwrites.
    let template = Vec::<u64>::with_capacity(1);
    let (empty, single) = (
        entomb(&template),
        entomb(&{
            let mut one = template;
            one.push(0);
            one
        }),
    );
    let length_at = (0..HEADER)
        .step_by(size_of::<usize>())
        .find(|&at| empty[at..][..size_of::<usize>()] != single[at..][..size_of::<usize>()])?;
    buffer[..HEADER].copy_from_slice(&empty);
    buffer[length_at..][..size_of::<usize>()].copy_from_slice(&count.to_ne_bytes());
    // SAFETY: the buffer is aligned for words, its header is one of a `Vec<u64>` of this build with
    // the length of the words that follow, and any bits are a valid word.
    let (words, _) = unsafe { abomonation::decode::<Vec<u64>>(buffer) }?;
    Some(words.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::pack::{decode, encode};

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Column(#[serde(with = "super")] Vec<i64>);

    #[test]
    fn stored_words_are_little_endian_whatever_the_wire_does() {
        for words in [vec![], vec![-2, 1]] {
            let sent = encode(&OnWire(Column(words.clone()))).unwrap();
            assert_eq!(decode::<OnWire<Column>>(&sent).unwrap().0, Column(words));
        }
        assert_eq!(encode(&Column(vec![-2])).unwrap(), [8, 254, 255, 255, 255, 255, 255, 255, 255]);
    }

    #[test]
    fn only_the_length_of_a_message_is_trusted() {
        assert_eq!(exhume(&[0xff; HEADER + 2 * WORD]), Some(vec![u64::MAX; 2]));
        assert_eq!(exhume(&[0; HEADER + 3]), None);
        assert_eq!(exhume(&[0; 3]), None);
    }
}
