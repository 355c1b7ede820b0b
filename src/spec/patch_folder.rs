//! The folder of patch files that the older shape of `kubeadm_patches` names.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

const LARGEST: u64 = 1 << 20;

/// Each document, with its file's name less the extension, in the order in which kubeadm applies them.
pub fn read(folder: &Path) -> Result<Vec<(String, Value)>, String> {
    let blame = |path: &Path, why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let entries = fs::read_dir(folder).map_err(|error| blame(folder, &error))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.is_file() && path.extension().is_some_and(|end| end == "yaml" || end == "json"));
    paths.sort();
    let mut documents = Vec::new();
    for path in paths {
        if path.metadata().is_ok_and(|meta| meta.len() > LARGEST) {
            return Err(blame(&path, &"larger than 1 MB"));
        }
        let text = fs::read_to_string(&path).map_err(|error| blame(&path, &error))?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        for document in serde_yaml::Deserializer::from_str(&text) {
            match Value::deserialize(document).map_err(|error| blame(&path, &error))? {
                Value::Null => {}
                body => documents.push((stem.to_string(), body)),
            }
        }
    }
    Ok(documents)
}
