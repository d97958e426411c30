//! What operators remember: columns, the immutable segments made of them, and the differential
//! trace that holds the segments until the frontier passes their expiry.

mod arrangement;
mod column;
pub(crate) mod durable;
mod entries;
mod groups;
mod index;
mod moments;
mod pack;
mod persist;
mod places;
mod search;
mod segment;
mod slots;
mod timeline;
mod trace;
pub(crate) mod words;

pub use arrangement::StateSize;
pub(crate) use arrangement::{Arrangement, Presenter};
pub use column::{Accumulator, Storable};
pub(crate) use column::{Column, Keys, States, all_rows};
pub(crate) use entries::Entries;
pub(crate) use groups::Groups;
pub(crate) use index::Versions;
pub(crate) use pack::{PACK_EXTENSION, PackWriter, Piece, StoreError, decode, encode};
pub(crate) use persist::{Persistent, Restoring, Shard};
pub(crate) use search::Found;
pub(crate) use segment::Lifetime;
pub use trace::{SegmentBatch, SegmentCursor, SegmentTrace};
