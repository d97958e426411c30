//! Union: all the rows of several streams, under the lowest of their watermarks.

use timely::dataflow::operators::Concatenate;

use crate::runtime::{Block, Blocks, Error, Monitor, Rows, Stage, add_stage, map_blocks};
use crate::time::Time;

/// `inputs` must not be empty.
pub(crate) fn union<'scope, R: Rows>(
    inputs: Vec<Blocks<'scope, R>>,
    monitor: &Monitor,
) -> Blocks<'scope, R> {
    let (scope, branches) = (inputs[0].scope(), inputs.len());
    let marked = inputs.into_iter().enumerate().map(|(branch, input)| {
        map_blocks(input, "union input", monitor, move |mut block: Block<R>, _| {
            block.enter_union(branch, branches);
            Ok([block])
        })
    });
    let merged = scope.concatenate(marked.collect::<Vec<_>>());
    add_stage(merged, "union", monitor, Restamp(std::marker::PhantomData))
}

/// Passes blocks on under the stage's own stamp, which is the meet of its inputs'.
struct Restamp<R>(std::marker::PhantomData<R>);

impl<R: Rows> Stage for Restamp<R> {
    type Input = Block<R>;
    type Output = Block<R>;

    fn accept(
        &mut self,
        _: Time,
        block: Block<R>,
        output: &mut Vec<Block<R>>,
    ) -> Result<(), Error> {
        output.push(block);
        Ok(())
    }

    fn finish(&mut self, _: Time, _: Time, _: &mut Vec<Block<R>>) -> Result<(), Error> {
        Ok(())
    }
}
