//! Which trees of steps can run in which output mode, and what state they never free.

use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse};
use super::ranking::TOP_N;
use super::relation::{Aggregation, Deduplication, Joining, Ranked, Relation, Sorting, Step};
use super::table::WATERMARK_EXAMPLE;
use crate::operators::Retention;
use crate::runtime::Mode;
use crate::sql::plan::PlanSettings;

const STATIC_USE: &str = "join a stream with the table first, or remove static = true";

/// Gives the warnings for a job that can run.
pub fn check(result: &Relation, settings: PlanSettings) -> Result<Vec<String>> {
    let mut checker = Checker { settings, warnings: Vec::new() };
    let flow = checker.flow(result, settings.mode)?;
    if result.is_static {
        return refuse(Span::empty(), "the job reads only static tables", STATIC_USE);
    } else if settings.mode == Mode::Complete && !flow.is_whole {
        return refuse(
            Span::empty(),
            "complete mode needs an aggregate between every table or join of streams and the result",
            "add a GROUP BY, or use --mode append or --mode changelog",
        );
    }
    Ok(checker.warnings)
}

/// The mode of the steps that feed a stateful one in `mode`.
pub fn beneath(mode: Mode) -> Mode {
    if mode == Mode::Append { mode } else { Mode::Changelog }
}

/// Whether the rows of `relation` may yet change in a job that runs in `mode`.
pub fn changes(relation: &Relation, mode: Mode) -> bool {
    relation.is_aggregated && mode != Mode::Append
}

/// How the rows of a relation come about.
#[derive(Clone, Copy, Default)]
struct Flow {
    /// In complete mode, each batch has all of them.
    is_whole: bool,
    /// In append mode, all of them come out in the batch that follows the end of input.
    at_end: bool,
}

struct Checker {
    settings: PlanSettings,
    warnings: Vec<String>,
}

impl Checker {
    /// `mode` is that in which the relation's rows are wanted.
    fn flow(&mut self, relation: &Relation, mode: Mode) -> Result<Flow> {
        let step = &*relation.step;
        let input_mode = if step.stateful().is_some() { beneath(mode) } else { mode };
        let mut input: Option<Flow> = None;
        for relation in step.inputs() {
            let flow = self.flow(relation, input_mode)?;
            if let Some((what, span)) = step.stateful() {
                self.check_input(relation, what, span)?;
            }
            if !relation.is_static {
                input = Some(input.map_or(flow, |other| Flow {
                    is_whole: flow.is_whole && other.is_whole,
                    at_end: flow.at_end && other.at_end,
                }));
            }
        }
        let input = input.unwrap_or_default();
        match step {
            Step::Aggregate(step) => return self.aggregate(step, input),
            Step::TopN(step) => return self.top(step, input),
            Step::Join(step) if !step.is_lookup() => return self.join(step, input),
            Step::Deduplicate(step) => self.deduplicate(step, input)?,
            Step::Sort(step) => sort(step, input, mode)?,
            Step::Now { input, span } if mode == Mode::Changelog && input.is_aggregated => {
                return refuse(
                    *span,
                    "a result that holds the current time could not be taken back when it changes",
                    "use the current time before aggregating, or use --mode append",
                );
            }
            Step::Union { inputs } if !relation.is_static && inputs.iter().any(|i| i.is_static) => {
                let problem = "a union cannot mix streams and static tables";
                return refuse(relation.columns[0].span, problem, STATIC_USE);
            }
            _ => {}
        }
        Ok(input)
    }

    fn check_input(&self, input: &Relation, what: &str, span: Span) -> Result<()> {
        if input.is_static {
            refuse(span, format!("{what} over static tables alone is not supported"), STATIC_USE)
        } else if input.is_aggregated && self.settings.mode == Mode::Update {
            refuse(
                span,
                format!(
                    "update mode takes no result back, so it cannot run {what} over an aggregate"
                ),
                "use --mode changelog, or --mode append, in which each group comes out once",
            )
        } else {
            Ok(())
        }
    }

    fn aggregate(&mut self, step: &Aggregation, input: Flow) -> Result<Flow> {
        if step.gap.is_some() {
            if self.settings.mode == Mode::Update {
                return refuse(
                    step.span,
                    "update mode takes no result back, so it cannot show sessions that merge",
                    "use --mode changelog, or --mode append, in which each session comes out once",
                );
            }
            self.needs_final_rows("session_window", &step.input, step.span, "")?;
        }
        self.groups(step.watermarked, (step.time, &step.keys), "group", input, step.span)
    }

