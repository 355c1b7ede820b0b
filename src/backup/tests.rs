use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::NamedTempFile;

use super::*;
use crate::secret::Secret;
use crate::testing::{World, new_ca, snapshot_with};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/backup-format-1.tar.age");
/// It opens nothing but the fixture.
const IDENTITY: &str = "AGE-SECRET-KEY-13VFKNQREC80YTYERCE4EGAEC0P7229DJCU9D2F2F0KV3FCZK69CS7UP2TR";
const RECIPIENT: &str = "age1ggtz5hhmyjtuhrnq8y72vutu42pqldmtp4pm6cxt7meyrn8y7y3qg5ncav";

fn written(encryption: &Encryption, index: &Index, files: &Files, snapshot: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut bytes, encryption, index, files, (snapshot, snapshot.len() as u64)).map(|()| bytes)
}

fn to_recipient() -> Encryption {
    Encryption::Recipients(vec![RECIPIENT.to_owned()])
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// The id of the finding, if it does not open.
fn refusal(bytes: &[u8], key: &Key) -> Option<String> {
    let file = file_of(bytes);
    protection(file.path()).and_then(|_| Backup::open(file.path(), key)).err().map(|finding| finding.id)
}

#[test]
fn what_is_written_comes_back_and_only_with_its_key() {
    let ((index, files), snapshot) =
        (World::running(1, 0, "").backup_contents(), snapshot_with("a-plain-word", 300));
    let passphrase = |text: &str| Key::Passphrase(Secret::new(text));
    let to_passphrase = Encryption::Passphrase(Secret::new("the right words"));
    for (encryption, right, wrong) in [
        (to_passphrase, passphrase("the right words"), passphrase("the wrong words")),
        (
            to_recipient(),
            Key::identities(&format!("# a comment \r\n {IDENTITY} \r\n")),
            passphrase("the right words"),
        ),
    ] {
        let bytes = written(&encryption, &index, &files, &snapshot).unwrap();
        assert!(!bytes.windows(12).any(|window| window == b"a-plain-word"));
        let (file, mut copy) = (file_of(&bytes), Vec::new());
        let backup = Backup::open(file.path(), &right).unwrap();
        backup.copy_snapshot(&mut copy).unwrap();
        assert!(backup.index == index && backup.files == files && copy == snapshot);
        assert_eq!(refusal(&bytes, &wrong).unwrap(), "backup-key-wrong");
    }
}

#[test]
fn a_snapshot_that_was_cut_short_or_changed_is_not_written() {
    let (index, files) = World::running(1, 0, "").backup_contents();
    let mut changed = snapshot_with("", 4);
    changed[700] ^= 1;
    for snapshot in [&changed[..], &snapshot_with("", 4)[512..], &[]] {
        assert_eq!(
            written(&to_recipient(), &index, &files, snapshot).unwrap_err().kind(),
            io::ErrorKind::InvalidData
        );
    }
}

#[test]
fn a_later_format_and_other_files_are_named_as_such() {
    let ((index, files), key) = (World::running(1, 0, "").backup_contents(), Key::identities(IDENTITY));
    let later =
        written(&to_recipient(), &Index { format: 2, ..index }, &files, &snapshot_with("", 1)).unwrap();
    assert_eq!(refusal(&later, &key).unwrap(), "backup-format");
    assert_eq!(refusal(b"all:\n  hosts:\n", &key).unwrap(), "backup-unreadable");
    assert_eq!(refusal(b"", &key).unwrap(), "backup-unreadable");
    assert_eq!(protection(Path::new("/dev/zero")).unwrap_err().id, "backup-unreadable");
    assert_eq!(protection(file_of(&snapshot_with("", 2)).path()).unwrap(), Protection::None);
    assert!(Encryption::recipient(IDENTITY).is_err());
}

#[test]
fn the_stored_file_of_format_1_opens() {
    let backup = Backup::open(Path::new(FIXTURE), &Key::identities(IDENTITY)).unwrap();
    assert_eq!((backup.index.kubernetes.to_string(), backup.snapshot.size), ("1.34.3".to_owned(), 1056));
    assert!(key::OF_KUBERNETES.iter().all(|name| backup.key(name).is_some()));
    let mounted = unpack(&backup.mounted().unwrap(), "").unwrap();
    assert_eq!(Vec::from_iter(mounted.keys()), ["/etc/kubernetes/encryption/config.yaml"]);
    let restored = World::bare(3, 1, "").survey().with_settings_of(&backup);
    assert_eq!(restored.spec.control_plane.encryption.as_deref(), Some("secretbox"));
}

#[test]
fn a_bare_snapshot_shows_its_ca_and_its_latest_release_wherever_the_blocks_are_cut() {
    let ca = new_ca();
    let configuration = |release| format!("kind: ClusterConfiguration\nkubernetesVersion: v{release}\n");
    for before in [0, (256 << 10) - 30, (256 << 10) - 330] {
        let text =
            format!("{}{}{ca}{}", " ".repeat(before), configuration("1.34.11"), configuration("1.33.4"));
        let contents = |ca: &str| examine(&*snapshot_with(&text, 600), ca).unwrap();
        assert_eq!(contents(&ca).kubernetes.unwrap().to_string(), "1.34.11");
        assert_eq!([contents(&ca).has_ca, contents(&new_ca()).has_ca], [true, false]);
    }
}

/// The values are what the lab's API server stored.
#[test]
fn a_secret_opens_with_each_provider_and_only_with_its_own_key() {
    use base64::Engine;
    let cases: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../../tests/fixtures/encrypted-secrets.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let [provider, key, path, stored] =
            ["provider", "key", "path", "stored"].map(|name| case[name].as_str().unwrap());
        let stored = base64::engine::general_purpose::STANDARD.decode(stored).unwrap();
        let with = |key: &str| {
            let configuration = crate::render::api_server::encryption(provider, &Secret::new(key)).content;
            open_secret(path, &stored, Some(&configuration))
        };
        assert_eq!(with(key), Ok(Opened::Decrypted(provider.to_owned())));
        assert!(with(&crate::render::base64([7; 32])).is_err() && open_secret(path, &stored, None).is_err());
    }
    assert_eq!(open_secret("", b"k8s\0plain", None), Ok(Opened::Plain));
    assert_eq!(open_secret("", b"k8s:enc:kms:v2:vault:data", None), Ok(Opened::NeedsKms));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_file_that_is_cut_or_changed_anywhere_is_refused(at: prop::sample::Index, from_end in 1..600usize) {
        let (whole, key) = (std::fs::read(FIXTURE).unwrap(), Key::identities(IDENTITY));
        let mut changed = whole.clone();
        changed[at.index(whole.len())] ^= 0x10;
        for bytes in [&changed[..], &whole[..at.index(whole.len())], &whole[..whole.len() - from_end]] {
            prop_assert!(refusal(bytes, &key).is_some());
        }
    }
}
