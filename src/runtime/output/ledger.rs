//! Settles each completed batch, and commits output and state as one cut across all processes.
//!
//! A commit makes every output durable, then replaces the manifest, then shows the new part files.
//! A crash before the manifest leaves rows that the next run cuts off, and one after it leaves part
//! files that the next run shows. Without a checkpoint the only commit is at the end, unless
//! the input is live.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::paths;
use super::rejects::{RejectsFile, RejectsPlace};
use super::tally::{Lateness, Tally};
use super::{Formatted, Output, OutputState, Writing};
use crate::runtime::board::{Board, lock};
use crate::runtime::checkpoint::{Folder, Manifest, StoredOperator};
use crate::runtime::cluster::Peers;
use crate::runtime::input::{BatchEnd, InputState, Table, should_reread};
use crate::runtime::stopwatch::Stopwatch;
use crate::runtime::{Batching, Error, Job, Place, Summary};
use crate::state::Shard;
use crate::time::END_OF_TIME;

pub(crate) struct Ledger<'job> {
    job: &'job Job,
    board: Arc<Board>,
    stopwatch: Stopwatch,
    peers: Arc<Peers>,
    /// Only the first process has it.
    folder: Option<Folder>,
    /// The last commit, or what a job that starts afresh would commit before its first batch.
    manifest: Manifest,
    outputs: Vec<Output>,
    rejects_place: RejectsPlace,
    running: Option<(RejectsFile, Tally<'job>)>,
    /// By output, the rows of the batch that closed everything.
    provisional_rows: Vec<u64>,
    is_live: bool,
    has_published: bool,
}

/// One process's part of a commit.
#[derive(Serialize, Deserialize)]
struct Share {
    outputs: Vec<OutputState>,
    rejects: OutputState,
    lateness: Lateness,
    shards: BTreeMap<String, Vec<Vec<Shard>>>,
}

impl<'job> Ledger<'job> {
    /// Checks that the job can go on from its checkpoint and would destroy nothing. Outputs are not
    /// touched yet.
    pub fn open(
        job: &'job Job,
        tables: &[Table],
        outputs: Vec<Output>,
        (board, peers): (Arc<Board>, Arc<Peers>),
    ) -> Result<Self, Error> {
        let output_paths: Vec<&Path> =
            outputs.iter().filter_map(|output| output.sink.path()).collect();
        let rejects_place = RejectsPlace::new(job, output_paths.first().copied());
        paths::check(job, tables, &output_paths, rejects_place.path(peers.process()))?;

        let opened =
            job.checkpoint.as_deref().filter(|_| peers.is_first()).map(Folder::open).transpose()?;
        let (folder, stored) = opened.unzip();
        let (manifest, provisional_rows) = (Manifest::default(), vec![0; outputs.len()]);
        let mut ledger = Self {
            job,
            stopwatch: board.stopwatch("write"),
            board,
            peers,
            folder,
            manifest,
            outputs,
            rejects_place,
            running: None,
            provisional_rows,
            is_live: job.is_live(tables),
            has_published: false,
        };
        let stored = stored.flatten();
        let is_fresh = stored.is_none();
        let claimed = ledger
            .peers
            .is_first()
            .then(|| ledger.claim(stored.unwrap_or_default(), tables))
            .transpose()?;
        let (is_fresh, claimed) = ledger.peers.gather((is_fresh, claimed))?.swap_remove(0);
        ledger.manifest = claimed.unwrap_or_default();
        if let Some(path) =
            job.progress.as_ref().filter(|path| path.is_file() && is_fresh && !job.overwrite)
        {
            return Err(Error::OutputExists(path.clone()));
        }
        Ok(ledger)
    }

    /// The checkpoint to go on from, if the job has one.
    pub fn stored(&self) -> Option<&Manifest> {
        self.job.checkpoint.as_ref().map(|_| &self.manifest)
    }

    /// Every file and folder that the job may write.
    pub fn written_paths(&self) -> Vec<PathBuf> {
        let outputs = self.outputs.iter().filter_map(|output| output.sink.path());
        let Job { progress, checkpoint, reserved, .. } = self.job;
        let others = progress.iter().chain(checkpoint).chain(reserved).map(PathBuf::as_path);
        outputs.chain(others).map(Path::to_owned).chain(self.rejects_place.path(0)).collect()
    }

    pub fn holds_rows_back(&self) -> bool {
        self.outputs.iter().any(|output| output.sink.holds_rows_back())
    }

