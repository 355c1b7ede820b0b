//! Checks an etcd snapshot as it streams by. Its last 32 bytes are the SHA-256 of the rest.

use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use regex::bytes::Regex;
use semver::Version;

const BLOCK: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digest {
    pub size: u64,
    pub sha256: String,
}

/// What a bare snapshot shows without an etcd.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub digest: Digest,
    /// It has the CA that was asked about, as every namespace's ConfigMap `kube-root-ca.crt` does.
    pub has_ca: bool,
    /// The latest that kubeadm's configuration names there.
    pub kubernetes: Option<Version>,
}

/// etcd's own test: a database is made of whole sectors.
pub(super) fn has_checksum(size: u64) -> bool {
    size % 512 == SHA256_OUTPUT_LEN as u64
}

pub(super) struct Checked<R> {
    inner: R,
    hash: Context,
    /// The last bytes so far, which are not hashed yet.
    end: Vec<u8>,
    size: u64,
}

impl<R: Read> Checked<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, hash: Context::new(&SHA256), end: Vec::new(), size: 0 }
    }

    /// Reads what is left.
    pub fn finish(mut self) -> io::Result<Digest> {
        io::copy(&mut io::BufReader::with_capacity(BLOCK, &mut self), &mut io::sink())?;
        if !has_checksum(self.size) || self.hash.finish().as_ref() != self.end {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the snapshot does not match its checksum",
            ));
        }
        Ok(Digest { size: self.size, sha256: hex::encode(self.end) })
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.size += count as u64;
        self.end.extend_from_slice(&buffer[..count]);
        let before_end = self.end.len().saturating_sub(SHA256_OUTPUT_LEN);
        self.hash.update(&self.end[..before_end]);
        self.end.drain(..before_end);
        Ok(count)
    }
}

/// Blocks.
pub fn examine(snapshot: impl Read, ca_pem: &str) -> io::Result<Contents> {
    /// Longer than anything that is looked for.
    const OVERLAP: usize = 256;
    // The last whole line of a certificate is part of its signature.
    let own_line = ca_pem.lines().rfind(|line| line.len() == 64).unwrap_or("no certificate was given");
    let pattern = |text: &str| Regex::new(text).map_err(io::Error::other);
    let ca = pattern(&regex::escape(own_line))?;
    let version = pattern(r"kind: ClusterConfiguration\nkubernetesVersion: v([0-9]+\.[0-9]+\.[0-9]+)[^0-9]")?;

    let (mut snapshot, mut contents, mut window) = (Checked::new(snapshot), Contents::default(), Vec::new());
    while (&mut snapshot).take(BLOCK as u64).read_to_end(&mut window)? > 0 {
        contents.has_ca |= ca.is_match(&window);
        let named =
            version.captures_iter(&window).filter_map(|found| str::from_utf8(&found[1]).ok()?.parse().ok());
        contents.kubernetes = named.chain(contents.kubernetes).max();
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    Ok(Contents { digest: snapshot.finish()?, ..contents })
}
