//! `keelwright report`.

use std::path::Path;

use super::args::Cluster;
use super::drive::drive;
use super::progress::Style;
use super::{Exit, findings, open, out, output};
use crate::{ops, text};

const GZIP: [u8; 2] = [0x1f, 0x8b];

pub async fn run(cluster: &Cluster, path: &Path) -> Result<Exit, Exit> {
    let (workspace, options) =
        (open::workspace(&cluster.files, findings::complain)?, open::options(cluster)?);
    let mut file = output::beside(path, &GZIP, "an archive")?;
    let gathering = drive(&workspace, options, Style::Quiet, false, |session| async move {
        ops::report::report(&session).await
    });
    let archive = gathering.await?.ok_or(Exit::Interrupted)?;
    let written = archive.write(&mut file).and_then(|()| Ok(file.persist(path)?));
    written.map_err(|error| output::refuse(path, &error, Exit::Failed))?;
    out::print(&format!(
        "wrote {} to {}\nPasswords, tokens and keys are removed. Host names and addresses are not: read it before you publish it.\n",
        text::count(archive.file_count(), "file"),
        text::inert(&path.display().to_string()),
    ));
    Ok(Exit::Fine)
}
