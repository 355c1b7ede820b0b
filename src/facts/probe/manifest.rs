//! Asking a registry for an image as containerd would: with its CAs, login and proxy.

use crate::artifacts::MANIFEST_TYPES;
use crate::secret::Secret;
use crate::spec::Mirror;

pub const SHELL: &str = include_str!("manifest.sh");

/// Needs curl on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub url: String,
    pub mirror: Mirror,
    /// A folder whose `*.crt` files are trusted too.
    pub authorities: Option<String>,
    pub login: Option<(String, Secret)>,
    pub proxy: Option<String>,
}

impl Manifest {
    /// Lines of curl's configuration, and the script's own `ca` and `ca-folder`.
    pub(super) fn settings(&self) -> String {
        let mirror = &self.mirror;
        let mut lines = vec![option("header", &format!("Accept: {MANIFEST_TYPES}"))];
        lines.extend(mirror.ca.iter().map(|path| format!("ca {path}")));
        lines.extend(self.authorities.iter().map(|path| format!("ca-folder {path}")));
        lines.extend(mirror.skip_verify.then(|| "insecure".to_owned()));
        if let Some((certificate, key)) = mirror.client.first() {
            lines.push(option("cert", &certificate.replace(':', "\\:")));
            lines.extend((!key.is_empty()).then(|| option("key", key)));
        }
        for (name, value) in &mirror.headers {
            lines.push(option("header", &format!("{name}: {}", value.expose())));
        }
        lines.extend(self.proxy.iter().flat_map(|url| [option("proxy", url), option("noproxy", "")]));
        if let Some((user, password)) = &self.login {
            lines.push(option("user", &format!("{user}:{}", password.expose())));
        }
        lines.join("\n")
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
