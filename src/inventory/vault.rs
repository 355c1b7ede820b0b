//! Ansible Vault 1.1 and 1.2.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use aws_lc_rs::{hmac, pbkdf2, rand};
use serde_json::Value;

use super::fault::Fault;
use super::node::Name;
use super::secrecy;
use crate::secret::Secret;

const MAGIC: &str = "$ANSIBLE_VAULT;";
const ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(9_999);
const BLOCK: usize = 16;
const LINE_WIDTH: usize = 80;

pub fn is_encrypted(text: &str) -> bool {
    text.starts_with(MAGIC)
}

/// Plain text, with what it takes to encrypt its successor in the same way.
pub struct Opened {
    pub text: String,
    header: String,
    password: Secret,
}

impl Opened {
    pub fn seal(&self, text: &str) -> Option<String> {
        encrypt(&self.header, text, &self.password)
    }
}

/// The passwords, and what they have opened. Clones share the latter.
#[derive(Clone, Default)]
pub struct Keyring {
    pub passwords: Vec<Secret>,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
struct Memory {
    /// By ciphertext, because deriving a key takes milliseconds.
    opened: HashMap<Name, Arc<Opened>>,
    revealed: HashSet<String>,
    /// What came out of an encrypted file and is no secret.
    ordinary: HashSet<String>,
}

impl Keyring {
    pub fn new(passwords: &[Secret]) -> Self {
        Self { passwords: passwords.to_vec(), memory: Arc::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens an inline value.
    pub fn open(&self, ciphertext: &Name, line: usize) -> Result<Arc<Opened>, Fault> {
        if let Some(opened) = self.memory().opened.get(ciphertext) {
            return Ok(opened.clone());
        }
        let opened = Arc::new(decrypt(ciphertext, &self.passwords, line)?);
        self.conceal(&opened.text);
        self.memory().opened.insert(ciphertext.clone(), opened.clone());
        Ok(opened)
    }

    /// Has text that came out of a vault redacted wherever it is shown, and kept out of plain files.
    pub fn conceal(&self, text: &str) {
        if self.memory().revealed.insert(text.trim().to_owned()) {
            Secret::new(text.trim());
        }
    }

    /// Conceals the secrets in a variable of an encrypted file, and tells whether it has any.
    pub fn conceal_within(&self, name: &str, value: &Value) -> bool {
        let mut any = false;
        secrecy::judge(name, value, &mut |text, secret| {
            any |= secret;
            if secret {
                self.conceal(text);
            } else {
                self.memory().ordinary.insert(text.to_owned());
            }
        });
        any
    }

    /// Conceals what a template made from a secret, as with `b64encode`, unless it holds the secret as it
    /// is, or is only the ordinary part of a value that has both kinds.
    /// A map or a list is judged part by part, like a variable of an encrypted file.
    pub fn conceal_derived(&self, name: &str, value: &Value) {
        let mut conceal = |text: &str, is_secret: bool| {
            let is_ordinary = self.memory().ordinary.contains(text.trim());
            if is_secret && !is_ordinary && !self.gives_away(text) {
                self.conceal(text);
            }
        };
        match value {
            Value::String(text) => conceal(text, true),
            Value::Object(_) | Value::Array(_) => secrecy::judge(name, value, &mut conceal),
            _ => {}
        }
    }

    /// Whether the text has, as a word of its own, something that came out of a vault.
    pub fn gives_away(&self, text: &str) -> bool {
        const SHORTEST: usize = 4;
        self.memory().revealed.iter().filter(|secret| secret.len() >= SHORTEST).any(|secret| {
            text.match_indices(secret.as_str()).any(|(at, _)| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + secret.len()..].starts_with(char::is_alphanumeric)
            })
        })
    }
}

struct Keys {
    cipher: DecryptingKey,
    mac: hmac::Key,
    counter: [u8; BLOCK],
}

impl Keys {
    fn derive(password: &Secret, salt: &[u8]) -> Option<Self> {
        let mut derived = [0; 80];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, password.expose().as_bytes(), &mut derived);
        Some(Self {
            cipher: DecryptingKey::ctr(UnboundCipherKey::new(&AES_256, &derived[..32]).ok()?).ok()?,
            mac: hmac::Key::new(hmac::HMAC_SHA256, &derived[32..64]),
            counter: derived[64..].try_into().ok()?,
        })
    }