    fn claim(&self, mut manifest: Manifest, tables: &[Table]) -> Result<Manifest, Error> {
        if let Some(folder) = self.job.checkpoint.as_ref().filter(|_| manifest.batch > 0) {
            let names: Vec<&str> = tables.iter().map(|table| &*table.name).collect();
            manifest
                .check_job(&self.board.meanings(), &names)
                .map_err(|change| Error::CheckpointMismatch { path: folder.clone(), change })?;
            manifest = self.commit_to_go_on_from(manifest, tables)?;
        }
        let outputs = self.outputs.iter().enumerate();
        let states = outputs.map(|(number, output)| {
            output.claim(manifest.outputs.get(number), self.writing(&manifest))
        });
        manifest.outputs = states.collect::<Result<_, _>>()?;
        manifest.rejects = self.rejects_place.claim(
            &manifest.rejects,
            self.peers.processes(),
            self.job.overwrite,
        )?;
        Ok(manifest)
    }

    /// The `last`, or its fallback if a row was read from a line that has since grown.
    fn commit_to_go_on_from(&self, last: Manifest, tables: &[Table]) -> Result<Manifest, Error> {
        let Some(earlier) = last.fallback.as_deref() else { return Ok(last) };
        // With `keep_open`, part files may have been taken away for good.
        let can_give_back = |Output { sink, .. }: &Output| {
            sink.is_one_file() || (sink.path().is_some() && !self.job.keep_open)
        };
        let has_moved = |(then, now): (&OutputState, &OutputState)| {
            Path::new(&then.path) != Path::new(&now.path)
        };
        let by_name = matches!(self.job.batching, Batching::Files(_));
        if !self.outputs.iter().all(can_give_back)
            || earlier.outputs.iter().zip(&last.outputs).any(has_moved)
            || !should_reread(tables, &last.input, &earlier.input, by_name)?
        {
            return Ok(last);
        }
        let mut earlier = Manifest { lateness: last.lateness, ..earlier.clone() };
        earlier.input.put_off_again();
        for (output, last) in earlier.outputs.iter_mut().zip(&last.outputs) {
            (output.closed, output.provisional_rows) = (last.closed, last.provisional_rows.max(1));
        }
        Ok(earlier)
    }

    fn writing(&self, manifest: &Manifest) -> Writing {
        Writing {
            is_durable: self.job.checkpoint.is_some(),
            is_live: self.is_live,
            overwrite: self.job.overwrite,
            first_batch: manifest.batch,
            process: (self.peers.processes() > 1).then(|| self.peers.process()),
        }
    }

    /// Takes back what no commit covers, and opens the outputs.
    pub fn start(&mut self, input: &InputState) -> Result<(), Error> {
        let writing = self.writing(&self.manifest);
        (self.manifest.input, self.manifest.sql) = (input.clone(), self.job.sql.clone());
        if let Some(folder) = &mut self.folder {
            // First, so that a crash from here on finds the outputs to be its own.
            folder.commit(&self.manifest)?;
            for (output, state) in self.outputs.iter().zip(&self.manifest.outputs) {
                output.sink.rewind(state)?;
            }
            self.rejects_place.rewind(&self.manifest.rejects)?;
        }
        self.peers.gather(())?;
        for (output, state) in self.outputs.iter_mut().zip(&self.manifest.outputs) {
            output.sink.open(state, writing)?;
        }
        let process = self.peers.process();
        let rejects =
            RejectsFile::new(self.rejects_place.path(process), &self.manifest.rejects[process]);
        self.running = Some((
            rejects,
            Tally::new(
                self.job,
                Some(self.manifest.batch).filter(|&batch| batch > 0),
                self.manifest.lateness.share(self.peers.processes()),
            )?,
        ));
        Ok(())
    }

    pub fn settle(&mut self, end: &BatchEnd) -> Result<(), Error> {
        let (rejects_file, tally) = self.running.as_mut().expect("the ledger has started");
        let rejects = self.board.take_rejects(end.batch);
        match &self.job.dry_run {
            Some(run) => run.note_rejects(&rejects),
            None => rejects_file.write(&rejects)?,
        }
        tally.summary.rejects = rejects_file.written().map(Path::to_owned);

        let mut output_rows = 0;
        for (output, provisional_rows) in self.outputs.iter_mut().zip(&mut self.provisional_rows) {
            let mut blocks: Vec<Formatted> = lock(&output.tray)
                .extract_if(.., |(at, _)| *at <= end.batch)
                .map(|(_, block)| block)
                .collect();
            if let Some(header) = blocks.iter_mut().find_map(|block| block.header.take()) {
                output.header = header;
            }
            let pieces = Formatted::interleave(&blocks);
            if output.replaces_table && self.is_live {
                self.stopwatch.time(|| output.sink.replace(end.batch, &output.header, &pieces))?;
            } else if !blocks.is_empty() {
                self.stopwatch.time(|| output.sink.write(end.batch, &output.header, &pieces))?;
            }
            let rows = blocks.iter().map(|block| block.rows).sum::<u64>();
            output_rows += rows;
            if end.watermark == END_OF_TIME && !output.replaces_table {
                *provisional_rows = rows;
            }
        }
        tally.count(end, output_rows, &rejects, &self.board)?;
        match &end.checkpoint {
            Some(input) => self.commit(Some((end.batch + 1, input))),
            None if end.publishes => self.commit(None),
            None => Ok(()),
        }
    }

