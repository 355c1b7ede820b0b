use std::path::Path;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::artifacts::image::Descriptor;
use crate::artifacts::{Cache, sha256_hex};

/// Made by the release that introduced the format. It is never made again.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/bundle-format-1.tar");
const CONTENTS: [&str; 4] = ["the program", "the manifest", "a shared layer", "another manifest"];

fn sample(folder: &Path, format: u64) -> Vec<u8> {
    let blobs = CONTENTS.map(|text| {
        let (path, sha256) = (folder.join(text), sha256_hex(text.as_bytes()));
        std::fs::write(&path, text).unwrap();
        Stored { path, offset: 0, size: text.len() as u64, sha256 }
    });
    let image = |name: &str, top: &Stored| ImageEntry {
        name: name.into(),
        arch: "amd64".into(),
        top: Descriptor { media_type: "m".into(), digest: format!("sha256:{}", top.sha256), size: top.size },
        blobs: vec![top.sha256.clone(), blobs[2].sha256.clone()],
    };
    let index = Index {
        format,
        made_by: "keelwright 0.1.0".into(),
        kubernetes: "1.34.3".into(),
        kubeadm_tags: KubeadmTags {
            etcd: "3.6.5-0".into(),
            coredns: "v1.12.1".into(),
            pause: "3.10.1".into(),
        },
        earlier_releases: Default::default(),
        chart_images: Some(Vec::new()),
        files: vec![FileEntry { id: "tool/1.0".into(), sha256: blobs[0].sha256.clone() }],
        images: vec![image("r.example/a:1", &blobs[1]), image("r.example/b:1", &blobs[3])],
        packages: [("cp1".to_owned(), vec!["tar".to_owned()])].into(),
    };
    let mut bytes = Vec::new();
    let sha256 = write(&index, &blobs, &mut bytes, |_, _| true).unwrap();
    assert_eq!(sha256, sha256_hex(&bytes));
    bytes
}

fn checked(folder: &TempDir, bytes: &[u8]) -> Result<Bundle, Finding> {
    let path = folder.path().join("bundle.tar");
    std::fs::write(&path, bytes).unwrap();
    let bundle = Bundle::open(&path)?;
    bundle.verify(|_| {}).map(|()| bundle)
}

fn tool(digest: Digest) -> Artifact {
    Artifact {
        id: "tool/1.0".into(),
        name: "tool 1.0".into(),
        url: "not a URL".into(),
        digest,
        digest_setting: crate::spec::setting::RUNC_BINARY_CHECKSUM,
        url_setting: crate::spec::setting::RUNC_DOWNLOAD_URL,
    }
}

fn published() -> Digest {
    Digest::Published { url: "not a URL".into(), file: "tool".into() }
}

#[tokio::test]
async fn a_bundle_of_format_1_opens_whole_and_serves_its_files_with_no_network() {
    let bundle = Bundle::open(Path::new(FORMAT_1)).unwrap();
    bundle.verify(|_| {}).unwrap();
    assert_eq!(bundle.index.kubeadm_tags.coredns, "v1.12.1");
    assert_eq!(bundle.index.packages["cp1"], ["tar"]);
    assert!(bundle.image(&ImageName::parse("r.example/b:1"), Arch::Amd64).is_some());
    assert!(bundle.image(&ImageName::parse("r.example/b:1"), Arch::Arm64).is_none());
    let cache = Cache::open(&crate::spec::fixture_with(1, 0, ""), Some(bundle.into()), None);
    for digest in [published(), Digest::Pinned(sha256_hex(b"the program"))] {
        assert_eq!(cache.fetch(&tool(digest), |_, _| {}).await.unwrap().text().unwrap(), "the program");
    }
}

#[test]
fn a_bundle_cannot_overrule_the_inventorys_digest_or_our_pin() {
    let bundle = Bundle::open(Path::new(FORMAT_1)).unwrap();
    for digest in [Digest::Inventory("a".repeat(64)), Digest::Pinned("a".repeat(64))] {
        assert_eq!(bundle.file(&tool(digest)).unwrap_err().id, "download-checksum");
    }
    let other = Artifact { id: "tool/2.0".into(), ..tool(published()) };
    assert_eq!(bundle.file(&other).unwrap_err().id, "bundle-incomplete");
}

#[test]
fn a_later_format_and_other_files_are_told_apart_from_damage() {
    let folder = TempDir::new().unwrap();
    assert_eq!(checked(&folder, &sample(folder.path(), FORMAT + 1)).unwrap_err().id, "bundle-too-new");
    for other in [&b""[..], b"all:\n  hosts: {}\n", &[0x1f; 4096]] {
        assert_eq!(checked(&folder, other).unwrap_err().id, "bundle-unreadable");
    }
    assert_eq!(Bundle::open(folder.path()).unwrap_err().id, "bundle-unreadable");
}

#[test]
fn a_hosts_archive_has_each_layer_once_and_its_index_last() {
    let bundle = Bundle::open(Path::new(FORMAT_1)).unwrap();
    let bytes = |piece: Piece| match piece {
        Piece::Bytes(bytes) => bytes,
        Piece::Stored(stored) => stored.text().unwrap().into_bytes(),
    };
    let bytes: Vec<u8> =
        bundle.image_archive(&bundle.index.images).unwrap().into_iter().flat_map(bytes).collect();
    let mut archive = tar::Archive::new(&bytes[..]);
    let members: Vec<String> =
        archive.entries().unwrap().map(|entry| io::read_to_string(entry.unwrap()).unwrap()).collect();
    assert_eq!(members[1..4], CONTENTS[1..]);
    assert!(members.len() == 5 && members[4].contains(r#""io.containerd.image.name":"r.example/b:1""#));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Only damage to a tar archive's padding can pass, and that changes nothing that is used.
    #[test]
    fn a_bundle_that_is_cut_or_altered_is_refused_or_still_the_same(at: prop::sample::Index, cut: bool) {
        let folder = TempDir::new().unwrap();
        let mut bytes = sample(folder.path(), FORMAT);
        let whole = checked(&folder, &bytes).unwrap();
        let at = at.index(bytes.len());
        if cut { bytes.truncate(at) } else { bytes[at] ^= 1 }
        if let Ok(bundle) = checked(&folder, &bytes) {
            prop_assert_eq!(&bundle.index, &whole.index);
            for text in CONTENTS {
                prop_assert_eq!(bundle.blobs[&sha256_hex(text.as_bytes())].text().unwrap(), text);
            }
        }
    }
}
