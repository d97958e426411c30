//! All integration tests, linked as one binary.

mod clocks;
mod command;
mod compressed;
mod conformance;
mod library;
mod live;
mod model;
mod properties;
mod reading;
mod support;
mod writing;
