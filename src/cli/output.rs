//! Complaints about the file that `-o` names.

use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Exit, out};

pub fn beside(output: &Path, signature: &[u8], kind: &str) -> Result<NamedTempFile, Exit> {
    crate::output::beside(output, signature, kind).map_err(|error| refuse(output, &error, Exit::Usage))
}

pub fn refuse(output: &Path, error: &io::Error, exit: Exit) -> Exit {
    out::complain(&format!("cannot write {}: {error}", output.display()));
    exit
}
