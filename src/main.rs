/// sled allocates for every key that it touches, and glibc's allocator took a sixth of a cycle's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    layby::main()
}
