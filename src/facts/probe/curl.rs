//! One GET by the host's curl, with the CAs and proxy that containerd would use. It follows no redirect.

use crate::spec::Mirror;

pub const SHELL: &str = include_str!("curl.sh");

#[derive(Clone, PartialEq)]
pub struct Curl {
    pub url: String,
    /// Whole lines, which may hold a login.
    pub headers: Vec<String>,
    /// Only its settings for TLS are used.
    pub mirror: Mirror,
    /// A folder whose `*.crt` files are trusted too.
    pub authorities: Option<String>,
    /// Further CAs as PEM, which the host does not have yet.
    pub trusted: Option<String>,
    /// The host's own CAs count beside those.
    pub trusts_system: bool,
    pub proxy: Option<String>,
}

impl Curl {
    /// Lines of curl's configuration, and the script's own `ca`, `ca-folder`, `ca-line` and `ca-only`.
    pub(super) fn settings(&self) -> String {
        let mirror = &self.mirror;
        let mut lines = vec![option("url", &self.url)];
        lines.extend(self.headers.iter().map(|header| option("header", header)));
        lines.extend(mirror.ca.iter().map(|path| format!("ca {path}")));
        lines.extend(self.authorities.iter().map(|path| format!("ca-folder {path}")));
        lines.extend(self.trusted.iter().flat_map(|pem| pem.lines()).map(|line| format!("ca-line {line}")));
        lines.extend((!self.trusts_system).then(|| "ca-only".to_owned()));
        lines.extend(mirror.skip_verify.then(|| "insecure".to_owned()));
        if let Some((certificate, key)) = mirror.client.first() {
            lines.push(option("cert", &certificate.replace(':', "\\:")));
            lines.extend((!key.is_empty()).then(|| option("key", key)));
        }
        lines.extend(self.proxy.iter().flat_map(|url| [option("proxy", url), option("noproxy", "")]));
        lines.join("\n")
    }
}

impl std::fmt::Debug for Curl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "GET {}", self.url.split('?').next().unwrap_or_default())
    }
}

fn option(name: &str, value: &str) -> String {
    let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r");
    format!("{name} = \"{value}\"")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_cannot_become_another_option() {
        assert_eq!(super::option("user", "a\\\"\noutput = x"), r#"user = "a\\\"\noutput = x""#);
    }
}
