//! What the forms ask of this machine's own files.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::artifacts::bundle::Bundle;
use crate::finding::Finding;
use crate::spec::{Setting, local_file, setting};
use crate::tui::state::address;

/// How deep ssh itself follows `Include`.
const INCLUDE_DEPTH: usize = 16;
const MOST_CANDIDATES: usize = 10_000;

/// Whole texts; a directory's ends in a slash. Hidden files are offered once their dot is typed.
pub fn complete(typed: &str, base: &Path) -> Vec<String> {
    let typed = if typed == "~" { "~/" } else { typed };
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let entries = std::fs::read_dir(Path::new(".").join(local_file::locate(folder, base)))
        .into_iter()
        .flatten()
        .flatten();
    let candidate = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let fits = name.starts_with(start) && name.starts_with('.') == start.starts_with('.');
        fits.then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    };
    let mut candidates: Vec<String> = entries.take(MOST_CANDIDATES).filter_map(candidate).collect();
    candidates.sort();
    candidates
}

/// What is wrong with the file, in a word or two and as a finding.
pub fn fault(path: &Path, row: &Setting) -> Option<(&'static str, Finding)> {
    if row == setting::KEELWRIGHT_BUNDLE {
        return Bundle::open(path)
            .err()
            .map(|finding| (if path.exists() { "no bundle" } else { "no such file" }, finding));
    }
    let mut start = Vec::new();
    let read = |start: &mut Vec<u8>| std::fs::File::open(path)?.take(64).read_to_end(start);
    let (word, fact, fix) = match path.metadata() {
        Err(_) => ("no such file", "does not exist", "correct the path; tab completes it"),
        Ok(file) if !file.is_file() => ("not a file", "is not a file", "name the private key itself"),
        Ok(_) if read(&mut start).is_err() => ("unreadable", "cannot be read", "use a key of your own"),
        // ssh takes a public key as the name of one in the agent.
        Ok(_) if !start.starts_with(b"-----BEGIN") && path.extension().is_some_and(|end| end == "pub") => {
            return None;
        }
        Ok(_) if !start.starts_with(b"-----BEGIN") => {
            ("not a key", "is not a private key", "name one in OpenSSH's or PEM format")
        }
        Ok(file) if file.mode() & 0o077 != 0 && file.uid() == rustix::process::getuid().as_raw() => {
            ("too open", "is readable by others, so ssh ignores it", "run chmod 600 on it")
        }
        Ok(_) => return None,
    };
    Some((word, Finding::error("ssh-key-unusable", format!("the key {} {fact}", path.display())).fix(fix)))
}

/// The names that `Host` lines give, without patterns. `folder` is `~/.ssh`.
pub fn ssh_aliases(folder: &Path) -> Vec<String> {
    let mut names = indexmap::IndexSet::new();
    let mut files = vec![(folder.join("config"), 0)];
    let mut seen = std::collections::HashSet::new();
    while let Some((file, depth)) = files.pop() {
        let is_due = depth < INCLUDE_DEPTH && file.is_file() && seen.insert(file.clone());
        let bytes = if is_due { std::fs::read(&file).unwrap_or_default() } else { continue };
        let text = String::from_utf8_lossy(&bytes);
        for words in text.lines().filter_map(|line| shlex::split(&line.replacen('=', " ", 1))) {
            match words.split_first().map(|(keyword, rest)| (keyword.to_lowercase(), rest)) {
                Some((keyword, rest)) if keyword == "host" => {
                    names.extend(rest.iter().filter(|name| address::is_host_name(name)).cloned())
                }
                Some((keyword, rest)) if keyword == "include" => {
                    let patterns = rest
                        .iter()
                        .filter_map(|path| glob::glob(local_file::locate(path, folder).to_str()?).ok());
                    files.extend(patterns.flatten().flatten().map(|file| (file, depth + 1)));
                }
                _ => {}
            }
        }
    }
    names.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn paths_complete_and_a_key_is_judged_as_ssh_would() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir(at("keys")).unwrap();
        for (name, text, mode) in [
            ("keys/a", "-----BEGIN X", 0o600),
            ("keys/ab", "-----BEGIN X", 0o644),
            ("keys/.b", "PuTTY", 0o600),
        ] {
            fs::write(at(name), text).unwrap();
            fs::set_permissions(at(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(complete("k", folder.path()), ["keys/"]);
        assert_eq!(complete("keys/", folder.path()), ["keys/a", "keys/ab"]);
        let word = |name| fault(&at(name), setting::ANSIBLE_SSH_PRIVATE_KEY_FILE).map(|(word, _)| word);
        assert_eq!(
            ["keys/a", "keys/ab", "keys/.b", "keys", "c"].map(word),
            [None, Some("too open"), Some("not a key"), Some("not a file"), Some("no such file")]
        );
    }

    #[test]
    fn names_come_from_included_files_too_and_patterns_are_no_names() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(
            folder.path().join("config"),
            "Include *.conf config\r\nHost a *.b !c\r\n  HostName d\r\n# Host e",
        )
        .unwrap();
        fs::write(folder.path().join("lab.conf"), b"# Z\xfcrich\nhost=f g").unwrap();
        assert_eq!(ssh_aliases(folder.path()), ["a", "f", "g"]);
    }
}
