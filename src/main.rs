//! The `ebbtide` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Each batch frees what the next one needs again, so memory is kept for ten seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
    ebbtide::cli::main()
}
