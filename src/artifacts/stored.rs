//! Checked bytes on the jump host's disk, and uploads made of them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::io::DuplexStream;

use super::sums;

/// A file of the cache, or a stretch of a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub path: PathBuf,
    pub offset: u64,
    pub size: u64,
    pub sha256: String,
}

impl Stored {
    pub fn open(&self) -> io::Result<io::Take<File>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file.take(self.size))
    }

    pub fn text(&self) -> io::Result<String> {
        io::read_to_string(self.open()?)
    }

    /// Reads it all again. This blocks.
    pub(super) fn is_intact(&self) -> io::Result<bool> {
        Ok(sums::of_reader(self.open()?)? == (self.sha256.clone(), self.size))
    }
}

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

impl std::fmt::Debug for Streamed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} streamed bytes", self.size)
    }
}

/// Part of what is sent to a host. Large parts stay on disk until they are sent.
#[derive(Clone, Debug)]
pub enum Piece {
    Bytes(Vec<u8>),
    Stored(Stored),
    Streamed(Streamed),
}

impl Piece {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stored(stored) => stored.size,
            Self::Streamed(streamed) => streamed.size,
        }
    }
}
