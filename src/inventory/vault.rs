//! Ansible Vault 1.1 and 1.2.

use std::num::NonZeroU32;

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use aws_lc_rs::{hmac, pbkdf2, rand};

use super::fault::Fault;
use crate::secret::Secret;

const MAGIC: &str = "$ANSIBLE_VAULT;";
const HEADER: &str = "$ANSIBLE_VAULT;1.1;AES256";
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
        encrypt_with_header(&self.header, text, &self.password)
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

pub fn encrypt(text: &str, password: &Secret) -> Option<String> {
    encrypt_with_header(HEADER, text, password)
}

fn encrypt_with_header(header: &str, text: &str, password: &Secret) -> Option<String> {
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
