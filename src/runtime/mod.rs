mod mode;
pub use mode::Mode;
