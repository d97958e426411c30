//! Brings a worker's rows of equal key and time together before they cross the exchange.

use crate::runtime::Error;
use crate::state::{Entries, Groups, Keys, States, all_rows};

/// Beyond this the table falls out of the cache, and the owner may as well do the merging.
const MOST_GROUPS: usize = 1 << 17;

pub(super) struct Combiner<K, S> {
    groups: Groups<K, S>,
    rows_in_groups: usize,
    /// Combining did not shrink the data, so this many rows skip it before it is tried again.
    rows_to_pass: usize,
}

impl<K: Keys, S: States> Combiner<K, S> {
    pub fn new(shape: &Entries<K, S>) -> Self {
        Self { groups: Groups::new(shape), rows_in_groups: 0, rows_to_pass: 0 }
    }

    /// Takes in some rows, and returns any groups that are to be sent now. `add` is to add row `i` to
    /// `states[groups[i]]`.
    pub fn add(
        &mut self,
        keys: K,
        times: Vec<i64>,
        add: impl FnOnce(&mut S, &[u32]) -> Result<(), Error>,
    ) -> Result<Option<Entries<K, S>>, Error> {
        if self.rows_to_pass > 0 {
            self.rows_to_pass = self.rows_to_pass.saturating_sub(times.len());
            return self.apart(keys, times, add).map(Some);
        }
        let groups = self.groups.find_or_add(&keys, &all_rows(times.len()), &times);
        add(self.groups.states(), &groups)?;
        self.rows_in_groups += times.len();
        Ok((self.groups.len() >= MOST_GROUPS).then(|| self.flush()))
    }

    /// As [`Self::add`], but returns each row as a group of its own.
    pub fn apart(
        &mut self,
        keys: K,
        times: Vec<i64>,
        add: impl FnOnce(&mut S, &[u32]) -> Result<(), Error>,
    ) -> Result<Entries<K, S>, Error> {
        let mut values = self.groups.states().emptied();
        values.grow(times.len());
        add(&mut values, &all_rows(times.len()))?;
        Ok(Entries { keys, times, values })
    }

    pub fn flush(&mut self) -> Entries<K, S> {
        let rows = std::mem::take(&mut self.rows_in_groups);
        if self.groups.len() * 4 > rows * 3 {
            self.rows_to_pass = 16 * rows;
        }
        self.groups.take()
    }
}
