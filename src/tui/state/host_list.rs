//! Reads the hosts that somebody typed or pasted, in whatever form they had them.

use std::net::IpAddr;

use serde_json::Value;

use super::address::{Login, MOST, expand, is_address, is_host_name, too_many};
use crate::inventory::{self, mask};
use crate::spec::{Setting, setting};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewHost {
    pub name: Option<String>,
    /// An address, a DNS name, or a name from the SSH configuration.
    pub address: String,
    pub vars: Vec<(String, Value)>,
    pub groups: Vec<String>,
}

impl NewHost {
    pub fn var(&self, setting: &Setting) -> Option<&Value> {
        self.vars
            .iter()
            .find(|(name, _)| setting.spellings().any(|known| known == name))
            .map(|(_, value)| value)
    }

    pub fn port(&self) -> Option<u16> {
        self.var(setting::ANSIBLE_PORT).and_then(|port| port.to_string().trim_matches('"').parse().ok())
    }

    fn set(&mut self, setting: &Setting, value: Option<impl Into<Value>>) {
        self.vars.extend(value.map(|value| (setting.name.to_owned(), value.into())));
    }
}

/// What the lines so far have opened.
enum Section {
    None,
    Group(String),
    Children(String),
    /// A `Host` block of an SSH configuration, with the index of its host unless it is a pattern.
    Ssh(Option<usize>),
}

struct Parser<'a> {
    aliases: &'a [String],
    hosts: Vec<NewHost>,
    section: Section,
    /// Each parent group with a child.
    children: Vec<(String, String)>,
}

/// `aliases` are the names in the user's SSH configuration.
pub fn parse(text: &str, aliases: &[String]) -> Result<Vec<NewHost>, String> {
    let mut parser = Parser { aliases, hosts: Vec::new(), section: Section::None, children: Vec::new() };
    let has_lines = text.trim().contains('\n');
    for (index, line) in text.lines().enumerate() {
        let numbered = |why: String| if has_lines { format!("line {}: {why}", index + 1) } else { why };
        parser.line(line.trim_start_matches('\u{feff}').trim()).map_err(numbered)?;
        if parser.hosts.len() > MOST {
            return Err(too_many());
        }
    }
    let Parser { mut hosts, children, .. } = parser;
    for host in &mut hosts {
        let is_due = |groups: &[String], (parent, child): &&(String, String)| {
            groups.contains(child) && !groups.contains(parent)
        };
        while let Some((parent, _)) = children.iter().find(|pair| is_due(&host.groups, pair)) {
            host.groups.push(parent.clone());
        }
    }
    Ok(hosts)
}

