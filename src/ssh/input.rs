//! What a script reads on its standard input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

use super::Error;
use crate::artifacts::{Piece, Stored, sha256_hex};

const CHUNK: usize = 256 << 10;

/// Bytes that are made afresh for each attempt to send them, as they must not touch this machine's disk.
#[derive(Clone)]
pub struct Streamed {
    pub size: u64,
    /// The same for the same bytes.
    pub digest: String,
    /// Writes them all, or says why not.
    pub fill: Arc<dyn Fn(DuplexStream) -> BoxFuture<'static, Result<(), String>> + Send + Sync>,
}

impl Streamed {
    /// The end to write to, and the end to read from.
    pub fn pipe() -> (DuplexStream, DuplexStream) {
        tokio::io::duplex(1 << 20)
    }
}

#[derive(Clone)]
enum Content {
    Pieces(Arc<[Piece]>),
    Streamed(Streamed),
}

/// Clones share the count of what has been sent.
#[derive(Clone)]
pub struct Input {
    content: Content,
    /// How much of the start the host has already.
    skipped: u64,
    sent: Arc<AtomicU64>,
}

impl Default for Input {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Input {
    pub fn new(pieces: Vec<Piece>) -> Self {
        Self { content: Content::Pieces(pieces.into()), skipped: 0, sent: Arc::default() }
    }

    pub fn streamed(streamed: Streamed) -> Self {
        Self { content: Content::Streamed(streamed), ..Self::default() }
    }

    /// What is left after the first `bytes`.
    pub fn after(&self, bytes: u64) -> Self {
        Self { content: self.content.clone(), skipped: bytes, sent: Arc::default() }
    }

    pub fn size(&self) -> u64 {
        let whole = match &self.content {
            Content::Pieces(pieces) => pieces.iter().map(Piece::size).sum(),
            Content::Streamed(streamed) => streamed.size,
        };
        whole - self.skipped
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// The same for the same bytes, and cheap, as large pieces know their digest.
    pub fn key(&self) -> String {
        let digest_of = |piece: &Piece| match piece {
            Piece::Bytes(bytes) => sha256_hex(bytes),
            Piece::Stored(stored) => stored.sha256.clone(),
        };
        let digests: String = match &self.content {
            Content::Pieces(pieces) => pieces.iter().map(digest_of).collect(),
            Content::Streamed(streamed) => streamed.digest.clone(),
        };
        sha256_hex(digests.as_bytes())
    }

    /// A script may end without reading its input; its status tells what happened.
    pub(super) async fn send(&self, mut to: impl AsyncWrite + Unpin) -> Result<(), Error> {
        self.sent.store(0, Ordering::Relaxed);
        match &self.content {
            Content::Pieces(pieces) => self.send_pieces(pieces, &mut to).await,
            Content::Streamed(streamed) => self.send_stream(streamed, &mut to).await,
        }
    }

    async fn send_pieces(&self, pieces: &[Piece], to: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        let mut to_skip = self.skipped;
        for piece in pieces {
            let skip = to_skip.min(piece.size());
            to_skip -= skip;
            let is_taken = match piece {
                Piece::Bytes(bytes) => self.write(&bytes[skip as usize..], to).await,
                Piece::Stored(whole) => {
                    let stored =
                        Stored { offset: whole.offset + skip, size: whole.size - skip, ..whole.clone() };
                    let unreadable = |error| Error::local(format!("{}: {error}", stored.path.display()));
                    let file = tokio::fs::File::from_std(stored.open().map_err(unreadable)?.into_inner());
                    self.copy(file.take(stored.size), to).await.map_err(unreadable)?
                }
            };
            if !is_taken {
                break;
            }
        }
        Ok(())
    }

    async fn send_stream(
        &self,
        streamed: &Streamed,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let (writer, mut reader) = Streamed::pipe();
        let copying = async move {
            tokio::io::copy(&mut (&mut reader).take(self.skipped), &mut tokio::io::sink()).await?;
            self.copy(reader, to).await
        };
        match tokio::join!((streamed.fill)(writer), copying) {
            (Err(why), Ok(true)) => Err(Error::local(why)),
            _ => Ok(()),
        }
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
            size: 6,
            digest: String::new(),
            fill: Arc::new(|mut pipe| Box::pin(async move { pipe.write_all(b"abcdef").await.or(Ok(())) })),
        };
        let pieces = vec![Piece::Bytes("ab".into()), Piece::Stored(stored)];
        for whole in [Input::new(pieces), Input::streamed(streamed)] {
            for skipped in 0..=6 {
                let (rest, mut sent) = (whole.after(skipped), Vec::new());
                rest.send(&mut sent).await.unwrap();
                assert_eq!((&sent[..], rest.size()), (&b"abcdef"[skipped as usize..], 6 - skipped));
            }
        }
    }
}
