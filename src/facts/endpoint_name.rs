//! Where the endpoint's name comes from when DNS does not know it.

use std::net::IpAddr;

use super::Survey;

impl Survey {
    /// The line that a new node's `/etc/hosts` is to have: the one that the inventory asks for, or
    /// else the one through which a running cluster's members know the name.
    pub fn hosts_file_entry(&self) -> Option<(String, IpAddr)> {
        let name = &self.layout.endpoint_host;
        if name.parse::<IpAddr>().is_ok() || ["", "localhost"].contains(&name.as_str()) {
            return None;
        }
        let endpoint = &self.spec.endpoint;
        let only_control_plane = || self.layout.control_planes().next().map(|node| node.access_ip);
        let asked = || endpoint.address.or_else(|| only_control_plane().filter(|_| self.live().is_none()));
        let address =
            endpoint.write_hosts_file.then(asked).flatten().or_else(|| self.as_members_have_it(name))?;
        Some((name.clone(), address))
    }

    /// Workers first, as a control plane may lead the name to itself.
    fn as_members_have_it(&self, name: &str) -> Option<IpAddr> {
        self.live()?;
        let mut listed: Vec<_> = (self.spec.nodes())
            .filter_map(|host| {
                Some((host, look_up(self.facts.get(&host.name)?.texts.get("/etc/hosts")?, name)?))
            })
            .collect();
        listed.sort_by_key(|(host, _)| host.roles.control_plane);
        listed.into_iter().find(|(host, _)| self.is_member(&host.name)).map(|(_, address)| address)
    }
}

fn look_up(hosts_file: &str, name: &str) -> Option<IpAddr> {
    hosts_file.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address: IpAddr = words.next()?.parse().ok()?;
        (!address.is_loopback() && words.any(|word| word.eq_ignore_ascii_case(name))).then_some(address)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_loopback_lines_are_passed_over() {
        let file = "# 192.0.2.1 api\n127.0.1.1 api\n192.0.2.2 x # api\n192.0.2.100\tlb API\n";
        assert_eq!(look_up(file, "api"), "192.0.2.100".parse().ok());
        assert_eq!(look_up(file, "ap"), None);
    }
}
