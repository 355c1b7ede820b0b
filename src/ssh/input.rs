//! What a script reads on its standard input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Error;
use crate::artifacts::Piece;

const CHUNK: usize = 256 << 10;

/// Clones share the count of what has been sent.
#[derive(Clone, Default)]
pub struct Input {
    pieces: Arc<[Piece]>,
    sent: Arc<AtomicU64>,
}

impl Input {
    pub fn new(pieces: Vec<Piece>) -> Self {
        Self { pieces: pieces.into(), sent: Arc::default() }
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum()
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
        for piece in self.pieces.iter() {
            let stored = match piece {
                Piece::Bytes(bytes) if write(bytes).await => continue,
                Piece::Bytes(_) => return Ok(()),
                Piece::Stored(stored) => stored,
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
