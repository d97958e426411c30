//! All integration tests, linked as one binary.

mod cases;
mod chains;
mod checkpoints;
mod clocks;
mod cluster;
mod command;
mod conformance;
mod crashes;
mod fixtures;
mod joins;
mod kinds;
mod library;
mod model;
mod process;
mod properties;
mod reading;
mod sessions;
mod support;
mod writing;
