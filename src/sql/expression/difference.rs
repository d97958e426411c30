//! Sees through the intervals that are added to two times.

use datafusion_common::ScalarValue;
use datafusion_physical_expr::expressions::Literal;

use super::Typed;
use super::kernel::Kernel;
use super::print::Syntax;
use super::types::{INTERVAL, TIMESTAMP};
use crate::sql::plan::Expression;

/// `added - subtracted + micros`.
pub struct Difference {
    pub added: Expression,
    pub subtracted: Expression,
    pub micros: i64,
}

impl Difference {
    /// `left - right`, if it has this form.
    pub fn between(left: &Typed, right: &Typed) -> Option<Self> {
        let mut pending = vec![(&left.expression, 1), (&right.expression, -1)];
        let (mut terms, mut micros) = (Vec::new(), 0i64);
        while let Some((term, sign)) = pending.pop() {
            let kernel = term.downcast_ref::<Kernel>();
            let kernel = kernel.filter(|kernel| [TIMESTAMP, INTERVAL].contains(&kernel.result));
            match (kernel, term.downcast_ref::<Literal>().map(Literal::value)) {
                (
                    Some(Kernel { syntax: Syntax::Infix(symbol @ ("+" | "-")), arguments, .. }),
                    _,
                ) => {
                    let second = if *symbol == "+" { sign } else { -sign };
                    pending.extend(arguments.iter().zip([sign, second]));
                }
                (_, Some(ScalarValue::DurationMicrosecond(length))) => {
                    micros = micros.checked_add((*length)?.checked_mul(sign)?)?;
                }
                _ => terms.push((term, sign)),
            }
        }
        match terms[..] {
            [(added, 1), (subtracted, -1)] | [(subtracted, -1), (added, 1)] => {
                Some(Self { added: added.clone(), subtracted: subtracted.clone(), micros })
            }
            _ => None,
        }
    }
}
