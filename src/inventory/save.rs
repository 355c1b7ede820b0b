//! What differs from the disk, and writing it there.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::document::File;
use super::masking::secret_start;
use super::sources::{self, Files};
use super::workspace::Workspace;
use crate::finding::{Finding, Place};

struct Change<'a> {
    path: &'a Arc<Path>,
    old: Option<&'a File>,
    new: Option<&'a File>,
}

fn text(file: Option<&File>) -> &str {
    file.and_then(|file| file.text.as_deref().ok()).unwrap_or_default()
}

/// Files to write, then files to delete.
fn changes<'a>(old: &'a Files, new: &'a Files) -> impl Iterator<Item = Change<'a>> {
    let written = new
        .iter()
        .filter(|(path, file)| {
            old.get(*path).is_none_or(|old| !Arc::ptr_eq(old, file) && old.text != file.text)
        })
        .map(|(path, file)| Change { path, old: old.get(path).map(|old| &**old), new: Some(file) });
    let deleted = old.iter().filter(|(path, _)| !new.contains_key(*path));
    written.chain(deleted.map(|(path, file)| Change { path, old: Some(file), new: None }))
}

impl Workspace {
    fn on_disk(&self) -> MutexGuard<'_, Files> {
        self.on_disk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_dirty(&self) -> bool {
        changes(&self.on_disk(), &self.files).next().is_some()
    }

    /// The files that `save` would write or delete.
    pub fn dirty_files(&self) -> Vec<Arc<Path>> {
        changes(&self.on_disk(), &self.files).map(|change| change.path.clone()).collect()
    }

    /// What `save` would do, as a unified diff for people to read: secrets are masked.
    pub fn diff(&self) -> String {
        let diff: String = changes(&self.on_disk(), &self.files).map(|change| change.diff()).collect();
        let masked = |line: &str| match secret_start(line) {
            Some(start) => format!("{}[redacted]\n", &line[..start]),
            None => line.to_owned(),
        };
        crate::text::safe(&diff).split_inclusive('\n').map(masked).collect()
    }

    /// Writes every changed file beside its target before it replaces any, so a full disk loses nothing.
    pub fn save(&self) -> Result<(), Finding> {
        let mut on_disk = self.on_disk();
        let before = on_disk.clone();
        let changes: Vec<Change> = changes(&before, &self.files).collect();
        let staged = changes.iter().map(Change::stage).collect::<Result<Vec<_>, _>>()?;
        changes.iter().try_for_each(Change::check_undisturbed)?;
        for (change, staged) in changes.iter().zip(staged) {
            match staged {
                Some((temporary, target)) => replace(temporary, &target),
                None => remove(change.path),
            }
            .map_err(|error| change.failed(&error))?;
            match self.files.get(change.path) {
                Some(file) => on_disk.insert(change.path.clone(), file.clone()),
                None => on_disk.remove(change.path),
            };
        }
        Ok(())
    }
}

impl Change<'_> {
    fn diff(&self) -> String {
        let name = |file: Option<&File>| file.map_or("/dev/null".into(), |_| self.path.display().to_string());
        let (old, new) = (name(self.old), name(self.new));
        if self.old.is_some_and(File::is_encrypted) && self.new.is_some_and(File::is_encrypted) {
            return format!("--- {old}\n+++ {new}\nThe encrypted text differs.\n");
        }
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(text(self.old), text(self.new));
        diff.unified_diff().header(&old, &new).to_string()
    }

    fn failed(&self, why: &dyn std::fmt::Display) -> Finding {
        Finding::error("save-failed", format!("{} cannot be saved: {why}", self.path.display()))
            .fix("fix that and save again; the changes are still held")
    }

    fn check_undisturbed(&self) -> Result<(), Finding> {
        let undisturbed = match self.old {
            None => fs::symlink_metadata(self.path).is_err(),
            Some(old) => sources::read_text(self.path)
                .is_ok_and(|(text, encoding)| old.text.as_deref() == Ok(&text) && encoding == old.encoding),
        };
        if undisturbed {
            return Ok(());
        }
        Err(Finding::error(
            "save-conflict",
            format!("{} changed on disk since it was read", self.path.display()),
        )
        .fix("nothing was saved; open the inventory again and repeat the changes")
        .at(Place { file: self.path.clone(), line: 1 }))
    }

    /// The new content in a temporary file, and the file that it is to replace.
    fn stage(&self) -> Result<Option<(NamedTempFile, PathBuf)>, Finding> {
        self.check_undisturbed()?;
        let Some(new) = self.new else { return Ok(None) };
        if self.old.is_some_and(File::is_encrypted) && !new.is_encrypted() {
            return Err(self.failed(&"it is a vault, and the new text is not encrypted"));
        }
        let bytes = new.encoding.encode(text(self.new));
        let bytes =
            bytes.ok_or_else(|| self.failed(&"it is not UTF-8, and its encoding lacks a new character"))?;
        write_beside(self.path, &bytes).map(Some).map_err(|error| self.failed(&error))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn write_beside(path: &Path, bytes: &[u8]) -> io::Result<(NamedTempFile, PathBuf)> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file() || existing.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    // Following links first replaces the file that a link points at, and not the link.
    let target = if existing.is_some() { path.canonicalize()? } else { path.to_owned() };
    fs::create_dir_all(folder_of(&target))?;
    // A new file is private, because it may hold what a private file held before a host was renamed.
    let mut temporary = tempfile::Builder::new().prefix(".keelwright-").tempfile_in(folder_of(&target))?;
    temporary.write_all(bytes)?;
    if let Some(existing) = existing {
        // Only root may give a file away; anyone else keeps its group, where they belong to it.
        let _ = std::os::unix::fs::fchown(temporary.as_file(), None, Some(existing.gid()));
        let _ = std::os::unix::fs::fchown(temporary.as_file(), Some(existing.uid()), None);
        temporary.as_file().set_permissions(Permissions::from_mode(existing.mode()))?;
    }
    temporary.as_file().sync_all()?;
    Ok((temporary, target))
}

fn replace(temporary: NamedTempFile, target: &Path) -> io::Result<()> {
    temporary.persist(target)?;
    fs::File::open(folder_of(target))?.sync_all()
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    // A host's emptied folder would hide a later `host_vars/NAME.yml`. One that is not empty stays.
    let is_own = |folder: &&Path| folder.ancestors().skip(1).any(|above| above.ends_with(sources::HOST_VARS));
    for folder in path.ancestors().skip(1).take_while(is_own) {
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}
