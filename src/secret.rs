//! Secrets, and their removal from any text that is shown or stored.

use std::fmt;
use std::sync::{LazyLock, PoisonError, RwLock};

use regex::Regex;
use secrecy::{ExposeSecret, SecretString};

pub const MASK: &str = "[redacted]";

/// Masking anything shorter would shred ordinary output, and so give the secret away.
const SHORTEST_MASKED: usize = 4;

/// Every secret that this process has held, longest first so that one containing another goes whole.
#[cfg(not(test))]
fn known() -> &'static RwLock<Vec<SecretString>> {
    static KNOWN: RwLock<Vec<SecretString>> = RwLock::new(Vec::new());
    &KNOWN
}

/// Unit tests share a process, and one's password must not be masked in another's output.
#[cfg(test)]
fn known() -> &'static RwLock<Vec<SecretString>> {
    thread_local!(static KNOWN: &'static RwLock<Vec<SecretString>> = Box::leak(Box::default()));
    KNOWN.with(|known| *known)
}

/// Secrets that we can know by shape alone, each with the part to keep in group 1.
static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        r"(^|[^a-z0-9.-])[a-z0-9]{6}\.[a-z0-9]{16}\b",
        r"(?i)(certificate[-_ ]?key[\s:=\x22']+)[0-9a-f]{64}",
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
        r"(client-key-data[\x22':\s]+)[A-Za-z0-9+/=]+",
        r"(://[^/\s:@]*:)[^/\s]+(?<keep>@)",
        r"(?i)(authorization: *(?:basic|bearer) +)[\w.~+/=-]+",
        // A token in the place of the user.
        r"(https?://)[^/\s:@]+(?<keep>@)",
        r"((?:^|[\s\x22'=])[\w.-]+:)[^/\s@]+(?<keep>@[\w.-]+:\d{2,5}\b)",
    ]
    .iter()
    .filter_map(|shape| Regex::new(shape).ok())
    .collect()
});

/// A password, token or key. Making one is enough to have [`redact`] remove it.
#[derive(Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        let secret = SecretString::from(text.into());
        let text = secret.expose_secret();
        if text.len() >= SHORTEST_MASKED {
            let mut known = known().write().unwrap_or_else(PoisonError::into_inner);
            if !known.iter().any(|other| other.expose_secret() == text) {
                let at = known.partition_point(|other| other.expose_secret().len() > text.len());
                known.insert(at, secret.clone());
            }
        }
        Self(secret)
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Eq for Secret {}

/// The user and password in a URL, without their percent escapes.
pub fn login_in(url: &url::Url) -> Option<(String, Secret)> {
    let decoded = |text: &str| -> String {
        let text = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
        url::form_urlencoded::parse(text.as_bytes()).map(|(text, _)| text).collect()
    };
    let password = url.password().unwrap_or_default();
    (!url.username().is_empty()).then(|| (decoded(url.username()), Secret::new(decoded(password))))
}

/// For text that was meant as a URL and is none, so that its shape does not show where the password ends.
pub fn hide_login_in(text: &str) {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    if let Some((login, _)) = rest.rsplit_once('@') {
        let password = login.split_once(':').map_or(login, |(_, password)| password);
        let quoted = format!("{password:?}");
        Secret::new(password);
        Secret::new(&quoted[1..quoted.len() - 1]);
    }
}

pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    for shape in SHAPES.iter() {
        if let std::borrow::Cow::Owned(masked) = shape.replace_all(&text, format!("${{1}}{MASK}${{keep}}")) {
            text = masked;
        }
    }
    for secret in known().read().unwrap_or_else(PoisonError::into_inner).iter() {
        if text.contains(secret.expose_secret()) {
            text = text.replace(secret.expose_secret(), MASK);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_removed_once_it_has_been_made() {
        let secret = Secret::new("plum-7-tangerine");
        assert_eq!(redact("pass=plum-7-tangerine."), "pass=[redacted].");
        assert_eq!(format!("{secret:?}"), MASK);
    }

    #[test]
    fn secrets_are_known_by_shape() {
        let key = "ab".repeat(32);
        assert_eq!(
            redact(&format!("join --token abcdef.0123456789abcdef --certificate-key {key}")),
            "join --token [redacted] --certificate-key [redacted]"
        );
        assert_eq!(redact("via http://bob:pw@proxy:3128/"), "via http://bob:[redacted]@proxy:3128/");
        assert_eq!(
            redact("a -----BEGIN RSA PRIVATE KEY-----\nxx\n-----END RSA PRIVATE KEY----- b"),
            "a [redacted] b"
        );
        assert_eq!(redact("http://bob:p@ss@proxy/a@b"), "http://bob:[redacted]@proxy/a@b");
        assert_eq!(redact("https://t0ken@files/a@b"), "https://[redacted]@files/a@b");
        assert_eq!(redact("via bob:pw@proxy:3128"), "via bob:[redacted]@proxy:3128");
        assert_eq!(redact(&format!("etcd:3@sha256:12{key}")), format!("etcd:3@sha256:12{key}"));
        assert_eq!(redact("client-key-data: QUJD"), "client-key-data: [redacted]");
        assert_eq!(redact(&format!("sha256:{key}")), format!("sha256:{key}"));
    }
}
