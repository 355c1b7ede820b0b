//! Checked bytes on the jump host's disk, and uploads made of them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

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

/// Part of what is sent to a host. Large parts stay on disk until they are sent.
#[derive(Clone, Debug)]
pub enum Piece {
    Bytes(Vec<u8>),
    Stored(Stored),
}

impl Piece {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stored(stored) => stored.size,
        }
    }
}

/// The SHA-256 of them all in a row.
pub async fn digest_of(pieces: Vec<Piece>) -> io::Result<String> {
    let hash = move || {
        let mut all: Box<dyn Read> = Box::new(io::empty());
        for piece in pieces.into_iter().rev() {
            all = match piece {
                Piece::Bytes(bytes) => Box::new(io::Cursor::new(bytes).chain(all)),
                Piece::Stored(stored) => Box::new(stored.open()?.chain(all)),
            };
        }
        Ok(sums::of_reader(all)?.0)
    };
    tokio::task::spawn_blocking(hash).await?
}
