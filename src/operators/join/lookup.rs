//! A join of a stream with a static table.
//!
//! Every worker has a copy of the table, so the stream's rows stay where they are, in order, with
//! their time, file and line. None is late. The table is kept once in state, and never freed.

use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::{JoinInput, PAIR_ROWS};
use crate::runtime::{
    Addressed, Block, Blocks, Error, Meaning, Monitor, Rows, Stage, Stateful, add_stage,
    add_stateful, map_blocks, meaning, send,
};
use crate::state::{Arrangement, Column, Entries, Groups, Keys, Lifetime, Persistent, all_rows};
use crate::time::{Time, Timestamp};

/// How the library or SQL adds a table's rows to a stream's.
pub(crate) trait Enrichment<T: JoinInput>: 'static {
    type Input: Rows;
    /// The table in the form that is quickest to pick from.
    type Table;
    type Output: Rows;

    fn keys(&self, rows: &Self::Input) -> T::Keys;

    fn load(&self, table: T::Stored) -> Self::Table;

    /// Each row with the table's row at the same place in `partners`.
    fn enrich(
        &self,
        rows: Self::Input,
        table: &Self::Table,
        partners: &[Option<u32>],
    ) -> Self::Output;

    /// Which rows satisfy the rest of the condition, if there is one.
    fn accepts(&self, pairs: &Block<Self::Output>) -> Result<Option<Vec<bool>>, Error>;
}

/// A table's rows, with their positions in place of times.
type TableRows<T> = Entries<<T as JoinInput>::Keys, <T as JoinInput>::Stored>;

pub(crate) fn lookup<'scope, T: JoinInput, E: Enrichment<T>>(
    (stream, enrichment): (Blocks<'scope, E::Input>, E),
    (table, input): (Blocks<'scope, T::Rows>, T),
    is_outer: bool,
    (name, mut described): (&str, Meaning),
    monitor: &Monitor,
) -> Blocks<'scope, E::Output> {
    let ((keys, stored), workers) = (input.shape(), stream.scope().peers());
    let shape = Entries::shaped(&keys, &stored);
    let shares = map_blocks(table, name, monitor, move |block: Block<T::Rows>, _| {
        let is_null = input
            .null_keys(&block.rows)
            .map(|nulls| nulls.into_iter().map(|is_null| !is_null).collect::<Vec<_>>());
        let block = is_null.iter().fold(block, |block, keep| block.retain(keep));
        let times = block.positions.iter().map(|&position| position as i64).collect();
        Ok(Entries { keys: input.keys(&block.rows), times, values: input.store(block.rows) }
            .shared_out(workers))
    });
    described.extend(meaning([("kind", "a static table".to_owned())]));
    let copies = add_stateful(shares, name, described, monitor, |operator| Keeper {
        state: Arrangement::of_times(operator, shape.clone(), Lifetime::Forever),
        workers: workers as u64,
    });
    let both = send(copies).map(Arrival::Table).concat(stream.map(Arrival::Stream));
    let waiting = Some(Vec::new());
    add_stage(
        both,
        name,
        monitor,
        Prober::<T, E> {
            enrichment,
            is_outer,
            parts: vec![shape],
            waiting,
            table: None,
            monitor: monitor.clone(),
        },
    )
}

/// Keeps some of the table's rows, and sends every worker a copy: when they come, and after a restore.
struct Keeper<K: Keys, V> {
    state: Arrangement<K, V, Option<Timestamp>>,
    workers: u64,
}

impl<K: Keys, V: Column> Stage for Keeper<K, V> {
    type Input = Entries<K, V>;
    type Output = Addressed<Entries<K, V>>;

    fn accept(
        &mut self,
        _: Time,
        rows: Self::Input,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        output.extend((0..self.workers).map(|worker| (worker, rows.clone())));
        self.state.insert(rows, None);
        Ok(())
    }

    fn finish(&mut self, _: Time, next: Time, _: &mut Vec<Self::Output>) -> Result<(), Error> {
        self.state.advance(next);
        Ok(())
    }
}

impl<K: Keys, V: Column> Stateful for Keeper<K, V> {
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.state]
    }

    fn resumed(&mut self, output: &mut Vec<Self::Output>) {
        output.extend((0..self.workers).zip(std::iter::repeat(self.state.live())));
    }
}

#[derive(Clone)]
enum Arrival<T, S> {
    Table(T),
    Stream(S),
}

struct Indexed<K, Table> {
    keys: Groups<K, Vec<()>>,
    /// The rows of key `n` are those of `rows` from `starts[n]` to `starts[n + 1]`.
    starts: Vec<usize>,
    rows: Vec<u32>,
    table: Table,
}

