//! The wizard.

pub async fn run(
    _: crate::inventory::Sources,
    _: crate::ops::Options,
    _: Option<String>,
) -> std::process::ExitCode {
    std::process::ExitCode::from(2)
}
