//! The variables. They have the names and meanings of NCCL's own InfiniBand back end.

use ginproof_seams::params::{Param, Params};
use ipnet::IpNet;

use super::error::Error;

const MAX_BATCH: i64 = 64;

const BATCH: Param = Param {
    name: "NCCL_RMA_IB_WR_BATCHSIZE",
    default: MAX_BATCH,
};

const DISABLE: Param = Param {
    name: "NCCL_IB_DISABLE",
    default: 0,
};

const RELAXED_ORDERING: Param = Param {
    name: "NCCL_IB_PCI_RELAXED_ORDERING",
    default: 2, // ginproof: skip NCCL's default, and every number but 0 means the same
};

pub const MAX_SERVICE_LEVEL: u8 = 15;

pub struct Settings {
    /// The most work requests in one chain.
    pub batch: usize,
    pub relaxed_ordering: bool,
    pub timeout: u8,
    pub retries: u8,
    pub pkey_index: u8,
    pub service_level: Option<u8>,
    pub traffic_class: Option<u8>,
    pub ports: Filter,
    pub gid_index: Option<u8>,
    pub gid_family: Family,
    pub gid_range: Option<IpNet>,
    pub roce_v2: bool,
    pub interfaces: Filter,
    pub socket_family: Option<Family>,
}

impl Settings {
    pub fn read(params: &dyn Params) -> Result<Self, Error> {
        if DISABLE.read(params) != 0 {
            return Err(Error::Disabled);
        }
        let gid_family = Family::read(params, "NCCL_IB_ADDR_FAMILY")?.unwrap_or(Family::Ipv4);
        Ok(Self {
            batch: BATCH.read(params).clamp(2, MAX_BATCH) as usize,
            relaxed_ordering: RELAXED_ORDERING.read(params) != 0,
            timeout: number(params, "NCCL_IB_TIMEOUT", 31)?.unwrap_or(20),
            retries: number(params, "NCCL_IB_RETRY_CNT", 7)?.unwrap_or(7),
            pkey_index: number(params, "NCCL_IB_PKEY", u8::MAX)?.unwrap_or(0),
            service_level: number(params, "NCCL_IB_SL", MAX_SERVICE_LEVEL)?,
            traffic_class: match number(params, "NCCL_GIN_IB_TC", u8::MAX)? {
                None => number(params, "NCCL_IB_TC", u8::MAX)?,
                for_gin => for_gin,
            },
            ports: Filter::read(params, "NCCL_IB_HCA")?,
            gid_index: number(params, "NCCL_IB_GID_INDEX", u8::MAX)?,
            gid_family,
            gid_range: address_range(params, gid_family),
            roce_v2: wants_roce_v2(params)?,
            interfaces: Filter::read(params, "NCCL_SOCKET_IFNAME")?,
            socket_family: Family::read(params, "NCCL_SOCKET_FAMILY")?,
        })
    }
}

/// `None` if it is unset, which is also what -1 means.
fn number(params: &dyn Params, name: &'static str, max: u8) -> Result<Option<u8>, Error> {
    match (Param { name, default: -1 }).read(params) {
        -1 => Ok(None),
        value if (0..=max.into()).contains(&value) => Ok(Some(value as u8)),
        value => Err(bad(name, &value.to_string(), &format!("from 0 to {max}"))),
    }
}

fn wants_roce_v2(params: &dyn Params) -> Result<bool, Error> {
    let name = "NCCL_IB_ROCE_VERSION_NUM";
    match (Param { name, default: 2 }).read(params) {
        1 => Ok(false),
        2 => Ok(true),
        other => Err(bad(name, &other.to_string(), "1 or 2")),
    }
}

/// NCCL goes on without a range that it can't read, so a job may well have one.
fn address_range(params: &dyn Params, family: Family) -> Option<IpNet> {
    let name = "NCCL_IB_ADDR_RANGE";
    let text = params.get(name).filter(|text| !text.trim().is_empty())?;
    let range = text.trim().parse().ok();
    let range = range.filter(|range: &IpNet| Family::of(range.addr()) == family);
    if range.is_none() {
        let expected = "an ADDRESS/BITS of the family that NCCL_IB_ADDR_FAMILY names";
        tracing::warn!("RMA/Verbs: {}; ignored", bad(name, &text, expected));
    }
    range
}

fn bad(name: &'static str, text: &str, expected: &str) -> Error {
    Error::Setting {
        name,
        text: text.to_owned(),
        expected: expected.to_owned(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    fn read(params: &dyn Params, name: &'static str) -> Result<Option<Self>, Error> {
        match params.get(name).unwrap_or_default().trim() {
            "" => Ok(None),
            "AF_INET" => Ok(Some(Self::Ipv4)),
            "AF_INET6" => Ok(Some(Self::Ipv6)),
            text => Err(bad(name, text, "AF_INET or AF_INET6")),
        }
    }

    pub fn of(address: std::net::IpAddr) -> Self {
        if address.to_canonical().is_ipv4() {
            Self::Ipv4
        } else {
            Self::Ipv6
        }
    }
}

/// A list such as `^=mlx5_0:1,mlx5_2`: prefixes, or whole names after `=`, each with a
/// port or not. After `^` they are what is left out.
pub struct Filter {
    excludes: bool,
    exact: bool,
    entries: Vec<(String, Option<u8>)>,
}

impl Filter {
    fn read(params: &dyn Params, name: &'static str) -> Result<Self, Error> {
        let text = params.get(name).unwrap_or_default();
        let (excludes, list) = marked(text.trim(), '^');
        let (exact, list) = marked(list, '=');
        let entry = |entry: &str| {
            // NCCL reads a rail and a plane after the port, which choose nothing.
            let mut fields = entry.split(':');
            let device = fields.next().unwrap_or_default().to_owned();
            let port = fields.next().filter(|port| !port.is_empty());
            let port = port.map(str::parse).transpose();
            Ok((
                device,
                port.map_err(|_| bad(name, &text, "a list of NAME[:PORT]"))?,
            ))
        };
        let entries = list.split(',').map(str::trim);
        let entries = entries.filter(|entry| !entry.is_empty()).map(entry);
        Ok(Self {
            excludes,
            exact,
            entries: entries.collect::<Result<_, Error>>()?,
        })
    }

    /// Interfaces have no `port`.
    pub fn admits(&self, name: &str, port: Option<u8>) -> bool {
        let names = |(wanted, wanted_port): &(String, Option<u8>)| {
            let same = if self.exact {
                name == wanted
            } else {
                name.starts_with(wanted)
            };
            same && wanted_port
                .zip(port)
                .is_none_or(|(wanted, port)| wanted == port)
        };
        self.entries.is_empty() || self.entries.iter().any(names) != self.excludes
    }
}

fn marked(text: &str, mark: char) -> (bool, &str) {
    text.strip_prefix(mark)
        .map_or((false, text), |rest| (true, rest))
}
