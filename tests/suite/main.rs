//! All integration tests, linked as one binary.

mod cases;
mod chains;
mod checkpoints;
mod clocks;
mod cluster;
mod command;
mod compressed;
mod conformance;
mod crashes;
mod fixtures;
mod formats;
mod generate;
mod joins;
mod kinds;
mod library;
mod live;
mod model;
mod nexmark;
mod nights;
mod parquet_files;
mod process;
mod properties;
mod reading;
mod sessions;
mod support;
mod writing;
