fn main() -> std::process::ExitCode {
    layby::main()
}
