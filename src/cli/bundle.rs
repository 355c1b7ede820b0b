//! `keelwright bundle`.

use std::path::PathBuf;

use super::args::Files;
use super::drive::drive;
use super::progress::Style;
use super::{Exit, findings, open, output};
use crate::ops::{self, Options, Order};

/// How a bundle's first tar header begins.
const SIGNATURE: &[u8] = b"keelwright-bundle.json\0";

pub async fn run(files: &Files, waive: Vec<String>, order: Order, path: PathBuf) -> Result<Exit, Exit> {
    let workspace = open::workspace(files, findings::complain)?;
    let file = output::beside(&path, SIGNATURE, "a bundle")?;
    let options = Options { waive, ..Options::default() };
    let making = |session| async move { ops::bundle(&session, order, file, path).await };
    drive(&workspace, options, Style::Steps, false, making).await.map(Into::into)
}
