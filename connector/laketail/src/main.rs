//! `tail -f` for lakehouse tables.

mod backend;
mod cli;
mod commands;
mod config;
mod ddl;
mod display;
mod logs;
mod monitor;
mod settings;
mod signals;
mod spelling;

use std::process::ExitCode;

use laketail_pipeline::error::{catch_bugs, silence_panics};
use laketail_pipeline::policy;

/// It also replaces `malloc`, since librdkafka allocates for every message.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // With huge pages every thread's few allocations would hold megabytes, and reads are no faster.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let action = cli::parse();
    let is_service = matches!(action, cli::Action::Run(_));
    silence_panics();
    match catch_bugs(|| commands::run(action)).map_err(policy::advised) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logs::report(&error, is_service);
            ExitCode::from(error.kind().exit_status())
        }
    }
}
