mod io;
mod operators;
mod runtime;
#[cfg(feature = "sql")]
mod sql;
pub mod time;
