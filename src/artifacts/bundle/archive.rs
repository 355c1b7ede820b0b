//! The two tar archives that we write: a bundle, and the images for one host.

use std::io::{self, Read, Write};

use aws_lc_rs::digest::{Context, SHA256};
use indexmap::IndexSet;
use serde_json::json;

use super::{BLOBS, INDEX, INDEX_DIGEST, ImageEntry, Index};
use crate::artifacts::{Piece, Stored, sums};

const BLOCK: u64 = 512;

/// A tar archive whose large members are still on disk. It has no times or owners, so the same
/// contents give the same bytes.
#[derive(Default)]
struct Tar(Vec<Piece>);

impl Tar {
    fn add(&mut self, name: &str, content: Piece) -> io::Result<()> {
        let size = content.size();
        let mut header = tar::Header::new_ustar();
        header.set_path(name)?;
        header.set_size(size);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_cksum();
        let padding = vec![0; (size.next_multiple_of(BLOCK) - size) as usize];
        self.0.extend([Piece::Bytes(header.as_bytes().to_vec()), content, Piece::Bytes(padding)]);
        Ok(())
    }

    fn add_blobs<'a>(
        &mut self,
        digests: impl Iterator<Item = &'a String>,
        find: impl Fn(&str) -> Option<&'a Stored>,
    ) -> io::Result<()> {
        for sha256 in digests.collect::<IndexSet<_>>() {
            let blob = find(sha256).ok_or_else(|| io::Error::other(format!("{sha256} is missing")))?;
            self.add(&format!("{BLOBS}{sha256}"), Piece::Stored(blob.clone()))?;
        }
        Ok(())
    }

    fn finish(mut self) -> Vec<Piece> {
        self.0.push(Piece::Bytes(vec![0; 2 * BLOCK as usize]));
        self.0
    }
}

/// Returns the SHA-256 of what was written. This blocks; `progress` gets the bytes so far and the
/// total, and ends the work by returning false.
pub fn write(
    index: &Index,
    blobs: &[Stored],
    mut to: impl Write,
    progress: impl Fn(u64, u64) -> bool,
) -> io::Result<String> {
    let text = serde_json::to_vec_pretty(index)?;
    let digest = format!("{}  {INDEX}\n", sums::sha256_hex(&text));
    let mut tar = Tar::default();
    tar.add(INDEX, Piece::Bytes(text))?;
    tar.add(INDEX_DIGEST, Piece::Bytes(digest.into_bytes()))?;
    tar.add_blobs(index.blobs(), |sha256| blobs.iter().find(|blob| blob.sha256 == sha256))?;
    let pieces = tar.finish();

    let total = pieces.iter().map(Piece::size).sum();
    let (mut hash, mut done, mut buffer) = (Context::new(&SHA256), 0, vec![0; 256 << 10]);
    for piece in &pieces {
        let mut source: Box<dyn Read> = match piece {
            Piece::Bytes(bytes) => Box::new(&bytes[..]),
            Piece::Stored(stored) => Box::new(stored.open()?),
        };
        while let n @ 1.. = source.read(&mut buffer)? {
            to.write_all(&buffer[..n])?;
            hash.update(&buffer[..n]);
            done += n as u64;
            if !progress(done, total) {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
    }
    if done != total {
        return Err(io::Error::other("a file of the cache changed while it was being copied"));
    }
    Ok(hex::encode(hash.finish()))
}

/// An OCI image layout. Its index comes last, so containerd makes no image of an upload that was cut short.
pub(super) fn of_images<'a>(
    images: &'a [ImageEntry],
    find: impl Fn(&str) -> Option<&'a Stored>,
) -> io::Result<Vec<Piece>> {
    let named = |image: &ImageEntry| {
        let mut entry = json!(image.top);
        entry["annotations"] = json!({ "io.containerd.image.name": image.name });
        entry
    };
    let index = json!({ "schemaVersion": 2, "manifests": images.iter().map(named).collect::<Vec<_>>() });
    let mut tar = Tar::default();
    tar.add("oci-layout", Piece::Bytes(json!({ "imageLayoutVersion": "1.0.0" }).to_string().into()))?;
    tar.add_blobs(images.iter().flat_map(|image| &image.blobs), find)?;
    tar.add("index.json", Piece::Bytes(index.to_string().into()))?;
    Ok(tar.finish())
}
