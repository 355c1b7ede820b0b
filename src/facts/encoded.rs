//! Runs the scripts that print whole files.

use base64::Engine;

use crate::ssh::{Link, Script};

/// One line of a script's output.
pub struct Item {
    pub kind: String,
    pub name: String,
    pub text: String,
}

/// The error never quotes the output, which holds passwords. Whatever is not text is no setting, and is left out.
pub async fn read(link: &Link, script: Script) -> Result<Vec<Item>, String> {
    let output =
        link.run(script.using(include_str!("encoded.sh"))).await.map_err(|error| error.to_string())?;
    let lines = output
        .stdout
        .strip_suffix("complete\n")
        .ok_or_else(|| crate::text::tail(&output.stderr, 1).concat())?;
    let item = |line: &str| {
        let [kind, name, encoded] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
        let text = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).ok()?).ok()?;
        Some(Item { kind: kind.to_owned(), name: name.to_owned(), text })
    };
    Ok(lines.lines().filter_map(item).collect())
}

impl Item {
    /// Its `NAME=VALUE` lines. A bare name is a switch.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text
            .lines()
            .filter(|line| !line.is_empty())
            .map(|line| line.split_once('=').unwrap_or((line, "true")))
    }
}
