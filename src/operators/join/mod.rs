//! Joins: of [two streams](streams), and of a stream with a [static table](lookup).

mod lookup;
mod side;
mod streams;

use std::borrow::Cow;

pub(crate) use self::lookup::{Enrichment, lookup};
#[cfg(feature = "cli")]
pub(crate) use self::side::Standing;
pub(crate) use self::side::{Kept, Side};
pub(crate) use self::streams::{Join, Pairing};
use crate::runtime::{Block, Rows};
use crate::state::{Column, Keys};

/// Pairs are put together this many at a time.
const PAIR_ROWS: usize = 8192;

/// One input of a join, as the library or SQL sees it.
pub(crate) trait JoinInput: 'static {
    type Rows: Rows;
    type Keys: Keys;
    /// Rows as state keeps them.
    type Stored: Column;

    /// Columns with no rows.
    fn shape(&self) -> (Self::Keys, Self::Stored);

    fn keys(&self, rows: &Self::Rows) -> Self::Keys;

    /// Which rows have a NULL in their key, if any has.
    fn null_keys(&self, rows: &Self::Rows) -> Option<Vec<bool>>;

    /// The watermarked times, if there are any.
    fn times<'a>(&self, block: &'a Block<Self::Rows>) -> Option<Cow<'a, [i64]>>;

    fn store(&self, rows: Self::Rows) -> Self::Stored;

    fn same(
        &self,
        stored: &Self::Stored,
        row: usize,
        other: &Self::Stored,
        other_row: usize,
    ) -> bool;
}
