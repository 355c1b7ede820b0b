//! Packs a chart of this machine, to the same bytes wherever and whenever it is done.

use std::io;
use std::path::Path;

use serde::Deserialize;

/// Helm stores a whole release in one Secret, so no chart near this size could be installed.
const LARGEST: u64 = 20 << 20;
const DEEPEST: usize = 32;

#[derive(Deserialize)]
struct Description {
    version: String,
}

/// As its `Chart.yaml` has it. The error follows the chart's name.
pub fn version_of(archive: impl io::Read) -> Result<String, String> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive));
    let is_it = |path: &Path| path.components().count() == 2 && path.ends_with("Chart.yaml");
    let mut entries = archive.entries().into_iter().flatten().map_while(Result::ok);
    let entry = entries.find(|entry| entry.path().is_ok_and(|path| is_it(&path)));
    let described: Description = serde_yaml::from_reader(entry.ok_or("is not a chart's archive")?)
        .map_err(|error| format!("has a Chart.yaml that cannot be read: {error}"))?;
    Ok(described.version)
}

/// The error follows the chart's path.
pub fn pack(path: &Path) -> Result<Vec<u8>, String> {
    let unreadable = |error: io::Error| format!("cannot be read: {error}");
    let mut left = LARGEST;
    if path.is_file() {
        return read(path, &mut left).map_err(unreadable);
    }
    let text =
        |name: &str| crate::inventory::decode(read(&path.join(name), &mut { LARGEST }).ok()?).map(|it| it.0);
    let ignored = text(".helmignore").unwrap_or_default();
    let ignored: Vec<&str> = ignored.lines().map(str::trim).chain([".git/", "templates/.?*"]).collect();
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default()));
    let mut open = vec![std::path::PathBuf::new()];
    while let Some(name) = open.pop() {
        let whole = path.join(&name);
        if is_ignored(&ignored, &name, whole.is_dir()) {
            continue;
        }
        if name.components().count() > DEEPEST {
            return Err(format!("has a loop of links at {}", name.display()));
        }
        if whole.is_dir() {
            let entries = whole
                .read_dir()
                .and_then(|entries| entries.map(|it| Ok(name.join(it?.file_name()))).collect());
            let mut entries: Vec<_> = entries.map_err(unreadable)?;
            entries.sort();
            open.extend(entries.into_iter().rev());
        } else {
            let bytes = read(&whole, &mut left).map_err(unreadable)?;
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive
                .append_data(&mut header, Path::new("chart").join(name), &bytes[..])
                .map_err(unreadable)?;
        }
    }
    archive.into_inner().and_then(flate2::write::GzEncoder::finish).map_err(unreadable)
}

fn read(file: &Path, left: &mut u64) -> io::Result<Vec<u8>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other(format!("{} is not a file", file.display())));
    }
    *left = left.checked_sub(metadata.len()).ok_or_else(|| io::Error::other("it is larger than 20 MB"))?;
    std::fs::read(file)
}

/// As Helm reads `.helmignore`: a rule without a slash is for the last part of a path.
fn is_ignored(rules: &[&str], name: &Path, is_directory: bool) -> bool {
    let Some(last) = name.file_name() else { return false };
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    rules.iter().filter(|rule| !rule.starts_with('#') && (is_directory || !rule.ends_with('/'))).any(|rule| {
        let rule = rule.trim_end_matches('/');
        let subject = if rule.contains('/') { name } else { Path::new(last) };
        glob::Pattern::new(rule.trim_start_matches('/'))
            .is_ok_and(|it| it.matches_path_with(subject, options))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(files: &[&str]) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        for file in files {
            let path = directory.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(
                path,
                if *file == ".helmignore" { "*.bak\r\n/notes/\r\n" } else { "version: 1.2.3" },
            )
            .unwrap();
        }
        directory
    }

    #[test]
    fn only_what_helm_would_pack_decides_the_bytes() {
        let needed = ["Chart.yaml", ".helmignore", "templates/a.yaml", "templates/notes/b.yaml"];
        let clutter = [".git/HEAD", "templates/.a.yaml.swp", "templates/a.bak", "notes/c"];
        let clean = pack(chart(&needed).path()).unwrap();
        assert_eq!(pack(chart(&[clutter, needed].concat()).path()).unwrap(), clean);
        assert_ne!(pack(chart(&needed[..3]).path()).unwrap(), clean);
    }

    #[test]
    fn a_chart_tells_its_version_and_a_loop_is_refused() {
        let directory = chart(&["Chart.yaml"]);
        assert_eq!(version_of(&pack(directory.path()).unwrap()[..]).unwrap(), "1.2.3");
        assert_eq!(version_of(&b"<html>"[..]).unwrap_err(), "is not a chart's archive");
        std::os::unix::fs::symlink(".", directory.path().join("again")).unwrap();
        assert!(pack(directory.path()).unwrap_err().starts_with("has a loop"));
    }
}
