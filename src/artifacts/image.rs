//! Image names, the places that serve them, and the few parts of the OCI image format that we read.

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::sums;
use crate::spec::{Arch, Mirror, Registry, RegistryLogin, Runtime};

/// Every kind of manifest that containerd accepts, as an `Accept` header.
pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// An image's name, with what containerd would fill in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageName {
    pub registry: String,
    pub repository: String,
    /// A digest where the name has one, else the tag.
    pub reference: String,
}

/// One place to ask for an image.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Up to the repository's name. May hold a login.
    base: Url,
    registry: String,
    /// The defaults, for the registry itself.
    pub options: Mirror,
}

impl ImageName {
    pub fn parse(image: &str) -> Self {
        let (registry, rest) = match image.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
            _ => ("docker.io", image),
        };
        let (repository, reference) =
            rest.split_once('@').or_else(|| rest.rsplit_once(':')).unwrap_or((rest, "latest"));
        let repository = repository.split(':').next().unwrap_or(repository);
        let library = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
        Self {
            registry: registry.to_owned(),
            repository: format!("{library}{repository}"),
            reference: reference.to_owned(),
        }
    }

    pub fn is_digest(&self) -> bool {
        self.reference.contains(':')
    }

    /// What the inventory says about this image's registry.
    pub fn settings<'a>(&self, runtime: &'a Runtime) -> Option<&'a Registry> {
        let configured = |prefix: &str| runtime.registries.iter().find(|each| each.prefix == prefix);
        configured(&self.registry).or_else(|| configured("_default"))
    }

    /// The mirrors in their order, and then the registry itself.
    pub fn origins(&self, runtime: &Runtime) -> Vec<Origin> {
        let configured = self.settings(runtime);
        let upstream = if self.registry == "docker.io" { "registry-1.docker.io" } else { &self.registry };
        let server = configured.and_then(|each| each.server.as_deref()).unwrap_or(upstream);
        let server = Mirror { url: server.to_owned(), ..Mirror::default() };
        let origin = |options: Mirror| {
            let scheme = if options.url.contains("://") { "" } else { "https://" };
            let mut base = Url::parse(&format!("{scheme}{}", options.url)).ok()?;
            let path = base.path().trim_end_matches('/').to_owned();
            let api = if options.override_path || path.ends_with("/v2") { "" } else { "/v2" };
            base.set_path(&format!("{path}{api}/{}", self.repository));
            Some(Origin { base, registry: self.registry.clone(), options })
        };
        let mirrors = configured.iter().flat_map(|each| &each.mirrors).cloned();
        mirrors.chain([server]).filter_map(origin).collect()
    }
}

/// The name under which containerd keeps the image, and kubelet finds it.
impl std::fmt::Display for ImageName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.is_digest() { '@' } else { ':' };
        write!(f, "{}/{}{separator}{}", self.registry, self.repository, self.reference)
    }
}

impl Origin {
    pub fn login<'a>(&self, runtime: &'a Runtime) -> Option<&'a RegistryLogin> {
        let place = &self.base[Position::BeforeHost..Position::AfterPort];
        runtime.logins.iter().find(|login| login.registry == place)
    }

    pub fn manifest(&self, reference: &str) -> Url {
        self.url("manifests", reference)
    }

    pub fn blob(&self, digest: &str) -> Url {
        self.url("blobs", digest)
    }

    fn url(&self, kind: &str, reference: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{kind}/{reference}", self.base.path()));
        url.set_query(Some(&format!("ns={}", self.registry)));
        url
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
}

impl Descriptor {
    /// `None` for any other algorithm, and for text that must not become a file's name.
    pub(super) fn sha256(&self) -> Option<&str> {
        self.digest.strip_prefix("sha256:").filter(|hex| sums::is_sha256(hex))
    }
}

/// A manifest, or an index of manifests.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    media_type: Option<String>,
    manifests: Option<Vec<Entry>>,
    pub config: Option<Descriptor>,
    #[serde(default)]
    pub layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(flatten)]
    descriptor: Descriptor,
    platform: Option<Platform>,
}

/// In an index's entry, and at the top of an image's configuration.
#[derive(Deserialize)]
pub(super) struct Platform {
    pub architecture: String,
    os: String,
    variant: Option<String>,
}

impl Platform {
    /// Only the baseline variants, which every processor of the architecture runs.
    pub fn is(&self, arch: Arch) -> bool {
        self.os == "linux"
            && self.architecture == arch.name()
            && matches!(self.variant.as_deref(), None | Some("" | "v1" | "v8"))
    }
}

impl Document {
    pub fn is_index(&self) -> bool {
        self.manifests.is_some()
    }

    /// Only OCI's own kinds may leave it out.
    pub fn media_type(&self) -> String {
        let kind = if self.is_index() { "index" } else { "manifest" };
        self.media_type.clone().unwrap_or_else(|| format!("application/vnd.oci.image.{kind}.v1+json"))
    }

    pub fn entry_for(&self, arch: Arch) -> Option<&Descriptor> {
        let fits = |entry: &&Entry| entry.platform.as_ref().is_some_and(|platform| platform.is(arch));
        self.manifests.iter().flatten().find(fits).map(|entry| &entry.descriptor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_containerd_does() {
        for (given, kept) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("calico/node:v3", "docker.io/calico/node:v3"),
            ("localhost/a", "localhost/a:latest"),
            ("mirror:5000/a/b:1@sha256:ab", "mirror:5000/a/b@sha256:ab"),
        ] {
            assert_eq!(ImageName::parse(given).to_string(), kept);
        }
    }
}