impl Parser<'_> {
    fn line(&mut self, line: &str) -> Result<(), String> {
        let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let Some((&first, rest)) = words.split_first().filter(|_| !line.starts_with(';')) else {
            return Ok(());
        };
        let header =
            first.strip_prefix('[').and_then(|name| name.strip_suffix(']')).filter(|_| rest.is_empty());
        match (header.map(|name| name.split_once(':').unwrap_or((name, ""))), &self.section) {
            (Some((group, "")), _) => self.section = Section::Group(group.to_owned()),
            (Some((group, "children")), _) => self.section = Section::Children(group.to_owned()),
            (Some(_), _) => {
                return Err(format!(
                    "{first} holds no hosts: leave it out, or open the whole file with keelwright -i"
                ));
            }
            _ if first == "Host" && !rest.is_empty() => {
                let name = rest.iter().find(|name| is_host_name(name) || is_address(name));
                self.section = Section::Ssh(name.map(|_| self.hosts.len()));
                self.hosts.extend(name.map(|name| named(name, name)));
            }
            (None, Section::Ssh(at)) => {
                if let Some(host) = at.and_then(|at| self.hosts.get_mut(at)) {
                    ssh_option(host, &words.join(" "))?;
                }
            }
            (None, Section::Children(parent)) => self.children.push((parent.clone(), first.to_owned())),
            (None, Section::Group(_)) => self.ansible_line(line)?,
            _ if !first.contains('=') && rest.iter().any(|word| is_variable(word)) => {
                self.ansible_line(line)?
            }
            _ => words.join(" ").split([',', ';']).try_for_each(|item| self.item(item))?,
        }
        Ok(())
    }

    fn ansible_line(&mut self, line: &str) -> Result<(), String> {
        let Some(mut read) = inventory::host_line(line)? else { return Ok(()) };
        let is_address_var = |name: &String| setting::ANSIBLE_HOST.spellings().any(|known| known == name);
        let address =
            read.vars.iter().position(|(name, _)| is_address_var(name)).map(|at| read.vars.remove(at).1);
        let address = address.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        for name in &read.names {
            let mut host = named(checked(name)?, checked(address.as_ref().unwrap_or(name))?);
            let at = match self.hosts.iter().position(|known| known.name == host.name) {
                Some(at) => at,
                None => {
                    host.set(setting::ANSIBLE_PORT, read.port);
                    self.hosts.push(host);
                    self.hosts.len() - 1
                }
            };
            let known = &mut self.hosts[at];
            known.vars.retain(|(name, _)| read.vars.iter().all(|(again, _)| again != name));
            known.vars.extend(read.vars.iter().cloned());
            if let Some(address) = &address {
                known.address.clone_from(address);
            }
            if let Section::Group(group) = &self.section {
                known.groups.push(group.clone());
            }
        }
        Ok(())
    }

    /// A line of `/etc/hosts`, a name with its address, or a list of words.
    fn item(&mut self, item: &str) -> Result<(), String> {
        let words: Vec<&str> = item.split_whitespace().collect();
        let are_names = |names: &[&str]| !names.is_empty() && names.iter().all(|name| is_host_name(name));
        match (words.first().and_then(|word| word.parse::<IpAddr>().ok()), &words[..]) {
            // Every /etc/hosts has such lines for the machine itself.
            (Some(ip), [_, names @ ..]) if are_names(names) && (ip.is_loopback() || ip.is_ipv6()) => {}
            (Some(_), [address, names @ ..]) if are_names(names) => {
                self.hosts
                    .extend(names.iter().min_by_key(|name| name.len()).map(|name| named(name, address)));
            }
            (_, [name, address]) if is_host_name(name) && is_address(address) => {
                self.hosts.push(named(name, address))
            }
            _ => {
                for word in words {
                    let hosts = self.word(word)?;
                    self.hosts.extend(hosts);
                    if self.hosts.len() > MOST {
                        return Err(too_many());
                    }
                }
            }
        }
        Ok(())
    }

    /// `name=user@address:port`, where the name and the address may be ranges.
    fn word(&self, word: &str) -> Result<Vec<NewHost>, String> {
        if is_variable(word) {
            return Err(format!("{} is a variable: put the host's name before it", mask(word)));
        }
        let (names, rest) = word.split_once('=').map_or((None, word), |(names, rest)| (Some(names), rest));
        let login = Login::parse(rest)?;
        let addresses = match glob::Pattern::new(login.host) {
            Ok(pattern) if login.host.contains(['*', '?']) => {
                self.aliases.iter().filter(|alias| pattern.matches(alias)).cloned().collect()
            }
            _ => expand(login.host)?,
        };
        let names = match names.map(expand).transpose()? {
            _ if addresses.is_empty() => return Err(format!("no name in ~/.ssh/config matches {rest}")),
            Some(names) if names.len() == addresses.len() => names,
            Some(names) if names.len() == 1 => {
                (1..=addresses.len()).map(|n| format!("{}{n}", names[0])).collect()
            }
            Some(names) => {
                return Err(format!("{word} has {} names for {} addresses", names.len(), addresses.len()));
            }
            None => Vec::new(),
        };
        let host = |(index, address): (usize, &String)| {
            let name = match names.get(index) {
                Some(name) => Some(checked(name)?.to_owned()),
                None if is_address(address) => None,
                None => address.split('.').next().map(str::to_lowercase),
            };
            let mut host = NewHost { name, address: checked(address)?.to_owned(), ..NewHost::default() };
            host.set(setting::ANSIBLE_USER, login.user);
            host.set(setting::ANSIBLE_PORT, login.port);
            Ok(host)
        };
        addresses.iter().enumerate().map(host).collect()
    }
}

fn named(name: &str, address: &str) -> NewHost {
    NewHost { name: Some(name.to_owned()), address: address.to_owned(), ..NewHost::default() }
}

fn checked(word: &str) -> Result<&str, String> {
    let is_fine = is_address(word) || is_host_name(word);
    is_fine
        .then_some(word)
        .ok_or_else(|| format!("{} is neither an IPv4 address nor a host name", mask(word)))
}

/// `ip=192.0.2.1` is a variable, and `db=192.0.2.1` a host with its address.
fn is_variable(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.contains('_') || setting::named(name).is_some())
}

