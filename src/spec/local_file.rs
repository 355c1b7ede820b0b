//! Files on this machine that settings name.

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use x509_parser::pem::Pem;

/// Several times a system's whole trust store.
const LARGEST_CA_FILE: u64 = 1 << 20;

/// `~/` is the home directory, and any other relative path begins at `base`.
pub fn locate(path: &str, base: &Path) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

/// The certificates of a PEM or DER file, as PEM. Nothing else is kept, so a key beside them reaches no host.
pub fn certificates(path: &Path) -> Result<String, String> {
    if !path.is_file() {
        return Err("is not a file".to_owned());
    }
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(LARGEST_CA_FILE + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => return Err(format!("cannot be read: {}", error.kind())),
        Ok(size) if size as u64 > LARGEST_CA_FILE => return Err("is larger than 1 MB".to_owned()),
        Ok(_) => {}
    }
    certificates_in(bytes)
}

pub fn certificates_in(bytes: Vec<u8>) -> Result<String, String> {
    let text = crate::inventory::decode(bytes.clone()).map(|(text, _)| text).unwrap_or_default();
    let blocks: Result<Vec<Pem>, _> = Pem::iter_from_buffer(text.as_bytes()).collect();
    let blocks = blocks.map_err(|_| "has a damaged PEM block")?;
    let mut pem = String::new();
    for der in blocks.iter().map(|block| &block.contents).chain([&bytes]) {
        let Ok((rest, _)) = x509_parser::parse_x509_certificate(der) else { continue };
        let encoded = base64::engine::general_purpose::STANDARD.encode(&der[..der.len() - rest.len()]);
        let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        pem += &format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
    }
    if pem.is_empty() { Err("holds no certificate".to_owned()) } else { Ok(pem) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        certificates(file.path())
    }

    #[test]
    fn a_certificate_reads_the_same_however_it_was_saved_and_its_key_is_left_behind() {
        let made = rcgen::generate_simple_self_signed(["ca.example".to_owned()]).unwrap();
        let (pem, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let utf16: Vec<u8> = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
        let with_key = format!("subject=CN=ca\n{key}{}", pem.trim_end());
        for saved in [pem.as_bytes(), made.cert.der(), &utf16, windows.as_bytes(), with_key.as_bytes()] {
            assert_eq!(read(saved), Ok(pem.clone()));
        }
        assert_eq!(read(&key), Err("holds no certificate".to_owned()));
        assert_eq!(read(&pem[..200]), Err("has a damaged PEM block".to_owned()));
        assert_eq!(certificates(Path::new("/dev/zero")), Err("is not a file".to_owned()));
    }
}
