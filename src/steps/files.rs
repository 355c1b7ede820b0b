//! Brings a host's files in line with the rendered ones.

use super::Target;
use crate::engine::{Change, Failure};
use crate::facts::HostFacts;
use crate::render::File;
use crate::ssh::{Script, script};

/// The difference between the files that a host has and those that it should have.
#[derive(Clone, Debug, Default)]
pub struct Delta {
    pub write: Vec<File>,
    pub remove: Vec<String>,
}

impl Delta {
    pub fn of(facts: &HostFacts, wanted: Vec<File>) -> Self {
        let write =
            wanted.into_iter().filter(|file| facts.digests.get(&file.path) != Some(&file.sha256())).collect();
        Self { write, remove: Vec::new() }
    }

    /// Also removes our files whose paths begin with `prefix` and that are no longer wanted.
    pub fn exactly(facts: &HostFacts, wanted: Vec<File>, prefix: &str) -> Self {
        let unwanted =
            |path: &&String| path.starts_with(prefix) && !wanted.iter().any(|file| file.path == **path);
        let remove = facts.digests.keys().filter(unwanted).cloned().collect();
        Self { remove, ..Self::of(facts, wanted) }
    }

    pub fn is_empty(&self) -> bool {
        self.write.is_empty() && self.remove.is_empty()
    }

    pub fn and(mut self, other: Self) -> Self {
        self.write.extend(other.write);
        self.remove.extend(other.remove);
        self
    }

    /// The part whose paths begin with `prefix`.
    pub fn only(self, prefix: &str) -> Self {
        self.keeping(|path| path.starts_with(prefix))
    }

    pub fn except(self, prefix: &str) -> Self {
        self.keeping(|path| !path.starts_with(prefix))
    }

    fn keeping(mut self, keep: impl Fn(&str) -> bool) -> Self {
        self.write.retain(|file| keep(&file.path));
        self.remove.retain(|path| keep(path));
        self
    }

    pub fn touches(&self, prefix: &str) -> bool {
        self.write.iter().map(|file| &file.path).chain(&self.remove).any(|path| path.starts_with(prefix))
    }

    pub fn changes(&self, facts: &HostFacts) -> Vec<Change> {
        let written = self.write.iter().map(|file| {
            let old = facts.texts.get(&file.path).map_or("", String::as_str);
            let diff = similar::TextDiff::from_lines(old, &file.content);
            let diff = (!file.is_private()).then(|| crate::text::safe(&diff.unified_diff().to_string()));
            Change { diff, ..Change::new(format!("write {}", file.path)) }
        });
        written.chain(self.remove.iter().map(|path| Change::new(format!("remove {path}")))).collect()
    }

    /// Makes the facts what they will be once it is applied.
    pub fn assume_written(&self, facts: &mut HostFacts) {
        for file in &self.write {
            facts.digests.insert(file.path.clone(), file.sha256());
            facts.placed.remove(&file.path);
            if !file.is_private() {
                facts.texts.insert(file.path.clone(), file.content.clone());
            }
        }
        facts.digests.retain(|path, _| !self.remove.contains(path));
    }

    pub async fn apply(&self, target: &Target<'_>) -> Result<(), Failure> {
        if !self.is_empty() {
            target.ask(self.script("")).await?;
        }
        Ok(())
    }

    /// Writes the files below `root` instead of `/`, for a rollout to put in place.
    pub async fn stage(&self, target: &Target<'_>, root: &str) -> Result<(), Failure> {
        target.ask(self.script(root)).await.map(drop)
    }

    fn script(&self, root: &str) -> Script {
        let written = self
            .write
            .iter()
            .map(|file| [file.path.clone(), format!("{:o}", file.mode), file.content.clone()]);
        let removed = self.remove.iter().map(|path| [path.clone(), "absent".to_owned(), String::new()]);
        // Removals first: kubelet would take a static pod away with an older file that defines it too.
        script!("files.sh").arg(root).args(removed.chain(written).flatten())
    }
}

/// Prints those of the files and directories that the host has, as a gzipped tar archive in base64.
pub fn pack<S: ToString>(paths: impl IntoIterator<Item = S>) -> Script {
    script!("pack.sh").args(paths)
}

/// Puts in place the files of an archive that [`pack`] printed.
pub fn unpack(archive: String) -> Script {
    script!("unpack.sh").stdin(archive)
}

impl Target<'_> {
    /// Writes files whatever the host had, recording them as ours.
    pub async fn put(&self, files: impl IntoIterator<Item = File>) -> Result<(), Failure> {
        Delta { write: files.into_iter().collect(), remove: Vec::new() }.apply(self).await
    }
}
