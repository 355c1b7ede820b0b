//! To whom a backup is encrypted, and what opens it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Mutex;

use age::secrecy::ExposeSecret;
use age::{DecryptError, Decryptor, Encryptor, IdentityFile, scrypt};

use super::{damaged, is_no_backup};
use crate::finding::Finding;
use crate::secret::Secret;

/// How every file in the `age` format begins.
pub const SIGNATURE: &[u8] = b"age-encryption.org/";
/// scrypt then takes 64 MB. `age` itself chooses 18, which takes 256.
const WORK_FACTOR: u8 = 16;
const MOST_WORK_FACTOR: u8 = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Encryption {
    Passphrase(Secret),
    /// Public keys, each of which [`Encryption::recipient`] has passed.
    Recipients(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Passphrase(Secret),
    /// The text of an identity file.
    Identities(Secret),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Passphrase,
    Recipients,
    /// It is a bare snapshot, by its size.
    None,
}

impl Encryption {
    /// The error does not quote `text`, which may be a secret key given by mistake.
    pub fn recipient(text: &str) -> Result<String, &'static str> {
        let advice = "a recipient is a public key that begins with age1, as `age-keygen -y` prints it";
        parse_recipient(text).map(|_| text.trim().to_owned()).ok_or(advice)
    }

    /// To a key that is made now. Also gives the text of its identity file.
    #[allow(deprecated, reason = "every `age` program reads X25519 keys")]
    pub fn to_new_key() -> (Self, Secret) {
        let identity = age::x25519::Identity::generate();
        let text = Secret::new(identity.to_string().expose_secret());
        (Self::Recipients(vec![identity.to_public().to_string()]), text)
    }

    pub(super) fn encryptor(&self) -> io::Result<Encryptor> {
        let recipients: Vec<Box<dyn age::Recipient>> = match self {
            Self::Passphrase(passphrase) => {
                let mut recipient = scrypt::Recipient::new(passphrase.expose().to_owned().into());
                recipient.set_work_factor(WORK_FACTOR);
                vec![Box::new(recipient)]
            }
            Self::Recipients(keys) => keys.iter().filter_map(|key| parse_recipient(key)).collect(),
        };
        Encryptor::with_recipients(recipients.iter().map(AsRef::as_ref)).map_err(io::Error::other)
    }
}

#[allow(
    deprecated,
    reason = "X25519 keys are what `age-keygen` makes, and all that older `age` programs read"
)]
fn parse_recipient(text: &str) -> Option<Box<dyn age::Recipient>> {
    match (text.trim().parse::<age::x25519::Recipient>(), text.trim().parse::<age::pq::Recipient>()) {
        (Ok(classic), _) => Some(Box::new(classic)),
        (_, Ok(post_quantum)) => Some(Box::new(post_quantum)),
        _ => None,
    }
}

fn open(path: &Path) -> Result<File, Finding> {
    let unreadable = |why: String| {
        Finding::error("backup-unreadable", format!("cannot read {}: {why}", path.display()))
            .fix("name a backup on this machine, or a snapshot on a host as HOST:PATH")
    };
    // It is read more than once, which a pipe cannot be.
    match path.metadata().map_err(|error| unreadable(error.to_string()))?.is_file() {
        true => File::open(path).map_err(|error| unreadable(error.to_string())),
        false => Err(unreadable("it is not a file".to_owned())),
    }
}

fn decryptor(path: &Path) -> Result<Decryptor<BufReader<File>>, Finding> {
    Decryptor::new_buffered(BufReader::with_capacity(256 << 10, open(path)?)).map_err(|error| match error {
        DecryptError::UnknownFormat => super::index::later_format(path, "a later version of the age format"),
        other => damaged(path, &other.to_string()),
    })
}

pub fn protection(path: &Path) -> Result<Protection, Finding> {
    let (file, mut start) = (open(path)?, Vec::new());
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    file.take(SIGNATURE.len() as u64)
        .read_to_end(&mut start)
        .map_err(|error| damaged(path, &error.to_string()))?;
    match start == SIGNATURE {
        true if decryptor(path)?.is_scrypt() => Ok(Protection::Passphrase),
        true => Ok(Protection::Recipients),
        false if super::snapshot::has_checksum(size) => Ok(Protection::None),
        false => Err(is_no_backup(path)),
    }
}

impl Key {
    pub fn identities(text: &str) -> Self {
        Self::Identities(Secret::new(text.lines().map(str::trim).collect::<Vec<_>>().join("\n")))
    }

    pub(super) fn decrypt(&self, path: &Path) -> Result<impl Read + use<>, Finding> {
        /// So that uploads to several hosts do not each hold scrypt's memory.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let wrong = |message: String, fix: &str| Finding::error("backup-key-wrong", message).fix(fix);
        let (decryptor, _turn) = (decryptor(path)?, ONE_AT_A_TIME.lock());
        let (identities, what): (Vec<Box<dyn age::Identity + Send + Sync>>, &str) = match self {
            Self::Passphrase(passphrase) => {
                let mut identity = scrypt::Identity::new(passphrase.expose().to_owned().into());
                identity.set_max_work_factor(MOST_WORK_FACTOR);
                (vec![Box::new(identity)], "passphrase")
            }
            Self::Identities(text) => {
                // The crate's message names the line, and does not quote it.
                let parsed =
                    IdentityFile::from_buffer(text.expose().as_bytes()).map_err(|error| error.to_string());
                let parsed =
                    parsed.and_then(|file| file.into_identities().map_err(|error| error.to_string()));
                let unusable =
                    |why| wrong(why, "give a file that `age-keygen` wrote, with a line AGE-SECRET-KEY-…");
                (parsed.map_err(unusable)?, "identity")
            }
        };
        let fix = match decryptor.is_scrypt() {
            true => "give the passphrase that it was written with, in --passphrase-file",
            false => "give the secret key of one of its recipients, in --identity",
        };
        decryptor.decrypt(identities.iter().map(|identity| &**identity as _)).map_err(|error| match error {
            DecryptError::DecryptionFailed
            | DecryptError::KeyDecryptionFailed
            | DecryptError::NoMatchingKeys => {
                wrong(format!("that {what} does not open {}", path.display()), fix)
            }
            other => damaged(path, &other.to_string()),
        })
    }
}
