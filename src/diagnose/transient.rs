//! Tells the errors of registries and package sources that waiting may cure from those that it cannot.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

/// In the words of Go, apt and curl. Match it without regard to case; `grep -E` reads it too.
pub const TRANSIENT: &str = "(: |  |status code )(408|429|5[0-9][0-9])( |$)|too ?many ?requests|bad gateway| unavailable\
    |internal server error|gateway time|connection (reset|refused|failed|lost)|broken pipe|no route to host\
    |network is unreachable|[ .]timeout( |$|[,:])|timed out|deadline exceeded|context canceled|[: ]EOF\
    |temporary failure|server misbehaving|stream error|goaway|short read|unexpected commit\
    |(could not|couldn't|unable to) connect";

/// Whatever is not known to pass is permanent: not found, denied, an untrusted CA, a full disk.
pub fn is_transient(error: &str) -> bool {
    static PATTERN: LazyLock<Option<Regex>> =
        LazyLock::new(|| RegexBuilder::new(TRANSIENT).case_insensitive(true).multi_line(true).build().ok());
    PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(error))
}

#[cfg(test)]
mod tests {
    use super::is_transient;

    const PULL: &str = r#"failed to resolve reference "r.example:500/timeout:503-1": "#;

    #[test]
    fn a_busy_or_absent_server_may_recover() {
        for error in [
            "unexpected status from HEAD request to https://r.example/v2/a/manifests/1: 429 Too Many Requests",
            "unexpected status code https://r.example/v2/a/blobs/sha256:ab: 520 Unknown",
            "unexpected status code https://r.example/v2/a/blobs/sha256:ab: 507",
            r#"failed to do request: Head "https://r.example/v2/": Bad Gateway"#,
            "failed to copy: read tcp 192.0.2.1:50312->192.0.2.2:443: read: connection reset by peer",
            "dial tcp 192.0.2.2:443: connect: connection refused",
            "dial tcp 192.0.2.2:443: i/o timeout",
            "net/http: timeout awaiting response headers",
            r#"Head "https://r.example/v2/": EOF"#,
            "dial tcp: lookup r.example on 127.0.0.53:53: server misbehaving",
            "E: Failed to fetch http://m.example/a.deb  503  Service Unavailable [IP: 192.0.2.2 80]",
            "Curl error (7): Couldn't connect to server",
        ] {
            assert!(is_transient(&format!("{PULL}{error}")), "{error}");
        }
    }

    #[test]
    fn a_refusal_is_permanent() {
        for error in [
            "r.example:500/timeout:503-1: not found",
            "pull access denied, repository does not exist or may require authorization",
            "unexpected status from HEAD request to https://r.example/v2/a/manifests/1: 403 Forbidden",
            "tls: failed to verify certificate: x509: certificate signed by unknown authority",
            "http: server gave HTTP response to HTTPS client",
            "dial tcp: lookup r.example on 192.0.2.1:53: no such host",
            "write /var/lib/containerd/ingest/data: no space left on device",
            "E: Unable to locate package conntrack",
        ] {
            assert!(!is_transient(&format!("{PULL}{error}")), "{error}");
        }
    }
}
