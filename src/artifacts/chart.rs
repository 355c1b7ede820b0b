//! A Helm chart's archive, checked against a digest and kept in the cache.
//!
//! Without a digest in the inventory, the repository's or the registry's own is taken, and holds from then on.

use std::collections::HashMap;

use serde::Deserialize;
use url::Url;

use super::http::{self, Http};
use super::{Artifact, Cache, Digest, ImageName, Stored, chart_directory, registry, sums};
use crate::finding::Finding;
use crate::spec::{Chart, Release, Runtime};
use crate::text;

/// Several times the largest public one.
const LARGEST_INDEX: usize = 128 << 20;

/// What names the chart, without a login. `None` for a local one, which travels with the inventory.
pub fn id(release: &Release) -> Option<String> {
    let source = match &release.chart {
        Chart::Repository { url, name } => format!("{}/{name}", http::shown(url)),
        Chart::Archive(url) => http::shown(url),
        Chart::Registry(name) => format!("oci://{name}"),
        Chart::Local(_) => return None,
    };
    Some(format!("chart/{source}/{}", release.version))
}

pub async fn fetch(cache: &Cache, runtime: &Runtime, release: &Release) -> Result<Stored, Finding> {
    let checked = async {
        let found = unchecked(cache, runtime, release).await?;
        match release.digest.as_ref().filter(|digest| **digest != found.sha256) {
            Some(digest) => {
                let message =
                    format!("the chart of {release} has the SHA-256 {}, and not {digest}", found.sha256);
                Err(Finding::error("download-checksum", message)
                    .fix("correct its digest, or replace the chart"))
            }
            // An index or a tag has named the version of the others.
            None if matches!(release.chart, Chart::Local(_) | Chart::Archive(_)) => {
                has_version(found, release)
            }
            None => Ok(found),
        }
    };
    checked.await.map_err(|finding| release.blame(finding))
}

fn has_version(chart: Stored, release: &Release) -> Result<Stored, Finding> {
    let version = chart
        .open()
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(chart_directory::version_of);
    let why = match (version, release.version.trim_start_matches('v')) {
        (Ok(version), wanted) if wanted.is_empty() || version.trim_start_matches('v') == wanted => {
            return Ok(chart);
        }
        (Ok(version), wanted) => format!("has the version {}, and not {wanted}", text::safe(&version)),
        (Err(why), _) => why,
    };
    Err(Finding::error("release-invalid", format!("the chart of {release} {why}"))
        .fix("correct the chart, or its `version`"))
}

async fn unchecked(cache: &Cache, runtime: &Runtime, release: &Release) -> Result<Stored, Finding> {
    let id = id(release).unwrap_or_default();
    let artifact = |url: String, digest: Option<&String>| Artifact {
        id: id.clone(),
        name: format!("the chart of {release}"),
        url,
        digest: digest.cloned().map_or(Digest::Unknown, Digest::Inventory),
        digest_setting: release.setting,
        url_setting: release.setting,
    };
    let known = release.digest.clone().or_else(|| cache.noted(&id));
    let found = match (&release.chart, cache.bundle()) {
        (Chart::Local(path), _) => {
            let bytes = chart_directory::pack(path).map_err(|why| {
                Finding::error("release-invalid", format!("the chart {} {why}", path.display()))
                    .fix("correct the chart")
            })?;
            return cache.keep(&bytes).map_err(|error| cache.unwritable("a chart", &error));
        }
        (_, Some(bundle)) => return bundle.file(&artifact(String::new(), release.digest.as_ref())),
        (Chart::Archive(url), None) => {
            return cache.fetch(&artifact(url.clone(), known.as_ref()), |_, _| {}).await;
        }
        _ if let Some(digest) = &known
            && let Some(cached) = cache.cached(digest).await =>
        {
            return Ok(cached);
        }
        (Chart::Registry(name), None) => {
            // A tag cannot hold a plus sign.
            let name = ImageName::parse(&format!("{name}:{}", release.version.replace('+', "_")));
            registry::pull_chart(cache, runtime, &name).await?
        }
        (Chart::Repository { url, name }, None) => {
            let index = Artifact {
                name: format!("the index for {release}"),
                ..artifact(format!("{url}/index.yaml"), None)
            };
            let (url, published) = look_up(cache, &index, name, &release.version).await?;
            cache.fetch(&artifact(url, release.digest.as_ref().or(published.as_ref())), |_, _| {}).await?
        }
    };
    cache.note(&id, &found.sha256);
    Ok(found)
}

#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: String,
    digest: String,
    urls: Vec<String>,
}

/// The archive's URL, and its digest if the index has one.
async fn look_up(
    cache: &Cache,
    index: &Artifact,
    name: &str,
    version: &str,
) -> Result<(String, Option<String>), Finding> {
    let http = cache.http();
    let read = || async { Http::start_of(http.get(&index.url, 0).await?, LARGEST_INDEX).await };
    let bytes = http.retrying(&index.name, read).await.map_err(|fault| cache.failed(index, fault))?;
    let lacking = |why: String, fix: String| {
        Finding::error("chart-not-found", format!("{} {why}", index.shown_url())).fix(fix)
    };
    let not_an_index =
        || lacking("is not a chart repository's index".to_owned(), "correct `repository`".to_owned());
    let entries = serde_yaml::from_slice::<Index>(&bytes).map_err(|_| not_an_index())?.entries;
    let Some(versions) = entries.get(name) else {
        let fix = crate::spec::names::nearest(name, entries.keys().map(String::as_str));
        let fix = fix
            .map_or("correct `chart` or `repository`".to_owned(), |meant| format!("did you mean {meant}?"));
        return Err(lacking(format!("has no chart {name}"), fix));
    };
    let is_it = |entry: &&Entry| entry.version.trim_start_matches('v') == version.trim_start_matches('v');
    let Some(entry) = versions.iter().find(is_it) else {
        let listed = text::list(versions.iter().map(|entry| text::safe(&entry.version)));
        return Err(lacking(format!("has no version {version} of {name}"), format!("choose from {listed}")));
    };
    let base = Url::parse(&index.url).map_err(|_| not_an_index())?;
    let mut url = entry.urls.first().and_then(|url| base.join(url).ok()).ok_or_else(not_an_index)?;
    if url.scheme() == "oci" {
        let fix = format!(
            "set `chart` to {}, without `repository`",
            url.as_str().rsplit_once(':').unwrap_or_default().0
        );
        return Err(lacking(format!("points to a registry for {name}"), fix));
    }
    // As for Helm, the repository's login goes to no other server.
    if url.origin() == base.origin() && url.username().is_empty() {
        let _ = (url.set_username(base.username()), url.set_password(base.password()));
    }
    Ok((url.into(), Some(entry.digest.to_lowercase()).filter(|digest| sums::is_sha256(digest))))
}
