//! Deduplication: the first row of each key is emitted at once, and later ones are dropped.
//!
//! Rows stay on the worker that has them. Only their keys travel to the workers that own them,
//! which answer with a verdict for each; so wide rows cost no more than narrow ones, and the
//! survivors keep their order and their file and line.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use differential_dataflow::operators::arrange::TraceAgent;
use serde::{Deserialize, Serialize};

use super::lateness::{Cutoffs, refuse_retraction, screen};
use crate::runtime::{
    Addressed, Block, Blocks, Error, Meaning, Monitor, Rows, Stage, Stateful, add_stateful,
    map_blocks, meaning, send,
};
use crate::state::{Arrangement, Entries, Keys, Lifetime, Persistent, SegmentTrace, all_rows};
use crate::time::{Duration, NO_TIME, Time, Timestamp};

/// How long deduplication remembers a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retention {
    Forever,
    /// The event time is part of the key, which is freed when the watermark reaches it.
    UntilEventTime,
    /// Until the watermark is this far past the event time of the row that was kept.
    Within(Duration),
}

/// Each remembered key, with the event time of its row.
pub(crate) type SeenTrace<K> = TraceAgent<SegmentTrace<K, Option<Timestamp>>>;

pub(crate) struct Deduplication<'a, K, KeysOf, TimesOf> {
    pub name: &'a str,
    /// What the keys and their times are.
    pub meaning: Meaning,
    pub retention: Retention,
    /// A column of no keys.
    pub shape: K,
    pub keys_of: KeysOf,
    /// The watermarked times. Without them nothing is late.
    pub times_of: Option<TimesOf>,
}

/// Some keys of one block. The values are the rows' positions.
#[derive(Clone, Serialize, Deserialize)]
struct Question<K> {
    asker: u64,
    ticket: u64,
    candidates: Entries<K, Vec<u64>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    answerer: usize,
    ticket: u64,
    is_first: Vec<bool>,
}

/// A block whose keys are out for judgement.
struct Waiting<R> {
    block: Block<R>,
    rows_by_worker: Vec<Vec<u32>>,
    keep: Vec<bool>,
    answers_due: usize,
}

impl<K: Keys, KeysOf, TimesOf> Deduplication<'_, K, KeysOf, TimesOf> {
    pub fn apply<'scope, R: Rows>(
        self,
        input: Blocks<'scope, R>,
        monitor: &Monitor,
    ) -> (Blocks<'scope, R>, SeenTrace<K::Key>)
    where
        KeysOf: Fn(&R) -> K + 'static,
        TimesOf: Fn(&Block<R>) -> Cow<'_, [i64]> + 'static,
    {
        let Self { name, meaning: mut described, retention, shape, keys_of, times_of } = self;
        let (worker, workers) = (input.scope().index(), input.scope().peers());
        let waiting = Rc::new(RefCell::new(HashMap::new()));

        let (operator, reporter, asked, mut ticket) =
            (name.to_owned(), monitor.clone(), Rc::clone(&waiting), 0);
        let questions = map_blocks(input, name, monitor, move |block: Block<R>, now| {
            refuse_retraction(&operator, &block)?;
            let (block, mut times) =
                match times_of.as_ref().map(|times_of| times_of(&block).into_owned()) {
                    Some(times) => screen(block, times, Cutoffs::at(now.inner), (&reporter, now))?,
                    None => {
                        let times = vec![NO_TIME; block.len()];
                        (block, times)
                    }
                };
            if let Retention::Within(_) = retention {
                let untimed = times.iter_mut().filter(|time| **time == NO_TIME);
                untimed.for_each(|time| *time = now.inner.max(NO_TIME + 1));
            }
            let candidates =
                Entries { keys: keys_of(&block.rows), times, values: block.positions.clone() };
            let rows_by_worker = candidates.rows_by_worker(workers);
            ticket += 1;
            let questions: Vec<_> = (0..)
                .zip(&rows_by_worker)
                .filter(|(_, rows)| !rows.is_empty())
                .map(|(to, rows)| {
                    (
                        to,
                        Question {
                            asker: worker as u64,
                            ticket,
                            candidates: candidates.gather(rows),
                        },
                    )
                })
                .collect();
            if !questions.is_empty() {
                let (keep, answers_due) = (vec![false; block.len()], questions.len());
                asked
                    .borrow_mut()
                    .insert(ticket, Waiting { block, rows_by_worker, keep, answers_due });
            }
            Ok(questions)
        });

        let mut trace = None;
        let kind = match retention {
            Retention::Forever => "deduplication by key",
            Retention::UntilEventTime => "deduplication by key and time",
            Retention::Within(_) => "deduplication within the watermark",
        };
        described.extend(meaning([("kind", kind.to_owned())]));
        let answers = add_stateful(questions, name, described, monitor, |operator| {
            let mut seen = arrangement(operator, &shape, retention);
            trace = Some(seen.share());
            Judge { worker, seen, questions: Vec::new() }
        });

        let survivors = map_blocks(send(answers), name, monitor, move |answer, _| {
            let mut waiting = waiting.borrow_mut();
            let asked = waiting.get_mut(&answer.ticket).expect("an answer follows a question");
            for (&row, is_first) in
                asked.rows_by_worker[answer.answerer].iter().zip(answer.is_first)
            {
                asked.keep[row as usize] = is_first;
            }
            asked.answers_due -= 1;
            let judged = if asked.answers_due == 0 { waiting.remove(&answer.ticket) } else { None };
            Ok(judged
                .map(|judged| judged.block.retain(&judged.keep))
                .filter(|block| !block.is_empty()))
        });
        (survivors, trace.expect("a stage is constructed at once"))
    }
}

