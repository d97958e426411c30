//! Saves an arrangement's own segments, each once, and restores them on any number of workers.

use std::path::Path;

use differential_dataflow::Data;
use serde::{Deserialize, Serialize};

use super::arrangement::Held;
use super::pack::{PackWriter, Piece, StoreError, decode, encode};
use super::{Arrangement, Column, Entries, Keys, Lifetime, StateSize};
use crate::time::Time;

/// One worker's share of one arrangement, as a checkpoint lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// Entries that had expired by this lifetime and watermark are dead.
    lifetime: Lifetime,
    pub watermark: i64,
    segments: Vec<StoredSegment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoredSegment {
    entries: Piece,
    /// A bit for each entry, set if it has been superseded or removed.
    dead: Option<Piece>,
    dead_count: usize,
    live_count: usize,
}

impl Shard {
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.segments.iter().flat_map(|segment| [&segment.entries].into_iter().chain(&segment.dead))
    }

    /// How many entries were live.
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.live_count as u64).sum()
    }

    /// The live entries, a segment at a time.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "for `ebbtide state`"))]
    pub fn read<K: Keys, V: Column>(
        &self,
        folder: &Path,
    ) -> impl Iterator<Item = Result<Entries<K, V>, StoreError>> {
        self.segments.iter().map(move |stored| {
            let (entries, dead) = stored.read::<K, V>(folder)?;
            Ok(self.live(&entries, &dead))
        })
    }

    fn live<K: Keys, V: Column>(&self, entries: &Entries<K, V>, dead: &[u32]) -> Entries<K, V> {
        let mut is_live: Vec<bool> = entries
            .times
            .iter()
            .map(|&time| !self.lifetime.is_over(time, self.watermark))
            .collect();
        dead.iter().for_each(|&row| is_live[row as usize] = false);
        entries.gather(
            &(0..)
                .zip(is_live)
                .filter_map(|(row, is_live)| is_live.then_some(row))
                .collect::<Vec<_>>(),
        )
    }
}

impl StoredSegment {
    /// The entries, and the rows among them that are dead.
    fn read<K: Keys, V: Column>(
        &self,
        folder: &Path,
    ) -> Result<(Entries<K, V>, Vec<u32>), StoreError> {
        let entries: Entries<K, V> = self.entries.read(folder)?;
        let bits: Vec<u8> =
            self.dead.as_ref().map(|piece| piece.read(folder)).transpose()?.unwrap_or_default();
        let is_dead = |row: &u32| bits[*row as usize / 8] >> (row % 8) & 1 == 1;
        let dead = (0..entries.len().min(bits.len() * 8) as u32).filter(is_dead).collect();
        Ok((entries, dead))
    }
}

/// Where a shard is being restored.
pub(crate) struct Restoring<'a> {
    pub folder: &'a Path,
    pub worker: usize,
    pub workers: usize,
}

/// An arrangement of any type, as a checkpoint sees it.
pub(crate) trait Persistent {
    fn size(&self) -> StateSize;

    /// Writes what no earlier checkpoint has, and lists all that is live.
    fn save(&mut self, pack: &mut PackWriter) -> Result<Shard, StoreError>;

    /// Keeps the segments that belong to this worker as they are, and returns the entries of the
    /// others for their owners' [`Self::receive`].
    fn load(&mut self, shard: &Shard, at: &Restoring) -> Result<Vec<(u64, Vec<u8>)>, StoreError>;

    fn receive(&mut self, entries: &[u8]) -> std::io::Result<()>;

    /// Ends the batch in which the state was restored.
    fn resume(&mut self, next: Time);
}

impl<K: Keys, V: Column, P: Data> Persistent for Arrangement<K, V, P> {
    fn size(&self) -> StateSize {
        let bytes = self.segments().map(|segment| segment.bytes).sum::<usize>()
            + self.index.bytes()
            + self.timeline.bytes();
        StateSize { rows: self.rows() as u64, bytes: bytes as u64 }
    }

    fn save(&mut self, pack: &mut PackWriter) -> Result<Shard, StoreError> {
        let (lifetime, watermark) = (self.lifetime, self.now.inner);
        let mut segments = Vec::new();
        for held in &mut self.held {
            let live_count = held.live_count(lifetime, watermark);
            if live_count > 0 {
                segments.push(held.save(live_count, pack)?);
            }
        }
        Ok(Shard { lifetime, watermark, segments })
    }

    fn load(&mut self, shard: &Shard, at: &Restoring) -> Result<Vec<(u64, Vec<u8>)>, StoreError> {
        let mut shares = Vec::new();
        for stored in &shard.segments {
            let (entries, dead) = stored.read::<K, V>(at.folder)?;
            // Stock operators would see dead entries, and a longer lifetime would revive them.
            let is_unchanged = shard.lifetime == self.lifetime && (dead.is_empty() || !self.shared);
            if is_unchanged && entries.rows_by_worker(at.workers)[at.worker].len() == entries.len()
            {
                self.insert(entries, None);
                let held = self.held.last_mut().expect("a stored segment has entries");
                held.supersede(&dead);
                held.stored = Some(stored.clone());
                continue;
            }
            let live = shard.live(&entries, &dead);
            for (worker, rows) in
                (0..).zip(live.rows_by_worker(at.workers)).filter(|(_, rows)| !rows.is_empty())
            {
                let share = encode(&live.gather(&rows));
                shares.push((
                    worker,
                    share.map_err(|source| StoreError { path: at.folder.to_owned(), source })?,
                ));
            }
        }
        Ok(shares)
    }

    fn receive(&mut self, entries: &[u8]) -> std::io::Result<()> {
        decode(entries).map(|entries| self.insert(entries, None))
    }

    fn resume(&mut self, next: Time) {
        self.rows_after_merge = self.rows();
        self.advance(next);
    }
}

impl<K: Keys, V: Column> Held<K, V> {
    fn save(
        &mut self,
        live_count: usize,
        pack: &mut PackWriter,
    ) -> Result<StoredSegment, StoreError> {
        let mut stored = match self.stored.take() {
            Some(stored) => StoredSegment { live_count, ..stored },
            None => StoredSegment {
                entries: pack.add(&self.segment.entries)?,
                dead: None,
                dead_count: 0,
                live_count,
            },
        };
        if stored.dead_count != self.superseded_count {
            let byte = |flags: &[bool]| {
                flags.iter().rev().fold(0u8, |byte, &flag| byte << 1 | u8::from(flag))
            };
            stored.dead = Some(pack.add(&self.superseded.chunks(8).map(byte).collect::<Vec<_>>())?);
            stored.dead_count = self.superseded_count;
        }
        Ok(self.stored.insert(stored).clone())
    }
}
