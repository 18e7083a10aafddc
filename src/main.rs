//! The `layby` command.

/// A cycle makes thousands of small allocations, for which glibc's allocator is slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    layby::Layby::new().main()
}
