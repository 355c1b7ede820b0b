//! Lines that healthy runs print too, and that only bury the ones that matter.

/// A line is noise if it has all the words of one row.
const NOISE: &[&[&str]] = &[
    // etcd's client, while a new member catches up or is promoted. If it never does, kubeadm says so itself.
    &[r#""level":"warn""#, "retrying of unary invoker failed"],
    &[r#""level":"info""#],
    &["detected that the sandbox image"],
    &["The recommended value for \"clusterDNS\""],
    &["[WARNING SystemVerification]", "cgroups v1"],
    &["[WARNING SystemVerification]", "missing optional cgroups"],
    &["To see the stack trace of this error"],
    &["debconf: delaying package configuration"],
    &["(Reading database"],
    &["Selecting previously unselected package"],
    &["Preparing to unpack"],
    &["Processing triggers for"],
    &["Created symlink"],
];

pub fn is_noise(line: &str) -> bool {
    NOISE.iter().any(|words| words.iter().all(|word| line.contains(word)))
}
