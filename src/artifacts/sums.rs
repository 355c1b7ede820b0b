//! SHA-256 digests, and the files that publish them.

use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256, digest};

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// The digest and the size.
pub fn of_reader(mut file: impl Read) -> io::Result<(String, u64)> {
    let (mut hash, mut size) = (Context::new(&SHA256), 0);
    let mut buffer = vec![0; 256 * 1024];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok((hex::encode(hash.finish()), size)),
            n => {
                hash.update(&buffer[..n]);
                size += n as u64;
            }
        }
    }
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Reads a bare digest, or the line for `file` in `sha256sum`'s output, signed or not.
pub fn published(text: &str, file: &str) -> Option<String> {
    if is_sha256(text.trim()) {
        return Some(text.trim().to_ascii_lowercase());
    }
    text.lines().find_map(|line| {
        let (digest, name) = line.trim().split_once(char::is_whitespace)?;
        let name = name.trim_start().trim_start_matches('*').rsplit('/').next()?;
        (is_sha256(digest) && name == file).then(|| digest.to_ascii_lowercase())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_upstream_shape_of_checksum_file_is_read() {
        let (a, b) = ("a".repeat(64), "b".repeat(64));
        assert_eq!(published(&format!("{}\n", a.to_uppercase()), "kubeadm"), Some(a.clone()));
        let signed = format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n{a}  runc.amd64\n{b} *out/runc.arm64\n"
        );
        assert_eq!(published(&signed, "runc.arm64"), Some(b));
        assert_eq!(published(&signed, "runc.arm"), None);
        assert_eq!(published("<html>Sign in</html>", "kubeadm"), None);
    }
}