    /// Counter mode is its own inverse.
    fn transform(&self, data: &mut [u8]) -> Option<()> {
        self.cipher.decrypt(data, DecryptionContext::Iv128(self.counter.into())).ok().map(|_| ())
    }
}

pub fn decrypt(ciphertext: &str, passwords: &[Secret], line: usize) -> Result<Opened, Fault> {
    let damaged = || {
        Fault::new(
            "vault-damaged",
            line,
            "this is not a whole Ansible Vault 1.1 or 1.2 text",
            "restore it, or encrypt the value again with ansible-vault",
        )
    };
    let (header, [salt, mac, mut data]) = envelope(ciphertext).ok_or_else(damaged)?;
    if passwords.is_empty() {
        return Err(Fault::new(
            "vault-password-needed",
            line,
            "this is encrypted with Ansible Vault, and no password was given",
            "pass --ask-vault-pass or --vault-password-file FILE",
        ));
    }
    let (password, keys) = passwords
        .iter()
        .filter_map(|password| Some((password, Keys::derive(password, &salt)?)))
        .find(|(_, keys)| hmac::verify(&keys.mac, &data, &mac).is_ok())
        .ok_or_else(|| {
            Fault::new(
                "vault-password-wrong",
                line,
                "no vault password that was given opens this",
                "check the password with ansible-vault; if it is right, the encrypted text was altered",
            )
        })?;
    keys.transform(&mut data).ok_or_else(damaged)?;
    let padding = data.last().copied().map(usize::from).filter(|n| (1..=BLOCK.min(data.len())).contains(n));
    data.truncate(data.len() - padding.ok_or_else(damaged)?);
    let text = String::from_utf8(data).map_err(|_| {
        Fault::new(
            "vault-damaged",
            line,
            "what is encrypted here is not UTF-8 text",
            "encrypt it again as UTF-8",
        )
    })?;
    Ok(Opened { text, header: header.to_owned(), password: password.clone() })
}

/// The header, then salt, MAC and ciphertext.
fn envelope(text: &str) -> Option<(&str, [Vec<u8>; 3])> {
    let (header, body) = text.trim_start().split_once(['\n', '\r'])?;
    let fields: Vec<&str> = header.strip_prefix(MAGIC)?.split(';').map(str::trim).collect();
    if !matches!(fields[..], ["1.1" | "1.2", "AES256", ..]) {
        return None;
    }
    let body = hex::decode(body.split_whitespace().collect::<String>()).ok()?;
    let parts = body.splitn(3, |byte| *byte == b'\n').map(hex::decode).collect::<Result<Vec<_>, _>>().ok()?;
    Some((header.trim_end(), parts.try_into().ok()?))
}

pub fn encrypt(header: &str, text: &str, password: &Secret) -> Option<String> {
    let mut salt = [0; 32];
    rand::fill(&mut salt).ok()?;
    let keys = Keys::derive(password, &salt)?;
    let padding = BLOCK - text.len() % BLOCK;
    let mut data = [text.as_bytes(), &vec![u8::try_from(padding).ok()?; padding]].concat();
    keys.transform(&mut data)?;
    let mac = hmac::sign(&keys.mac, &data);
    let body = hex::encode([&salt, mac.as_ref(), &data].map(hex::encode).join("\n"));
    let mut sealed = format!("{header}\n");
    for line in body.as_bytes().chunks(LINE_WIDTH) {
        sealed.push_str(str::from_utf8(line).ok()?);
        sealed.push('\n');
    }
    Some(sealed)
}
