//! The commands behind a shell on a host and the user's own editor.

use std::path::Path;

use tokio::process::Command;

/// Those that are known to take `+LINE`.
const TAKE_A_LINE: [&str; 7] = ["vi", "vim", "nvim", "nano", "emacs", "micro", "editor"];

/// `$VISUAL` or `$EDITOR`, which may carry options, and else `vi`.
pub fn editor(path: &Path, line: usize) -> Result<Command, String> {
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|it| !it.trim().is_empty());
    let words = shlex::split(named.as_deref().unwrap_or("vi")).unwrap_or_default();
    let (program, options) = words.split_first().ok_or("$EDITOR has a quote that is never closed.")?;
    let mut command = Command::new(program);
    command.args(options);
    if Path::new(program).file_name().is_some_and(|name| TAKE_A_LINE.iter().any(|known| name == *known)) {
        command.arg(format!("+{line}"));
    }
    // An absolute path cannot be taken for an option.
    command.arg(std::path::absolute(path).map_err(|error| error.to_string())?);
    Ok(command)
}
