//! `keelwright report`.

use std::io::{self, Read};
use std::path::Path;

use tempfile::NamedTempFile;

use super::args::Cluster;
use super::drive::drive;
use super::progress::Style;
use super::{Exit, findings, open, out};
use crate::{ops, text};

pub async fn run(cluster: &Cluster, output: &Path) -> Result<Exit, Exit> {
    let (workspace, options) =
        (open::workspace(&cluster.files, findings::complain)?, open::options(cluster)?);
    let refuse = |exit| {
        move |error: io::Error| {
            out::complain(&format!("cannot write {}: {error}", output.display()));
            exit
        }
    };
    let mut file = beside(output).map_err(refuse(Exit::Usage))?;
    let gathering =
        drive(&workspace, options, Style::Quiet, false, |job| async move { ops::report::report(&job).await });
    let dossier = gathering.await?.ok_or(Exit::Interrupted)?;
    dossier.write(&mut file).and_then(|()| Ok(file.persist(output)?)).map_err(refuse(Exit::Failed))?;
    out::print(&format!(
        "wrote {} to {}\nPasswords, tokens and keys are removed. Host names and addresses are not: read it before you publish it.\n",
        text::count(dossier.file_count(), "file"),
        text::inert(&output.display().to_string()),
    ));
    Ok(Exit::Fine)
}

/// A private file that can take the place of `output`, which may only ever be an earlier archive.
fn beside(output: &Path) -> io::Result<NamedTempFile> {
    const GZIP: [u8; 2] = [0x1f, 0x8b];
    if let Ok(existing) = output.metadata() {
        let mut start = Vec::new();
        if existing.is_file() {
            std::fs::File::open(output)?.take(2).read_to_end(&mut start)?;
        }
        if !existing.is_file() || !GZIP.starts_with(&start) {
            return Err(io::Error::other("it exists, and is not an archive"));
        }
    }
    NamedTempFile::new_in(std::path::absolute(output)?.parent().unwrap_or(Path::new("/")))
}
