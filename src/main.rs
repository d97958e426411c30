//! The `ebbtide` command.

mod cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Each batch frees what the next one needs again, so memory goes back to the system only after ten seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
    cli::main()
}
