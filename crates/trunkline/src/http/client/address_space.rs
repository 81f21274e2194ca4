//! Whether a host is on loopback, a private network or the internet. Against request forgery
//! (SSRF), a URL that a server supplies may not lead to a nearer space than that server's own.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};
#[cfg(any(feature = "auth", test))]
use url::{Host, Url};

/// From the nearest to the farthest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AddressSpace {
    #[default]
    Loopback,
    Private,
    Public,
}

impl AddressSpace {
    /// The space of a URL's host, if it is an IP address or `localhost`.
    #[cfg(any(feature = "auth", test))]
    pub(crate) fn of_literal(url: &Url) -> Option<Self> {
        match url.host()? {
            Host::Ipv4(ip) => Some(Self::of(ip.into())),
            Host::Ipv6(ip) => Some(Self::of(ip.into())),
            Host::Domain(name) => {
                let last_label = name.trim_end_matches('.').rsplit('.').next();
                (last_label == Some("localhost")).then_some(Self::Loopback)
            }
        }
    }

    pub(super) fn of(ip: IpAddr) -> Self {
        match ip.to_canonical() {
            IpAddr::V4(ip) => match ip.octets() {
                [0 | 127, ..] => Self::Loopback,
                // Carrier-grade NAT, the IETF's own, benchmarking, multicast and reserved.
                [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [224..=255, ..] => {
                    Self::Private
                }
                _ if ip.is_private() || ip.is_link_local() => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(ip) => match ip.segments() {
                [0, 0, 0, 0, 0, 0, ..] => Self::Loopback,
                // NAT64 and 6to4 stand for the IPv4 address within.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    Self::of(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
                }
                [0x2000..0x4000, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AddressSpace::{Loopback, Private, Public};
    use super::*;

    #[test]
    fn every_spelling_of_a_near_host_is_near() {
        let spaces = [
            (Loopback, "127.0.0.1 127.9.9.9 0.0.0.0 2130706433 0x7f.1 localhost a.localhost."),
            (Loopback, "[::1] [::] [::ffff:127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::]"),
            (Private, "10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 224.0.0.1"),
            (Private, "[fd00::1] [fe80::1] [::ffff:10.0.0.1] [64:ff9b::a00:1]"),
            (Public, "203.0.113.7 172.32.0.1 [2001:db8::1] [64:ff9b::cb00:7107]"),
        ];
        for (space, hosts) in spaces {
            for host in hosts.split(' ') {
                let url = Url::parse(&format!("https://{host}/")).unwrap();
                assert_eq!(AddressSpace::of_literal(&url), Some(space), "{host}");
            }
        }
    }
}
