//! What a script reads on its standard input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Error;
use crate::artifacts::{Piece, Stored, Streamed};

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
        self.sent.store(0, Ordering::Relaxed);
        let mut to_skip = self.skipped;
        for piece in self.pieces.iter() {
            let skip = to_skip.min(piece.size());
            to_skip -= skip;
            let is_taken = match piece {
                Piece::Bytes(bytes) => self.write(&bytes[skip as usize..], &mut to).await,
                Piece::Stored(whole) => {
                    let stored =
                        Stored { offset: whole.offset + skip, size: whole.size - skip, ..whole.clone() };
                    let unreadable = |error| Error::local(format!("{}: {error}", stored.path.display()));
                    let file = tokio::fs::File::from_std(stored.open().map_err(unreadable)?.into_inner());
                    self.copy(file.take(stored.size), &mut to).await.map_err(unreadable)?
                }
                Piece::Streamed(streamed) => {
                    let (writer, mut reader) = Streamed::pipe();
                    let to = &mut to;
                    let copying = async move {
                        tokio::io::copy(&mut (&mut reader).take(skip), &mut tokio::io::sink()).await?;
                        self.copy(reader, to).await
                    };
                    match tokio::join!((streamed.fill)(writer), copying) {
                        (Err(why), Ok(true)) => return Err(Error::local(why)),
                        (_, is_taken) => is_taken.unwrap_or(false),
                    }
                }
            };
            if !is_taken {
                break;
            }
        }
        Ok(())
    }

    /// False if the script has stopped reading.
    async fn write(&self, bytes: &[u8], to: &mut (impl AsyncWrite + Unpin)) -> bool {
        self.sent.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        to.write_all(bytes).await.is_ok()
    }

    async fn copy(
        &self,
        mut from: impl AsyncRead + Unpin,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> std::io::Result<bool> {
        let mut buffer = vec![0; CHUNK];
        while let n @ 1.. = from.read(&mut buffer).await? {
            if !self.write(&buffer[..n], to).await {
                return Ok(false);
            }
        }
        Ok(true)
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
        let streamed = Streamed {
            size: 2,
            digest: String::new(),
            fill: Arc::new(|mut pipe| Box::pin(async move { pipe.write_all(b"gh").await.or(Ok(())) })),
        };
        let whole =
            Input::new(vec![Piece::Bytes("ab".into()), Piece::Stored(stored), Piece::Streamed(streamed)]);
        for skipped in 0..=8 {
            let (rest, mut sent) = (whole.after(skipped), Vec::new());
            rest.send(&mut sent).await.unwrap();
            assert_eq!((&sent[..], rest.size()), (&b"abcdefgh"[skipped as usize..], 8 - skipped));
        }
    }
}
