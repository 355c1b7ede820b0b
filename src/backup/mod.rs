//! The backup file: a tar archive in the `age` format. `docs/backup.md` describes it.

mod encryption;
mod index;
mod secrets;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub use encryption::{Encryption, Key, Protection, SIGNATURE, protection};
pub use index::{Index, key};
pub use secrets::{Opened, open_secret};
pub use snapshot::{Contents, Digest, examine};

use crate::finding::Finding;
use crate::text;

const INDEX: &str = "index.json";
const SNAPSHOT: &str = "etcd.db";
/// The directories of the archive. Below the first two, each file has the path that it had on its host.
pub const CONTROL_PLANE: &str = "control-plane";
pub const ETCD_HOST: &str = "etcd-host";
pub const INVENTORY: &str = "inventory";
/// All but the snapshot is held in memory.
const MOST_FILE_BYTES: u64 = 80 << 20;

/// By their names in the archive.
pub type Files = BTreeMap<String, File>;

#[derive(Clone, PartialEq)]
pub struct File {
    pub mode: u32,
    pub bytes: Vec<u8>,
}

/// One that has been read to its end, and found whole.
pub struct Backup {
    pub path: PathBuf,
    pub index: Index,
    pub files: Files,
    pub snapshot: Digest,
    key: Key,
}

/// Blocks. Fails unless `snapshot` gives `size` bytes that end with their own checksum.
pub fn write(
    into: impl Write,
    encryption: &Encryption,
    index: &Index,
    files: &Files,
    (snapshot, size): (impl Read, u64),
) -> io::Result<()> {
    let mut archive = tar::Builder::new(encryption.encryptor()?.wrap_output(into)?);
    let mut add = |name: &str, mode: u32, size: u64, bytes: &mut dyn Read| {
        let mut header = header(mode, size);
        header.set_mtime(index.taken.as_second().unsigned_abs());
        archive.append_data(&mut header, name, bytes)
    };
    let json = serde_json::to_vec_pretty(index)?;
    add(INDEX, 0o600, json.len() as u64, &mut json.as_slice())?;
    for (name, file) in files {
        add(name, file.mode, file.bytes.len() as u64, &mut file.bytes.as_slice())?;
    }
    let mut snapshot = snapshot::Checked::new(snapshot);
    add(SNAPSHOT, 0o600, size, &mut snapshot)?;
    if snapshot.finish()?.size != size {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the snapshot has changed its size"));
    }
    archive.into_inner()?.finish()?.flush()
}

fn header(mode: u32, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// The regular files of a gzipped tar archive, with `directory` before their names.
pub fn unpack(archive: &[u8], directory: &str) -> io::Result<Files> {
    let mut files = Files::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            files.insert(format!("{directory}/{}", entry.path()?.display()), File::read(&mut entry)?);
        }
    }
    Ok(files)
}

impl File {
    fn read(entry: &mut tar::Entry<impl Read>) -> io::Result<Self> {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes)?;
        Ok(Self { mode: entry.header().mode()? & 0o777, bytes })
    }
}

impl Backup {
    /// Blocks, as it decrypts the whole file.
    pub fn open(path: &Path, key: &Key) -> Result<Self, Finding> {
        let damaged = |error: io::Error| damaged(path, &error.to_string());
        let mut archive = tar::Archive::new(key.decrypt(path)?);
        let mut entries = archive.entries().map_err(damaged)?;
        // Whatever was encrypted with `age` and is no archive fails here, and a damaged first block too.
        let mut first = entries.next().transpose().map_err(damaged)?.ok_or_else(|| is_no_backup(path))?;
        if *first.path_bytes() != *INDEX.as_bytes() || first.size() > MOST_FILE_BYTES {
            return Err(is_no_backup(path));
        }
        let index = Index::parse(&File::read(&mut first).map_err(damaged)?.bytes, path)?;

        let (mut files, mut snapshot, mut held) = (Files::new(), None, 0);
        for entry in entries {
            let mut entry = entry.map_err(damaged)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if name == SNAPSHOT {
                snapshot = Some(snapshot::Checked::new(entry).finish().map_err(damaged)?);
                continue;
            }
            held += entry.size();
            if held > MOST_FILE_BYTES {
                return Err(is_no_backup(path));
            }
            files.insert(name, File::read(&mut entry).map_err(damaged)?);
        }
        // Only its last block shows that the file was not cut short.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
        let snapshot = snapshot.ok_or_else(|| self::damaged(path, "it holds no snapshot"))?;
        Ok(Self { path: path.to_owned(), index, files, snapshot, key: key.clone() })
    }

    /// Blocks.
    pub fn copy_snapshot(&self, mut into: impl Write) -> Result<(), Finding> {
        let damaged = |error: io::Error| damaged(&self.path, &error.to_string());
        let mut archive = tar::Archive::new(self.key.decrypt(&self.path)?);
        for entry in archive.entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            if *entry.path_bytes() == *SNAPSHOT.as_bytes() {
                io::copy(&mut io::BufReader::with_capacity(256 << 10, entry), &mut into).map_err(damaged)?;
            }
        }
        Ok(())
    }

    /// The text of one of the files that [`key`] names.
    pub fn key(&self, name: &str) -> Option<&str> {
        str::from_utf8(&self.files.get(self.index.keys.get(name)?)?.bytes).ok()
    }

    /// The files that the control plane's pods mount, as a gzipped tar archive.
    pub fn mounted(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for (name, file) in &self.files {
            let Some(path) = name.strip_prefix(CONTROL_PLANE).map(Path::new) else { continue };
            if self.index.mounted.iter().any(|mounted| path.starts_with(mounted)) {
                let relative = path.strip_prefix("/").unwrap_or(path);
                archive.append_data(
                    &mut header(file.mode, file.bytes.len() as u64),
                    relative,
                    &*file.bytes,
                )?;
            }
        }
        archive.into_inner()?.finish()
    }
}

pub fn damaged(path: &Path, why: &str) -> Finding {
    let message = format!("{} is damaged or cut short: {}", path.display(), text::safe(why));
    Finding::error("backup-damaged", message)
        .fix("copy it again from where it was kept, or use an earlier one")
}

fn is_no_backup(path: &Path) -> Finding {
    Finding::error(
        "backup-unreadable",
        format!("{} is neither a backup nor a whole etcd snapshot", path.display()),
    )
    .fix("name a file that `keelwright backup` or `etcdctl snapshot save` wrote")
}
