//! The digests that this release of Keelwright knows.

use semver::Version;

use crate::spec::Arch;

const PINS: &str = include_str!("pins.txt");

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    PINS.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split(' ').collect())
}

fn column(name: &str, version: &Version, column: usize) -> Option<&'static str> {
    let version = version.to_string();
    rows().find(|row| row.starts_with(&[name, &version]))?.get(column).copied()
}

pub fn program(name: &str, version: &Version, arch: Arch) -> Option<&'static str> {
    match arch {
        Arch::Amd64 => column(name, version, 2),
        Arch::Arm64 => column(name, version, 3),
    }
}

pub fn manifest(file: &str, version: &Version) -> Option<&'static str> {
    column(file, version, 2)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_row_has_a_version_and_digests_that_no_other_row_has() {
        let mut seen = HashSet::new();
        for row in rows() {
            Version::parse(row[1]).unwrap();
            assert_eq!(row.len(), if row[0].contains('.') { 3 } else { 4 }, "{row:?}");
            for digest in &row[2..] {
                assert_eq!(hex::decode(digest).unwrap().len(), 32, "{row:?}");
                assert!(seen.insert(*digest), "{row:?}");
            }
        }
    }

    #[test]
    fn a_pin_is_found_by_exact_version_and_architecture() {
        let version = Version::new(1, 36, 4);
        assert!(program("kubeadm", &version, Arch::Amd64).unwrap().starts_with("10d05458"));
        assert!(program("kubeadm", &version, Arch::Arm64).unwrap().starts_with("6a849c07"));
        assert_eq!(program("kubeadm", &Version::new(1, 36, 40), Arch::Amd64), None);
    }
}
