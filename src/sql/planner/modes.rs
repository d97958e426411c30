//! Which trees of steps can run in which output mode, and what state they never free.

use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse};
use super::relation::{Aggregation, Deduplication, Relation, Sorting, Step};
use super::table::WATERMARK_EXAMPLE;
use crate::operators::{Grouping, Retention};
use crate::runtime::Mode;
use crate::sql::plan::PlanSettings;

/// Gives the warnings for a job that can run.
pub fn check(result: &Relation, settings: PlanSettings) -> Result<Vec<String>> {
    let mut checker = Checker { settings, warnings: Vec::new() };
    let flow = checker.flow(result)?;
    if settings.mode == Mode::Complete && !flow.all_aggregated {
        return refuse(
            Span::empty(),
            "complete mode needs an aggregate between every table and the result",
            "add a GROUP BY, or use --mode append",
        );
    }
    Ok(checker.warnings)
}

/// How the rows of a relation come about.
#[derive(Clone, Copy, Default)]
struct Flow {
    any_aggregated: bool,
    all_aggregated: bool,
    /// In append mode, all of them come out in the batch that follows the end of input.
    at_end: bool,
}

struct Checker {
    settings: PlanSettings,
    warnings: Vec<String>,
}

impl Checker {
    fn flow(&mut self, relation: &Relation) -> Result<Flow> {
        let inputs = relation.step.inputs().iter().map(|input| self.flow(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?.into_iter();
        let input = inputs.reduce(|a, b| Flow {
            any_aggregated: a.any_aggregated || b.any_aggregated,
            all_aggregated: a.all_aggregated && b.all_aggregated,
            at_end: a.at_end && b.at_end,
        });
        let input = input.unwrap_or_default();
        match &*relation.step {
            Step::Aggregate(aggregation) => return self.aggregate(aggregation, input),
            Step::Deduplicate(deduplication) => self.deduplicate(deduplication, input)?,
            Step::Sort(sorting) => self.sort(sorting, input)?,
            Step::Scan { .. } | Step::Project { .. } | Step::Filter { .. } | Step::Union { .. } => {
            }
        }
        Ok(input)
    }

    fn aggregate(&mut self, step: &Aggregation, input: Flow) -> Result<Flow> {
        self.needs_final_rows("an aggregate", input, step.span)?;
        let (mode, closes) = (self.settings.mode, step.watermarked);
        let bounded_form = match step.grouping {
            Grouping::Whole => {
                "group by window(t, '1 hour') on a watermarked column too".to_owned()
            }
            _ => format!("add {WATERMARK_EXAMPLE} to the table, and window that column unchanged"),
        };
        if !closes && mode == Mode::Append && self.settings.keep_open {
            return refuse(
                step.span,
                "no watermark closes these groups, so in append mode with --keep-open or --follow \
                 they would never come out",
                format!("use --mode update or --mode complete, or {bounded_form}"),
            );
        }
        let grows = step.time.is_some() || !step.keys.is_empty();
        if !closes && grows && !input.at_end && mode != Mode::Complete {
            let delayed = if mode == Mode::Append {
                ", and they come out only at the end of input"
            } else {
                ""
            };
            let problem =
                format!("no watermark closes these groups, so their state is never freed{delayed}");
            self.warn(step.span, &problem, &bounded_form);
        }
        Ok(Flow { any_aggregated: true, all_aggregated: true, at_end: input.at_end || !closes })
    }

    fn deduplicate(&mut self, step: &Deduplication, input: Flow) -> Result<()> {
        self.needs_final_rows("deduplication", input, step.span)?;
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

    fn sort(&self, step: &Sorting, input: Flow) -> Result<()> {
        match self.settings.mode {
            Mode::Complete if input.all_aggregated => Ok(()),
            Mode::Append if input.at_end => Ok(()),
            _ => refuse(
                step.span,
                "ORDER BY, LIMIT and OFFSET need a whole table, but these rows come batch by batch",
                "apply them to an aggregate and use --mode complete, or leave them out",
            ),
        }
    }

    fn needs_final_rows(&self, what: &str, input: Flow, span: Span) -> Result<()> {
        let mode = self.settings.mode;
        if input.any_aggregated && mode != Mode::Append {
            let problem = format!("{what} over an aggregate is not supported in {mode} mode");
            return refuse(span, problem, "use --mode append, in which each group comes out once");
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
