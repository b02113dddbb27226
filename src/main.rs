fn main() -> std::process::ExitCode {
    steadyd::cli::main()
}
