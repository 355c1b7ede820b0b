//! The file that `-o` names.

use std::io::{self, Read};
use std::path::Path;

use tempfile::NamedTempFile;

/// A private file that can take the place of `output`, which may only ever be an earlier file of its
/// `kind`: one that begins with `signature`.
pub fn beside(output: &Path, signature: &[u8], kind: &str) -> io::Result<NamedTempFile> {
    if let Ok(existing) = output.metadata() {
        let mut start = Vec::new();
        if existing.is_file() {
            std::fs::File::open(output)?.take(signature.len() as u64).read_to_end(&mut start)?;
        }
        if !existing.is_file() || !signature.starts_with(&start) {
            return Err(io::Error::other(format!("it exists, and is not {kind}")));
        }
    }
    NamedTempFile::new_in(std::path::absolute(output)?.parent().unwrap_or(Path::new("/")))
}
