//! Reads the operator's own Helm releases and manifests.

use std::path::Path;

use serde_json::Value;

use super::Reader;
use super::items::Item;
use crate::spec::setting::*;
use crate::spec::{Chart, Helm, Kind, Manifest, Release, Values, local_file, manifest_file, names};

const KEYS: &[&str] =
    &["name", "namespace", "chart", "repository", "version", "digest", "values", "timeout", "images"];
/// Helm's own limit.
const LONGEST_NAME: usize = 53;

pub fn helm(r: &mut Reader) -> Helm {
    let mut releases: Vec<Release> = Vec::new();
    for item in Item::all(r, KEELWRIGHT_HELM_RELEASES, KEYS) {
        let Some(release) = release(r, &item) else { continue };
        if releases.iter().any(|other| (&other.namespace, &other.name) == (&release.namespace, &release.name))
        {
            item.refuse(r, "name", &format!("{release} is listed twice"), "remove or rename one");
        } else {
            releases.push(release);
        }
    }
    Helm { version: r.version(HELM_VERSION), is_installed: r.flag(HELM_ENABLED), releases }
}

fn release(r: &mut Reader, item: &Item) -> Option<Release> {
    let [name, namespace] = [("name", LONGEST_NAME), ("namespace", 63)].map(|(key, longest)| {
        let name = item.required(r, key, Kind::Word)?;
        if names::dns_fault(&name).is_some()
            || name.len() > longest
            || name != name.to_lowercase().replace('.', "")
        {
            let fix = format!("use up to {longest} small letters, digits and dashes");
            item.refuse(r, key, &format!("{name:?} cannot be a {key}"), &fix);
        }
        Some(name)
    });
    let chart = chart(r, item);
    let version = match chart {
        Some(Chart::Local(_)) | None => item.optional(r, "version", Kind::Text).or(Some(String::new())),
        Some(_) => item.required(r, "version", Kind::Text),
    };
    let is_exact =
        |text: &&String| text.is_empty() || semver::Version::parse(text.trim_start_matches('v')).is_ok();
    if let Some(version) = version.as_ref().filter(|text| !is_exact(text)) {
        item.refuse(r, "version", &format!("{version:?} is not an exact version"), "write one such as 1.2.3");
    }
    let digest = match chart {
        Some(Chart::Archive(_)) => item.required(r, "digest", Kind::Digest),
        _ => item.optional(r, "digest", Kind::Digest),
    };
    let map = item.value(r, "values", Kind::Map).and_then(|values| serde_json::from_value(values).ok());
    let timeout = item.value(r, "timeout", Kind::Number(1, 86_400)).as_ref().and_then(Value::as_u64);
    let images = item.value(r, "images", Kind::List).and_then(|images| serde_json::from_value(images).ok());
    Some(Release {
        name: name?,
        namespace: namespace?,
        chart: chart?,
        version: version?,
        digest,
        values: Values { map: map.unwrap_or_default(), has_secrets: item.located.secret },
        timeout_seconds: timeout.unwrap_or(Release::TIMEOUT_SECONDS),
        images: images.unwrap_or_default(),
        setting: KEELWRIGHT_HELM_RELEASES,
        place: item.located.place.clone(),
    })
}

fn chart(r: &mut Reader, item: &Item) -> Option<Chart> {
    let name = item.required(r, "chart", Kind::LocalFile)?;
    let repository = item.optional(r, "repository", Kind::Text);
    let whole =
        repository.iter().map(|url| url.trim_end_matches('/')).chain([&*name]).collect::<Vec<_>>().join("/");
    if let Some(reference) = whole.strip_prefix("oci://") {
        let (_, path) = reference.split_once('/').unwrap_or_default();
        if path.is_empty()
            || !path.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_./".contains(c))
        {
            let fix = "write oci://REGISTRY/PATH/CHART, and the tag as `version`";
            item.refuse(r, "chart", "this is not the name of a chart in a registry", fix);
        }
        return Some(Chart::Registry(reference.to_owned()));
    }
    if repository.is_some() {
        return Some(Chart::Repository { url: item.optional(r, "repository", Kind::Url)?, name });
    }
    if name.contains("://") {
        return item.optional(r, "chart", Kind::Url).map(Chart::Archive);
    }
    let path = local_file::locate(&name, r.inventory.dir());
    if !path.is_file() && !path.join("Chart.yaml").is_file() {
        let why = format!("{} is neither an archive nor a directory with a Chart.yaml", path.display());
        item.refuse(
            r,
            "chart",
            &why,
            "correct the path; for a chart of a repository, give `repository` as its URL",
        );
    }
    Some(Chart::Local(path))
}

pub fn manifests(r: &mut Reader) -> Vec<Manifest> {
    let mut manifests: Vec<Manifest> = Vec::new();
    for item in Item::listed(r, KEELWRIGHT_MANIFESTS) {
        let (path, is_early) = match item.located.value.as_str() {
            Some(path) => (Some(path.to_owned()), false),
            None if item.keeps_to(r, &["path", "before_releases"]) => (
                item.required(r, "path", Kind::LocalFile),
                item.value(r, "before_releases", Kind::Bool) == Some(Value::Bool(true)),
            ),
            None => continue,
        };
        let Some(path) = path.map(|path| local_file::locate(&path, r.inventory.dir())) else { continue };
        for manifest in read_at(r, &item, &path, is_early) {
            if manifests.iter().all(|earlier| earlier.path != manifest.path) {
                manifests.push(manifest);
            }
        }
    }
    manifests
}

fn read_at(r: &mut Reader, item: &Item, path: &Path, is_early: bool) -> Vec<Manifest> {
    let files = manifest_file::files_at(path).map_err(|error| format!("cannot be read: {}", error.kind()));
    let files =
        files.and_then(
            |files| if files.is_empty() { Err("has no YAML or JSON file".to_owned()) } else { Ok(files) },
        );
    let files = files.unwrap_or_else(|why| {
        let fix = "name a file or a directory on this machine; a relative path begins beside the inventory";
        item.refuse(r, "path", &format!("{} {why}", path.display()), fix);
        Vec::new()
    });
    let mut manifests = Vec::new();
    for file in files {
        match manifest_file::read(&file, is_early) {
            Ok(manifest) => manifests.push(manifest),
            Err(mut fault) => {
                fault.place = fault.place.or(item.located.place.clone());
                if fault.fix.is_empty() {
                    fault = fault.fix("correct the file, so that `kubectl apply` would take it");
                }
                r.report(fault.setting(KEELWRIGHT_MANIFESTS));
            }
        }
    }
    manifests
}
