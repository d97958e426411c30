//! Run with `cargo +nightly fuzz run parsers fuzz/corpus/parsers fuzz/seeds`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ebbtide::fuzzing::check_parsers(bytes));
