//! The types of settings: what each accepts, in the many ways that people and INI files write it.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::{Setting, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    /// With its least and greatest value.
    Number(u64, u64),
    Choice(&'static [&'static str]),
    /// One line.
    Text,
    /// Text of any length.
    Lines,
    /// Fit to be an argument or part of a configuration line: no blank, quote or leading dash.
    Word,
    Version,
    /// May lack its patch number.
    KubeVersion,
    Address,
    Cidr,
    DnsName,
    Interface,
    /// Absolute, on the hosts.
    Path,
    /// On this machine.
    LocalFile,
    Url,
    Digest,
    /// Of single lines; text is split at commas.
    List,
    Map,
    /// A list or a map whose shape its reader checks.
    Data,
}

/// Why a value is refused: the finding's id, and words that follow the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub id: &'static str,
    pub why: String,
}

impl Fault {
    pub fn invalid(why: impl Into<String>) -> Self {
        Self { id: "value-invalid", why: why.into() }
    }

    pub fn hostile(why: &str) -> Self {
        Self { id: "text-unsafe", why: why.to_owned() }
    }

    pub fn ipv6() -> Self {
        Self { id: "ipv6-unsupported", why: "is IPv6, and only IPv4 clusters are supported".to_owned() }
    }
}

impl Kind {
    pub const PORT: Self = Self::Number(1, 65535);

    /// The words that a form cycles through; empty for a field that is typed.
    pub fn choices(self) -> &'static [&'static str] {
        match self {
            Self::Bool => &["false", "true"],
            Self::Choice(choices) => choices,
            _ => &[],
        }
    }

    /// What is expected, in words that follow "is not".
    pub fn describe(self) -> String {
        match self {
            Self::Bool => "true or false",
            Self::PORT => "a port",
            Self::Number(least, most) => return format!("a number from {least} to {most}"),
            Self::Choice([only]) => only,
            Self::Choice(choices) => return format!("one of {}", choices.join(", ")),
            Self::Text => "a line of text",
            Self::Lines => "text",
            Self::Word => "one word",
            Self::Version => "a version such as 1.2.3",
            Self::KubeVersion => "a version such as 1.36.4",
            Self::Address => "an IPv4 address",
            Self::Cidr => "a range such as 10.0.0.0/16",
            Self::DnsName => "a DNS name",
            Self::Interface => "an interface name",
            Self::Path => "an absolute path",
            Self::LocalFile => "a file on this machine",
            Self::Url => "an http or https URL",
            Self::Digest => "a SHA-256 digest",
            Self::List => "a list",
            Self::Map => "a map",
            Self::Data => "a list or a map",
        }
        .to_owned()
    }

    /// The value in its one normal form: a bool, a number, a string, a list of strings, or data.
    pub fn accept(self, value: &Value) -> Result<Value, Fault> {
        let accepted = self.normal_form(value);
        if let (Self::Url, Err(_), Some(text)) = (self, &accepted, value.as_str()) {
            // The refusal quotes it.
            crate::secret::hide_login_in(text);
        }
        accepted
    }

    fn normal_form(self, value: &Value) -> Result<Value, Fault> {
        match self {
            Self::List => self.list(value),
            Self::Lines => value.is_string().then(|| value.clone()).ok_or_else(|| self.wrong()),
            Self::Map | Self::Data => match structured(value) {
                Some(data) if data.is_object() || (self == Self::Data && data.is_array()) => Ok(data),
                _ => Err(self.wrong()),
            },
            _ => {
                let text = scalar(value).ok_or_else(|| self.wrong())?;
                // A folded YAML scalar ends in a newline that nobody meant.
                let text = if self == Self::Text { text.trim_end_matches('\n') } else { text.trim() };
                one_line(text)?;
                if !matches!(self, Self::Text | Self::LocalFile) && names::is_placeholder(text) {
                    return Err(Fault { id: "placeholder-left", why: "is a placeholder".to_owned() });
                }
                self.scalar(text, value.is_f64())
            }
        }
    }

    fn wrong(self) -> Fault {
        Fault::invalid(format!("is not {}", self.describe()))
    }

    fn scalar(self, text: &str, float: bool) -> Result<Value, Fault> {
        let lower = || text.to_ascii_lowercase();
        let accepted: Option<Value> = match self {
            Self::Bool => truth(text).map(Value::from),
            Self::Number(least, most) => {
                text.parse::<u64>().ok().filter(|n| (least..=most).contains(n)).map(Value::from)
            }
            Self::Choice(choices) => choose(choices, text).map(Value::from),
            Self::Word => Some(word(text)?.into()),
            Self::Version => full_version(&lower()).map(Value::from),
            Self::KubeVersion => full_version(&lower()).or_else(|| minor(&lower(), float)).map(Value::from),
            // An IPv4 address that parses has only one spelling.
            Self::Address => Some(address(text).map(|_| text)?.into()),
            Self::Cidr if text.contains("::") => return Err(Fault::ipv6()),
            Self::Cidr => text.parse::<IpNet>().ok().map(|net| net.trunc().to_string().into()),
            Self::DnsName => {
                let lower = lower();
                let name = lower.trim_end_matches('.');
                match names::dns_fault(name) {
                    Some(why) => {
                        return Err(Fault {
                            id: "name-invalid",
                            why: format!("{why}, so it is no DNS name"),
                        });
                    }
                    None => Some(name.into()),
                }
            }
            Self::Interface => (word(text)?.len() <= 15 && !text.contains('/')).then(|| text.into()),
            Self::Path => {
                let plain =
                    !word(text)?.contains(['%', '\\', '*']) && !text.split('/').any(|part| part == "..");
                let path = text.trim_end_matches('/');
                (plain && path.starts_with('/')).then(|| path.into())
            }
            Self::Url => {
                if text.contains(|c: char| c.is_whitespace() || "\"\\`".contains(c)) {
                    return Err(Fault::hostile("holds a blank, a quote or a backslash"));
                }
                let web = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
                web.then(|| text.trim_end_matches('/').into())
            }
            Self::Digest => {
                let lower = lower();
                let hex = lower.strip_prefix("sha256:").unwrap_or(&lower);
                (hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit())).then(|| hex.into())
            }
            Self::Text | Self::Lines | Self::LocalFile | Self::List | Self::Map | Self::Data => {
                Some(text.into())
            }
        };
        accepted.ok_or_else(|| self.wrong())
    }

    fn list(self, value: &Value) -> Result<Value, Fault> {
        let items: Vec<String> = match (structured(value), value) {
            (Some(Value::Array(items)), _) => {
                items.iter().map(list_item).collect::<Option<_>>().ok_or_else(|| self.wrong())?
            }
            // Old Kubespray samples write `false` for an empty list.
            (_, Value::Bool(false)) => Vec::new(),
            (_, Value::String(text)) => text.split(',').map(str::to_owned).collect(),
            _ => return Err(self.wrong()),
        };
        let items = items.iter().map(|item| item.trim()).filter(|item| !item.is_empty());
        items.map(|item| one_line(item).map(Value::from)).collect()
    }
}