type Seen<K> = Arrangement<K, Vec<()>, Option<Timestamp>>;

fn arrangement<K: Keys>(
    operator: timely::dataflow::operators::generic::OperatorInfo,
    shape: &K,
    retention: Retention,
) -> Seen<K> {
    let new =
        |lifetime| Arrangement::of_times(operator, Entries::shaped(shape, &Vec::new()), lifetime);
    match retention {
        Retention::UntilEventTime => new(Lifetime::For(0)),
        Retention::Forever => new(Lifetime::Forever).keyed_without_time(),
        Retention::Within(delay) => new(Lifetime::For(delay.as_micros())).keyed_without_time(),
    }
}

/// Owns some of the keys, and judges a batch's candidates once it has them all.
struct Judge<K: Keys> {
    worker: usize,
    seen: Seen<K>,
    questions: Vec<Question<K>>,
}

impl<K: Keys> Stage for Judge<K> {
    type Input = Question<K>;
    type Output = Addressed<Answer>;

    fn accept(
        &mut self,
        _: Time,
        question: Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.questions.push(question);
        Ok(())
    }

    fn finish(&mut self, _: Time, next: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        let mut questions = std::mem::take(&mut self.questions);
        questions.sort_by_key(|question| question.candidates.values[0]);
        let candidates: Vec<_> = questions.iter().map(|question| &question.candidates).collect();
        let in_order = candidates.iter().all(|run| run.values.is_sorted())
            && candidates.is_sorted_by(|a, b| a.values.last() <= b.values.first());
        let verdicts = if in_order {
            self.seen.insert_new(&candidates)
        } else {
            self.sort_and_judge(&candidates)
        };
        output.extend(questions.iter().zip(verdicts).map(|(question, is_first)| {
            (question.asker, Answer { answerer: self.worker, ticket: question.ticket, is_first })
        }));
        self.seen.advance(next);
        Ok(())
    }
}

impl<K: Keys> Stateful for Judge<K> {
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.seen]
    }
}

impl<K: Keys> Judge<K> {
    /// For rows that did not come straight from files, whose positions interleave.
    fn sort_and_judge(&mut self, runs: &[&Entries<K, Vec<u64>>]) -> Vec<Vec<bool>> {
        let Some(all) = Entries::concat(runs.iter().copied().cloned().collect()) else {
            return Vec::new();
        };
        let mut order = all_rows(all.len());
        order.sort_by_key(|&row| all.values[row as usize]);
        let mut is_first = vec![false; all.len()];
        for (&row, verdict) in
            order.iter().zip(self.seen.insert_new(&[&all.gather(&order)]).concat())
        {
            is_first[row as usize] = verdict;
        }
        let mut verdicts = is_first.into_iter();
        runs.iter().map(|run| verdicts.by_ref().take(run.len()).collect()).collect()
    }
}