struct Prober<T: JoinInput, E: Enrichment<T>> {
    enrichment: E,
    is_outer: bool,
    parts: Vec<TableRows<T>>,
    /// A run reads its static tables in its first batch, and the stream's rows wait for them.
    waiting: Option<Vec<Block<E::Input>>>,
    table: Option<Indexed<T::Keys, E::Table>>,
    monitor: Monitor,
}

impl<T: JoinInput, E: Enrichment<T>> Prober<T, E> {
    fn index(&mut self) {
        let Some(all) = Entries::concat(std::mem::take(&mut self.parts)) else { return };
        let (mut keys, mut rows) = (Groups::numbering(&all.keys), all_rows(all.len()));
        let numbers = keys.find_or_add(&all.keys, &rows, &vec![0; all.len()]);
        rows.sort_unstable_by_key(|&row| (numbers[row as usize], all.times[row as usize]));
        let runs = rows.chunk_by(|&a, &b| numbers[a as usize] == numbers[b as usize]);
        let starts = [0].into_iter().chain(runs.scan(0, |end, run| {
            *end += run.len();
            Some(*end)
        }));
        self.table = Some(Indexed {
            keys,
            starts: starts.collect(),
            rows,
            table: self.enrichment.load(all.values),
        });
    }

    fn probe(
        &self,
        block: &Block<E::Input>,
        output: &mut Vec<Block<E::Output>>,
    ) -> Result<(), Error> {
        let Some(Indexed { keys, starts, rows: table_rows, table }) = &self.table else {
            return Ok(());
        };
        let enrich = |rows: &[u32], partners: &[Option<u32>]| {
            block.gather(rows).map_rows(|rows| self.enrichment.enrich(rows, table, partners))
        };
        let (mut first, mut rows, mut partners) = (0, Vec::new(), Vec::new());
        for (row, key) in (0..).zip(keys.find(&self.enrichment.keys(&block.rows), block.len())) {
            let found = key
                .map_or(&[][..], |key| &table_rows[starts[key as usize]..starts[key as usize + 1]]);
            rows.extend(std::iter::repeat_n(row, found.len()));
            partners.extend(found.iter().copied().map(Some));
            if rows.len() < PAIR_ROWS && row as usize + 1 < block.len() {
                continue;
            }
            let mut pairs = enrich(&rows, &partners);
            let keep = self.enrichment.accepts(&pairs)?;
            if self.is_outer {
                let accepted = rows
                    .iter()
                    .zip(&partners)
                    .enumerate()
                    .filter(|(pair, _)| keep.as_ref().is_none_or(|keep| keep[*pair]));
                let (rows, partners) =
                    with_loners(first..=row, accepted.map(|(_, (&row, &partner))| (row, partner)));
                pairs = enrich(&rows, &partners);
            } else if let Some(keep) = keep {
                pairs = pairs.retain(&keep);
            }
            output.extend(Some(pairs).filter(|pairs| !pairs.is_empty()));
            (first, rows, partners) = (row + 1, Vec::new(), Vec::new());
        }
        Ok(())
    }
}

/// `pairs`, and in their places the `rows` that are in none.
fn with_loners(
    rows: std::ops::RangeInclusive<u32>,
    pairs: impl Iterator<Item = (u32, Option<u32>)>,
) -> (Vec<u32>, Vec<Option<u32>>) {
    let (mut pairs, mut all) = (pairs.peekable(), (Vec::new(), Vec::new()));
    for row in rows {
        let before = all.0.len();
        all.extend(std::iter::from_fn(|| pairs.next_if(|(paired, _)| *paired == row)));
        all.extend((all.0.len() == before).then_some((row, None)));
    }
    all
}

impl<T: JoinInput, E: Enrichment<T>> Stage for Prober<T, E> {
    type Input = Arrival<TableRows<T>, Block<E::Input>>;
    type Output = Block<E::Output>;

    fn accept(
        &mut self,
        _: Time,
        arrival: Self::Input,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        match (arrival, &mut self.waiting) {
            (Arrival::Table(part), Some(_)) => self.parts.push(part),
            (Arrival::Table(_), None) => {
                return Err(Error::BadResult(
                    "a lookup's table got rows after the first batch".to_owned(),
                ));
            }
            (Arrival::Stream(block), Some(waiting)) => waiting.push(block),
            (Arrival::Stream(block), None) => self.probe(&block, output)?,
        }
        Ok(())
    }

    fn finish(&mut self, now: Time, _: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        let Some(waiting) = self.waiting.take_if(|_| !self.monitor.is_restoring(now.outer)) else {
            return Ok(());
        };
        self.index();
        waiting.iter().try_for_each(|block| self.probe(block, output))
    }
}
