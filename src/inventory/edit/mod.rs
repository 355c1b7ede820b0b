//! Edits that change only the bytes that they must.

use super::workspace::Workspace;
use crate::edit::Edit;
use crate::finding::Finding;

pub fn apply(_workspace: &Workspace, _edits: &[Edit]) -> Result<Workspace, Finding> {
    Err(Finding::error("edit-refused", "editing is not available yet"))
}
