//! Reads the files that `keelwright_manifests` names.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Manifest;
use crate::finding::{Finding, Place};

/// Several times the largest that a project publishes.
const LARGEST_FILE: u64 = 16 << 20;

/// The file itself, or those of a directory, by name.
pub fn files_at(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files: Vec<PathBuf> =
        path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.retain(|file| {
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it))
    });
    files.sort();
    Ok(files)
}

/// A fault of the whole file has no place.
pub fn read(path: &Path, before_releases: bool) -> Result<Manifest, Finding> {
    let unusable = |why: &str| Finding::error("manifest-file-invalid", format!("{} {why}", path.display()));
    let unreadable = |error: std::io::Error| unusable(&format!("cannot be read: {}", error.kind()));
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(unusable("is not a file of at most 16 MB"));
    }
    let decoded = crate::inventory::decode(std::fs::read(path).map_err(unreadable)?);
    let text = decoded.ok_or_else(|| unusable("is not text"))?.0.replace("\r\n", "\n");
    if text.starts_with("$ANSIBLE_VAULT") {
        return Err(unusable("is encrypted").fix("decrypt it, or give the secret to a chart as a value"));
    }
    let mut objects = Vec::new();
    for (first_line, document) in documents(&text) {
        let invalid = |line: usize, why: String| {
            Finding::error("manifest-file-invalid", why).at(Some(Place { file: path.into(), line }))
        };
        let object = parse(&document).map_err(|(line, why)| invalid(first_line + line - 1, why))?;
        let is_blank = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
        let line = first_line + document.lines().take_while(is_blank).count();
        let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let items = match object {
            Value::Null => continue,
            _ if is_list && object["items"].is_array() => {
                object["items"].as_array().cloned().unwrap_or_default()
            }
            object => vec![object],
        };
        for object in items {
            let needed = ["apiVersion", "kind", "metadata/name"];
            let lacks = |field: &&str| !object.pointer(&format!("/{field}")).is_some_and(Value::is_string);
            if let Some(field) = needed.into_iter().find(lacks) {
                return Err(invalid(line, format!("this object has no {}", field.replace('/', "."))));
            }
            objects.push((line, object));
        }
    }
    if objects.is_empty() {
        return Err(unusable("holds no object"));
    }
    Ok(Manifest { path: path.to_owned(), text: text.into(), objects: objects.into(), before_releases })
}

/// Each with its first line. As for kubectl, `---` at the start of a line parts them.
fn documents(text: &str) -> Vec<(usize, String)> {
    let mut documents = vec![(1, String::new())];
    for (index, line) in text.split_inclusive('\n').enumerate() {
        match (line.strip_prefix("---"), documents.last_mut()) {
            (Some(rest), _) if rest.is_empty() || rest.starts_with(char::is_whitespace) => {
                documents.push((index + 1, rest.to_owned()))
            }
            (_, Some((_, document))) => document.push_str(line),
            (_, None) => {}
        }
    }
    documents
}

/// The error has the line within the document, and quotes no value.
fn parse(document: &str) -> Result<Value, (usize, String)> {
    let invalid = |error: serde_yaml::Error| {
        let (line, said) = (error.location().map_or(1, |at| at.line()), error.to_string());
        let why = said.split(" at line ").next().unwrap_or_default();
        (line, format!("this is not valid YAML: {why}"))
    };
    let mut yaml: serde_yaml::Value = serde_yaml::from_str(document).map_err(invalid)?;
    yaml.apply_merge().map_err(invalid)?;
    serde_json::to_value(yaml).map_err(|_| {
        (1, "this object has a key that is not text, as an unfilled `{{ template }}` has".to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

    fn lines(bytes: impl AsRef<[u8]>) -> Result<Vec<usize>, (Option<usize>, String)> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        match read(file.path(), false) {
            Ok(manifest) => Ok(manifest.objects.iter().map(|(line, _)| *line).collect()),
            Err(fault) => Err((fault.place.map(|place| place.line), fault.message)),
        }
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text = format!("# one\n---\n{MAP}---\n--- # two\n\n{MAP}");
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [text.as_bytes(), text.trim_end().as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(lines(saved), Ok(vec![3, 10]));
        }
    }

    #[test]
    fn a_fault_has_its_line_and_cause() {
        for (rest, line, cause) in [
            ("kind: ConfigMap\ndata:\n  a: b: c\n", 8, "mapping values are not allowed"),
            ("apiVersion: v1\nkind: ConfigMap\n", 6, "has no metadata.name"),
            ("kind: List\nitems: [{kind: Pod}]\n", 6, "has no apiVersion"),
            ("a: {{ b }}\n", 5, "unfilled"),
        ] {
            let (at, said) = lines(format!("{MAP}---\n{rest}")).unwrap_err();
            assert!(at == Some(line) && said.contains(cause), "{at:?} {said}");
        }
        assert!(lines("# nothing\n").unwrap_err().1.ends_with("holds no object"));
        assert!(read(Path::new("/dev/zero"), false).unwrap_err().message.contains("is not a file"));
    }
}
