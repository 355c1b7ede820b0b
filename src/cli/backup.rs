//! The keys and the source that `backup` and `restore` are given.

use std::io::{IsTerminal, Read};
use std::path::Path;

use super::args::RestoreSource;
use super::open::usage;
use super::{Exit, ask};
use crate::backup::{self, Encryption, Key, Protection};
use crate::ops::Source;
use crate::secret::Secret;

const LARGEST_KEY_FILE: u64 = 1 << 20;

/// A preview needs none.
pub fn encryption(
    recipients: &[String],
    passphrase_file: Option<&Path>,
    is_preview: bool,
) -> Result<Encryption, Exit> {
    if let Some(path) = passphrase_file {
        return Ok(Encryption::Passphrase(passphrase_in(path)?));
    }
    if !recipients.is_empty() || is_preview {
        let keys = recipients.iter().map(|key| Encryption::recipient(key));
        return keys.collect::<Result<_, _>>().map(Encryption::Recipients).map_err(usage);
    }
    let always =
        "a backup holds the cluster's keys, so it is always encrypted: give --recipient or --passphrase-file";
    let passphrase = ask_for("A passphrase for the backup").ok_or_else(|| usage(always))?;
    match ask_for("The same again") {
        Some(again) if again == passphrase => Ok(Encryption::Passphrase(passphrase)),
        _ => Err(usage("the two passphrases differ")),
    }
}

pub fn source(given: RestoreSource) -> Result<Source, Exit> {
    let RestoreSource { file, from_member, identity, passphrase_file } = given;
    let Some(path) = file else { return Ok(Source::Member(from_member.unwrap_or_default())) };
    if let Some(source) = path.to_str().and_then(Source::on_host).filter(|_| !path.exists()) {
        return Ok(source);
    }
    let key = match (identity, passphrase_file) {
        (Some(identity), _) => Some(Key::identities(&text_in(&identity)?)),
        (_, Some(file)) => Some(Key::Passphrase(passphrase_in(&file)?)),
        _ if backup::protection(&path).is_ok_and(|it| it == Protection::Passphrase) => {
            let missing = || usage("the backup is encrypted to a passphrase: give --passphrase-file");
            Some(Key::Passphrase(ask_for("The backup's passphrase").ok_or_else(missing)?))
        }
        _ => None,
    };
    Ok(Source::File { path, key })
}

fn ask_for(title: &str) -> Option<Secret> {
    std::io::stdin().is_terminal().then(|| ask::secret(title))?.filter(|secret| !secret.expose().is_empty())
}

fn text_in(path: &Path) -> Result<String, Exit> {
    let (mut bytes, unusable) =
        (Vec::new(), |why: &str| usage(&format!("cannot read {}: {why}", path.display())));
    let read =
        std::fs::File::open(path).and_then(|file| file.take(LARGEST_KEY_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unusable(&error.to_string()))? as u64 > LARGEST_KEY_FILE {
        return Err(unusable("it is larger than 1 MB"));
    }
    crate::inventory::decode(bytes).map(|(text, _)| text).ok_or_else(|| unusable("it is not text"))
}

/// Blanks count, as they do when `age` asks for it.
fn passphrase_in(path: &Path) -> Result<Secret, Exit> {
    match text_in(path)?.trim_matches(['\r', '\n']) {
        "" => Err(usage(&format!("{} holds no passphrase", path.display()))),
        text if text.contains('\n') => Err(usage(&format!("{}:2: a passphrase is one line", path.display()))),
        text => Ok(Secret::new(text)),
    }
}