impl Setting {
    /// As [`Kind::accept`], knowing the words that this setting understands but does not offer.
    pub fn accept(&self, value: &Value) -> Result<Value, Fault> {
        match value.as_str().and_then(|text| choose(self.also, text)) {
            Some(word) => Ok(word.into()),
            None => self.kind.accept(value),
        }
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Ansible's `bool` filter, except that nonsense is `None`.
pub fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" | "y" => Some(true),
        "false" | "no" | "off" | "0" | "n" => Some(false),
        _ => None,
    }
}

/// Samples leave variables empty to say that they are not set.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

pub fn one_line(text: &str) -> Result<&str, Fault> {
    if text.contains(char::is_control) {
        return Err(Fault::hostile("holds a line break or a control character"));
    }
    Ok(text)
}

pub fn word(text: &str) -> Result<&str, Fault> {
    if one_line(text)?.starts_with('-') {
        Err(Fault::hostile("begins with a dash, so it would be read as an option"))
    } else if text.ends_with('\\')
        || text.contains(|c: char| c.is_whitespace() || "'\"`$;&|<>(){}".contains(c))
    {
        Err(Fault::hostile("holds a blank, a quote or a shell character"))
    } else {
        Ok(text)
    }
}

pub fn address(text: &str) -> Result<IpAddr, Fault> {
    match text.trim().parse::<IpAddr>() {
        Ok(address) if address.is_ipv4() => Ok(address),
        Ok(_) => Err(Fault::ipv6()),
        Err(_) if text.contains(char::is_alphabetic) => {
            Err(Fault { id: "address-expected", why: "is a name where an IP address is needed".to_owned() })
        }
        Err(_) => Err(Kind::Address.wrong()),
    }
}

fn choose(choices: &'static [&'static str], text: &str) -> Option<&'static str> {
    let plain = |word: &str| word.trim().to_ascii_lowercase().replace('_', "-");
    choices.iter().copied().find(|choice| plain(choice) == plain(text))
}

fn full_version(text: &str) -> Option<String> {
    semver::Version::parse(text.strip_prefix('v').unwrap_or(text)).ok().map(|version| version.to_string())
}

fn minor(text: &str, float: bool) -> Option<String> {
    let (major, minor) = text.strip_prefix('v').unwrap_or(text).trim_end_matches(".x").split_once('.')?;
    let (major, minor): (u8, u8) = (major.parse().ok()?, minor.parse().ok()?);
    // YAML reads an unquoted 1.30 as the number 1.3.
    Some(format!("{major}.{}", if float && minor < 10 { minor * 10 } else { minor }))
}

/// INI files and Jinja hand over lists and maps as text.
fn structured(value: &Value) -> Option<Value> {
    match value {
        Value::Array(_) | Value::Object(_) => Some(value.clone()),
        Value::String(text) if text.trim_start().starts_with(['[', '{']) || text.trim().contains('\n') => {
            serde_yaml::from_str::<Value>(text).ok().filter(|data| data.is_array() || data.is_object())
        }
        _ => None,
    }
}

/// Without quotes, YAML reads viya's `- range-global: a-b` as a map of one key.
fn list_item(item: &Value) -> Option<String> {
    match item {
        Value::Object(map) if map.len() == 1 => {
            map.iter().next().and_then(|(key, value)| Some(format!("{key}: {}", scalar(value)?)))
        }
        Value::Null => Some(String::new()),
        _ => scalar(item),
    }
}
