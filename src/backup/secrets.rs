//! Decrypts a Secret as the API server stored it, to show that a backup's keys fit its data.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::cipher::{self, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey};
use base64::Engine;
use crypto_secretbox::aead::Aead;
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};
use serde_json::Value;

use crate::text;

/// How the API server's encoding of an object begins.
const PROTOBUF: &[u8] = b"k8s\0";

#[derive(Clone, Debug, PartialEq)]
pub enum Opened {
    /// It is not encrypted at rest.
    Plain,
    /// With this provider.
    Decrypted(String),
    /// Only the key management service can.
    NeedsKms,
}

/// `path` is its key in etcd, and `configuration` the API server's `EncryptionConfiguration`. The error follows its name.
pub fn open_secret(path: &str, stored: &[u8], configuration: Option<&str>) -> Result<Opened, String> {
    let Some(sealed) = stored.strip_prefix(b"k8s:enc:") else {
        return if stored.starts_with(PROTOBUF) { Ok(Opened::Plain) } else { Err("is no Secret".to_owned()) };
    };
    let [provider, _, key_name, data] = sealed.splitn(4, |byte| *byte == b':').collect::<Vec<_>>()[..] else {
        return Err("is no Secret".to_owned());
    };
    let [provider, key_name] = [provider, key_name].map(|word| text::inert(&String::from_utf8_lossy(word)));
    if provider == "kms" {
        return Ok(Opened::NeedsKms);
    }
    let configuration: Value = serde_yaml::from_str(configuration.unwrap_or_default()).unwrap_or_default();
    let mut keys = list(&configuration["resources"])
        .flat_map(|resources| list(&resources["providers"]))
        .flat_map(|each| list(&each[&provider]["keys"]))
        .filter(|key| key["name"] == *key_name)
        .filter_map(|key| base64::engine::general_purpose::STANDARD.decode(key["secret"].as_str()?).ok());
    match keys
        .any(|key| decrypt(&provider, &key, path, data).is_some_and(|plain| plain.starts_with(PROTOBUF)))
    {
        true => Ok(Opened::Decrypted(provider)),
        false => {
            Err(format!("is encrypted with the {provider} key {key_name}, which none of the keys at hand is"))
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Each provider puts its nonce first.
fn decrypt(provider: &str, key: &[u8], path: &str, data: &[u8]) -> Option<Vec<u8>> {
    let (block_cipher, sealer) = match key.len() {
        16 => (&cipher::AES_128, &aead::AES_128_GCM),
        24 => (&cipher::AES_192, &aead::AES_192_GCM),
        _ => (&cipher::AES_256, &aead::AES_256_GCM),
    };
    match provider {
        "secretbox" => {
            let (nonce, sealed) = data.split_first_chunk::<24>()?;
            XSalsa20Poly1305::new_from_slice(key).ok()?.decrypt(nonce.into(), sealed).ok()
        }
        "aescbc" => {
            let (start, sealed) = data.split_first_chunk::<16>()?;
            let key =
                PaddedBlockDecryptingKey::cbc_pkcs7(UnboundCipherKey::new(block_cipher, key).ok()?).ok()?;
            Some(key.decrypt(&mut sealed.to_vec(), DecryptionContext::Iv128(start.into())).ok()?.to_vec())
        }
        "aesgcm" => {
            let (nonce, sealed) = data.split_first_chunk::<12>()?;
            let (key, nonce) = (LessSafeKey::new(UnboundKey::new(sealer, key).ok()?), Nonce::from(nonce));
            Some(key.open_in_place(nonce, Aad::from(path), &mut sealed.to_vec()).ok()?.to_vec())
        }
        _ => None,
    }
}
