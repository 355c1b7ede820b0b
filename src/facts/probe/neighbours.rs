//! Whether addresses are in use, asked from a host on their network.

use std::net::IpAddr;

use crate::ssh::{Error, Link, script};

#[derive(Clone, Debug, PartialEq)]
pub struct Occupant {
    pub address: IpAddr,
    /// Known where it is on the asking host's own link.
    pub mac: Option<String>,
}

/// Those of `addresses` that something answers for. On the host's own link no firewall can hide one.
pub async fn occupants(link: &Link, addresses: &[IpAddr]) -> Result<Vec<Occupant>, Error> {
    let output = link.run(script!("neighbours.sh").args(addresses)).await?;
    let mut found: Vec<Occupant> = output
        .stdout
        .lines()
        .filter_map(|line| {
            let mut words = line.split(' ');
            let address = words.next()?.parse().ok().filter(|address| addresses.contains(address))?;
            Some(Occupant { address, mac: words.next().map(crate::text::inert) })
        })
        .collect();
    found.sort_by_key(|occupant| occupant.address);
    found.dedup_by_key(|occupant| occupant.address);
    Ok(found)
}
