//! Lists of nodes: Slurm's `gpu[01-16,20]`, or `HOST[:PORT]` joined by commas.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;

use axum::http::uri::{Authority, Uri};

use crate::model::hostlist::{self, LONGEST_NAME};
use crate::model::text::clean;

const PORT: u16 = 19841;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// As it was given.
    pub name: String,
    /// Where its routes are, with no slash at the end.
    pub url: String,
}

impl Host {
    /// `[https://]HOST[:PORT]`.
    pub fn new(name: &str) -> Result<Self, String> {
        let (scheme, address) = name.split_once("://").unwrap_or(("http", name));
        let address = address.strip_suffix('/').unwrap_or(address);
        if address.contains('@') {
            return Err(
                "a password does not belong in an address; put it in --http.config.file".into()
            );
        }
        let is_bare_ipv6 = address.parse::<Ipv6Addr>().is_ok();
        let address = if is_bare_ipv6 { format!("[{address}]") } else { address.into() };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
        let is_usable = ["http", "https"].contains(&scheme)
            && name.len() <= LONGEST_NAME
            && address.chars().all(is_plain);
        let url = address
            .parse::<Authority>()
            .ok()
            .filter(|it| is_usable && !it.host().is_empty())
            .and_then(|it| {
                let port = if it.host() == address { PORT } else { it.port_u16()? };
                Some(format!("{scheme}://{}:{port}", it.host()))
            });
        // An `Authority` may have text before its `[`, and its host is then no host by itself.
        let url = url.filter(|url| url.parse::<Uri>().is_ok());
        let url = url.ok_or_else(|| format!("{:?} is not HOST or HOST:PORT", clean(name)))?;
        Ok(Self { name: name.into(), url })
    }
}

/// Each node once, in the order given.
pub fn parse(list: &str) -> Result<Vec<Host>, String> {
    let names = hostlist::names(list)?;
    let mut hosts = names.iter().map(|name| Host::new(name)).collect::<Result<Vec<_>, _>>()?;
    let mut seen = BTreeSet::new();
    hosts.retain(|host| seen.insert(host.url.clone()));
    if hosts.is_empty() { Err("it names no node".into()) } else { Ok(hosts) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn names(list: &str) -> String {
        let hosts = parse(list).map(|all| Vec::from_iter(all.into_iter().map(|host| host.name)));
        hosts.map_or_else(|error| error, |all| all.join(" "))
    }

    #[test]
    fn lists_are_read_as_slurm_reads_them() {
        for (list, expected) in [
            ("gpu[08-10,3]", "gpu08 gpu09 gpu10 gpu3"),
            ("a[9-10],b", "a9 a10 b"),
            ("r[1-2]n[01-02].lab", "r1n01.lab r1n02.lab r2n01.lab r2n02.lab"),
            ("a\r\nb a:19841\n", "a b"),
            ("127.0.0.1:[9001-9002]", "127.0.0.1:9001 127.0.0.1:9002"),
            ("[::1]:9000,::2", "[::1]:9000 ::2"),
            ("gpu[3-1]", "\"3-1\" is no range such as 01-16"),
            ("gpu[1-", "a [ is never closed"),
            ("a/b", "\"a/b\" is not HOST or HOST:PORT"),
            ("a:70000", "\"a:70000\" is not HOST or HOST:PORT"),
            ("h[::1]:9", "\"h[::1]:9\" is not HOST or HOST:PORT"),
            (",", "it names no node"),
            ("a[0-4294967295]", "it names more than the limit of 4096 nodes"),
            ("a[0-99]b[0-99]", "it names more than the limit of 4096 nodes"),
        ] {
            assert_eq!(names(list), expected, "{list}");
        }
        assert!(!names("me:secret@gpu1").contains("secret"));
    }

    #[test]
    fn a_host_gets_the_usual_port_and_plain_http() {
        let urls =
            ["gpu1", "https://gpu1:9", "::1"].map(|name| Host::new(name).map(|host| host.url));
        assert_eq!(
            urls.map(Result::unwrap),
            ["http://gpu1:19841", "https://gpu1:9", "http://[::1]:19841"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_range_has_each_of_its_numbers(low in 0..500_u32, more in 0..40_u32) {
            let expected = Vec::from_iter((low..=low + more).map(|number| format!("n{number:03}")));
            prop_assert_eq!(names(&format!("n[{low:03}-{:03}]", low + more)), expected.join(" "));
        }

        #[test]
        fn any_text_gives_plain_addresses_or_an_error(list in r"[\[\]a0-9,:/@ é-]{0,24}") {
            for host in parse(&list).unwrap_or_default() {
                let url: Uri = host.url.parse().expect("an address");
                prop_assert!(url.port().is_some() && url.path() == "/");
            }
        }
    }
}