    /// After a failure at the row at `place`: the next run is to accept a file with that row corrected.
    pub fn allow_correction(mut self, place: &Place) {
        if let Some(folder) = &mut self.folder
            && self.manifest.input.allow_correction(place).is_ok()
        {
            // The row's error matters more, and the checkpoint is whole either way.
            let _ = folder.commit(&self.manifest);
        }
    }

    /// Shows what was written since the last checkpoint. A later run takes that back.
    pub fn close(mut self) -> Result<Summary, Error> {
        let is_cut_short = self.running.as_ref().is_some_and(|(_, it)| it.summary.interrupted);
        let has_files = self.outputs.iter().any(|output| output.sink.path().is_some());
        if is_cut_short && has_files && self.job.checkpoint.is_none() && !self.is_live {
            return Err(Error::Interrupted);
        }
        for output in self.outputs.iter_mut().filter(|it| !(it.replaces_table && self.is_live)) {
            output.sink.finish(&output.header)?;
        }
        self.commit(None)?;
        self.peers.gather(())?;
        let (rejects, tally) = self.running.expect("the ledger has started");
        rejects.remove_if_stale()?;
        Ok(tally.summary)
    }

    /// `cut` is the next batch and where the input stands, if state was saved too.
    fn commit(&mut self, cut: Option<(u64, &InputState)>) -> Result<(), Error> {
        let (rejects, tally) = self.running.as_mut().expect("the ledger has started");
        let prepare = |(output, &provisional_rows): (&mut Output, &u64)| {
            Ok(OutputState {
                provisional_rows,
                shape: output.shape.clone(),
                ..output.sink.prepare()?
            })
        };
        let shares = self.peers.gather(Share {
            outputs: self
                .outputs
                .iter_mut()
                .zip(&self.provisional_rows)
                .map(prepare)
                .collect::<Result<_, Error>>()?,
            rejects: if self.job.checkpoint.is_some() {
                rejects.sync()?
            } else {
                OutputState::default()
            },
            lateness: tally.lateness(),
            shards: self.board.take_saved(),
        })?;
        self.record(shares, cut);
        if self.peers.is_first() && !self.has_published {
            self.outputs.iter().try_for_each(|output| output.sink.clear_earlier_run())?;
        }
        if let Some(folder) = &mut self.folder {
            folder.commit(&self.manifest)?;
        }
        self.peers.gather(())?;
        self.has_published = true;
        self.outputs.iter_mut().try_for_each(|output| output.sink.publish())
    }

    fn record(&mut self, shares: Vec<Share>, cut: Option<(u64, &InputState)>) {
        let manifest = &mut self.manifest;
        if let Some((_, input)) = cut {
            let kept = manifest.fallback.take().filter(|_| input.has_timely_open_line());
            let is_known = input.open_lines().is_subset(&manifest.input.open_lines());
            manifest.fallback = if is_known { kept } else { Some(Box::new(manifest.clone())) };
        }
        for (number, state) in manifest.outputs.iter_mut().enumerate() {
            let joined = shares
                .iter()
                .map(|share| share.outputs[number].clone())
                .reduce(OutputState::join)
                .unwrap_or_default();
            *state = if cut.is_some() {
                joined
            } else {
                let OutputState { provisional_rows, content: closed, .. } = joined;
                OutputState { provisional_rows, closed, ..state.clone() }
            };
        }
        let Some((batch, input)) = cut else { return };
        (manifest.batch, manifest.input, manifest.watermarks) =
            (batch, input.clone(), self.board.watermarks());
        manifest.lateness = shares.iter().map(|share| share.lateness).sum();
        let declared = self.board.meanings().into_iter();
        manifest.operators = declared
            .map(|(name, meaning)| (name, StoredOperator { meaning, shards: Vec::new() }))
            .collect();
        for (process, share) in shares.into_iter().enumerate() {
            manifest.rejects[process] = share.rejects;
            for (name, shards) in share.shards {
                manifest.operators.entry(name).or_default().shards.extend(shards);
            }
        }
    }
}
