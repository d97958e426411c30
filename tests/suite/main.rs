//! All integration tests, linked as one binary.

mod clocks;
mod command;
mod conformance;
mod library;
mod model;
mod properties;
mod reading;
mod support;
mod writing;
