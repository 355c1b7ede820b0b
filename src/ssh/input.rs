//! What a script reads on its standard input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Error;
use crate::artifacts::{Piece, Stored};

const CHUNK: usize = 256 << 10;

/// Clones share the count of what has been sent.
#[derive(Clone, Default)]
pub struct Input {
    pieces: Arc<[Piece]>,
    /// How much of the start the host has already.
    skipped: u64,
    sent: Arc<AtomicU64>,
}

impl Input {
    pub fn new(pieces: Vec<Piece>) -> Self {
        Self { pieces: pieces.into(), skipped: 0, sent: Arc::default() }
    }

    /// What is left after the first `bytes`.
    pub fn after(&self, bytes: u64) -> Self {
        Self { pieces: self.pieces.clone(), skipped: bytes, sent: Arc::default() }
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum::<u64>() - self.skipped
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// A script may end without reading its input; its status tells what happened.
    pub(super) async fn send(&self, mut to: impl AsyncWrite + Unpin) -> Result<(), Error> {
        let mut write = async |bytes: &[u8]| {
            self.sent.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            to.write_all(bytes).await.is_ok()
        };
        self.sent.store(0, Ordering::Relaxed);
        let mut to_skip = self.skipped;
        for piece in self.pieces.iter() {
            let skip = to_skip.min(piece.size());
            to_skip -= skip;
            let stored = match piece {
                Piece::Bytes(bytes) if write(&bytes[skip as usize..]).await => continue,
                Piece::Bytes(_) => return Ok(()),
                Piece::Stored(whole) => {
                    Stored { offset: whole.offset + skip, size: whole.size - skip, ..whole.clone() }
                }
            };
            let unreadable = |error| Error::local(format!("{}: {error}", stored.path.display()));
            let file = stored.open().map_err(unreadable)?.into_inner();
            let (mut file, mut buffer) = (tokio::fs::File::from_std(file).take(stored.size), vec![0; CHUNK]);
            while let n @ 1.. = file.read(&mut buffer).await.map_err(unreadable)? {
                if !write(&buffer[..n]).await {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sending_can_begin_at_any_byte() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "__cdef__").unwrap();
        let stored = Stored { path: file.path().into(), offset: 2, size: 4, sha256: String::new() };
        let whole =
            Input::new(vec![Piece::Bytes("ab".into()), Piece::Stored(stored), Piece::Bytes("gh".into())]);
        for skipped in 0..=8 {
            let (rest, mut sent) = (whole.after(skipped), Vec::new());
            rest.send(&mut sent).await.unwrap();
            assert_eq!((&sent[..], rest.size()), (&b"abcdefgh"[skipped as usize..], 8 - skipped));
        }
    }
}