fn ssh_option(host: &mut NewHost, line: &str) -> Result<(), String> {
    let (keyword, value) = line.split_once([' ', '=']).ok_or_else(|| format!("{line} lacks its value"))?;
    let value = value.trim_matches([' ', '=', '"']);
    match keyword.to_lowercase().as_str() {
        "hostname" => host.address = checked(&value.replace("%h", &host.address))?.to_owned(),
        "user" => host.set(setting::ANSIBLE_USER, Some(value)),
        "port" => host.set(
            setting::ANSIBLE_PORT,
            Some(value.parse::<u16>().map_err(|_| format!("{value} is not a port"))?),
        ),
        "identityfile" => host.set(setting::ANSIBLE_SSH_PRIVATE_KEY_FILE, Some(value)),
        _ => {
            let option = format!("{keyword}={value}");
            let option = shlex::try_quote(&option).map_err(|error| error.to_string())?;
            let row = setting::ANSIBLE_SSH_EXTRA_ARGS;
            let earlier =
                host.var(row).and_then(Value::as_str).map(|text| format!("{text} ")).unwrap_or_default();
            host.vars.retain(|(name, _)| name != row.name);
            host.set(row, Some(format!("{earlier}-o {option}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let shown = |host: &NewHost| {
            let vars =
                host.vars.iter().map(|(name, value)| format!(",{}={value}", name.replace("ansible_", "")));
            let groups = host.groups.iter().map(|group| format!(",[{group}]"));
            format!(
                "{}={}{}",
                host.name.as_deref().unwrap_or(""),
                host.address,
                vars.chain(groups).collect::<String>()
            )
        };
        let aliases = ["k8s-a", "k8s-b", "git"].map(str::to_owned);
        parse(text, &aliases).unwrap().iter().map(shown).collect::<Vec<_>>().join(" ").replace('"', "")
    }

    #[test]
    fn lists_ranges_and_logins_are_read() {
        assert_eq!(read("192.0.2.1-2 192.0.2.9/24"), "=192.0.2.1 =192.0.2.2 =192.0.2.9");
        assert_eq!(read("192.0.2.255-192.0.3.0"), "=192.0.2.255 =192.0.3.0");
        assert_eq!(read("w[09:10].example"), "w09=w09.example w10=w10.example");
        assert_eq!(
            read("cp[1:2]=192.0.2.11-12 w=192.0.2.[21:22]"),
            "cp1=192.0.2.11 cp2=192.0.2.12 w1=192.0.2.21 w2=192.0.2.22"
        );
        assert_eq!(read("ops@192.0.2.11, a=192.0.2.11:2222"), "=192.0.2.11,user=ops a=192.0.2.11,port=2222");
        assert_eq!(read("ssh://me@corp@w[1:2]:22"), "w1=w1,user=me@corp,port=22 w2=w2,user=me@corp,port=22");
        assert_eq!(read("k8s-*"), "k8s-a=k8s-a k8s-b=k8s-b");
    }

    #[test]
    fn a_whole_hosts_file_gives_only_the_other_machines() {
        let file = "\u{feff}127.0.0.1 localhost\n::1 ip6-localhost ip6-loopback\n\n# rack 4, old\n192.0.2.1 a.example a # old, b\nb 192.0.2.2,c=192.0.2.3";
        assert_eq!(read(file), "a=192.0.2.1 b=192.0.2.2 c=192.0.2.3");
    }

    #[test]
    fn ansibles_lines_keep_their_variables_and_groups() {
        assert_eq!(read("cp1 ansible_host=192.0.2.11 ip=192.0.2.11"), "cp1=192.0.2.11,ip=192.0.2.11");
        assert_eq!(read("w:2222 ansible_ssh_common_args='-J a,b'"), "w=w,port=2222,ssh_common_args=-J a,b");
        let file = "a ansible_ssh_host=192.0.2.1 ansible_port=22\n[kube_control_plane]\na\n[etcd:children]\nkube_control_plane\n[kube_node]\nw[1:2]";
        assert_eq!(
            read(file),
            "a=192.0.2.1,port=22,[kube_control_plane],[etcd] w1=w1,[kube_node] w2=w2,[kube_node]"
        );
    }

    #[test]
    fn blocks_of_an_ssh_configuration_lose_no_option() {
        let file = "Host *\n  Compression yes\nHost a a.example\n  HostName 192.0.2.1\n  User ops\n  ProxyJump gate\n  Port=2222";
        assert_eq!(read(file), "a=192.0.2.1,user=ops,ssh_extra_args=-o 'ProxyJump=gate',port=2222");
    }

    #[test]
    fn what_is_no_host_is_refused_with_its_line() {
        let halves = [
            "192.0.2",
            "192.0.2.300",
            "192.0.2.9-1",
            "10.0.0.0-11.0.0.0",
            "a[1:",
            "192.0.2.0/24",
            "a:0",
            "nas-*",
        ];
        let others = [
            "-oProxyCommand=x",
            "$(x)",
            "ansible_host=192.0.2.1",
            "a[1:3]=192.0.2.1-2",
            "a ansible_host=-x",
            "u:pw@a",
        ];
        for text in halves.into_iter().chain(others) {
            assert!(parse(text, &[]).is_err(), "{text}");
        }
        assert!(parse("a\n\n[all:vars]\nb=c", &[]).unwrap_err().starts_with("line 3: "));
    }
}