    fn top(&mut self, step: &Ranked, input: Flow) -> Result<Flow> {
        if step.limit.is_none() {
            return refuse(step.span, "nothing limits this row_number", TOP_N);
        }
        self.groups(step.watermarked, (step.time, &step.keys), "partition", input, step.span)
    }

    /// `verb` is how SQL makes these groups.
    fn groups(
        &mut self,
        closes: bool,
        (time, keys): (Option<usize>, &[usize]),
        verb: &str,
        input: Flow,
        span: Span,
    ) -> Result<Flow> {
        let mode = self.settings.mode;
        let bounded_form = match time {
            None => format!("{verb} by window(t, '1 hour') on a watermarked column too"),
            _ => format!("add {WATERMARK_EXAMPLE} to the table, and window that column unchanged"),
        };
        if !closes && mode == Mode::Append && self.settings.keep_open {
            return refuse(
                span,
                "no watermark closes these groups, so in append mode with --keep-open they would \
                 never come out",
                format!("use --mode update, changelog or complete, or {bounded_form}"),
            );
        }
        let grows = time.is_some() || !keys.is_empty();
        if !closes && grows && !input.at_end && mode != Mode::Complete {
            let delayed = if mode == Mode::Append {
                ", and they come out only at the end of input"
            } else {
                ""
            };
            let problem =
                format!("no watermark closes these groups, so their state is never freed{delayed}");
            self.warn(span, &problem, &bounded_form);
        }
        Ok(Flow { is_whole: true, at_end: mode == Mode::Append && (input.at_end || !closes) })
    }

    fn join(&mut self, step: &Joining, input: Flow) -> Result<Flow> {
        const BOUNDED_FORM: &str = "give both sides a watermark and bound those columns both ways \
            in ON, as in b.t BETWEEN a.t AND a.t + INTERVAL '1 hour', or join on their window";
        let kept: Vec<_> =
            [&step.left, &step.right].into_iter().filter(|s| s.lifetime.is_none()).collect();
        let is_delayed = kept.iter().any(|side| side.is_outer);
        if is_delayed && self.settings.keep_open {
            return refuse(
                step.span,
                "no time bound lets this join's rows expire, so with --keep-open those with no \
                 partner would never come out",
                BOUNDED_FORM,
            );
        } else if !kept.is_empty() && !input.at_end {
            let delayed = if is_delayed {
                ", and those with no partner come out only at the end of input"
            } else {
                ""
            };
            let problem = format!(
                "no time bound lets this join's rows expire, so their state is never freed{delayed}"
            );
            self.warn(step.span, &problem, BOUNDED_FORM);
        }
        Ok(Flow { is_whole: false, ..input })
    }

    fn deduplicate(&mut self, step: &Deduplication, input: Flow) -> Result<()> {
        let other_way = "; or pick a row by an order, with row_number() or max_by";
        self.needs_final_rows("keeping the first row of a key", &step.input, step.span, other_way)?;
        if step.retention == Retention::Forever && !input.at_end {
            self.warn(
                step.span,
                "deduplication remembers every key, so its state is never freed",
                "put the watermarked column in the key, as in DISTINCT ON (id, t), or use \
                 drop_duplicates_within_watermark(events, id)",
            );
        }
        Ok(())
    }

    fn needs_final_rows(
        &self,
        what: &str,
        input: &Relation,
        span: Span,
        other_way: &str,
    ) -> Result<()> {
        let mode = self.settings.mode;
        if changes(input, mode) {
            let problem =
                format!("{what} needs final rows, but in {mode} mode an aggregate's change");
            let advice =
                format!("use --mode append, in which each group comes out once{other_way}");
            return refuse(span, problem, advice);
        }
        Ok(())
    }

    fn warn(&mut self, span: Span, problem: &str, bounded_form: &str) {
        let warning = format!("line {}: {problem}; to bound it, {bounded_form}", span.start.line);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

fn sort(step: &Sorting, input: Flow, mode: Mode) -> Result<()> {
    if input.at_end || mode == Mode::Complete && input.is_whole {
        return Ok(());
    }
    refuse(
        step.span,
        "ORDER BY, LIMIT and OFFSET need a whole table, but these rows come batch by batch",
        "apply them to the last aggregate and use --mode complete, or keep the top N with \
         row_number() OVER (ORDER BY …)",
    )
}
