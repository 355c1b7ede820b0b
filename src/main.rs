fn main() -> std::process::ExitCode {
    keelwright::main()
}
