//! The choice of ports, of their GIDs, and of the interface for the set-up.

use std::net::IpAddr;
use std::sync::Arc;

use ginproof_seams::PointerType;
use ginproof_seams::verbs::{DeviceInfo, Gid, Ibv, Interface, LinkLayer, PortInfo};

use super::error::Error;
use super::nic::Nic;
use super::settings::{Family, Settings};

/// A port that the plugin can use, which the host knows as a device.
#[derive(Clone)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub card: DeviceInfo,
    pub info: PortInfo,
    pub gid: Gid,
    pub pointer_support: PointerType,
}

/// A port, or why it can't be used.
pub struct ExaminedPort {
    name: String,
    pub port: Result<Port, String>,
}

/// Whether the verbs plugin can use one port.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerbsPort {
    /// Such as `mlx5_0:1`; only the card's name if that could not be examined.
    pub name: String,
    /// Whether the plugin offers it as a device.
    pub usable: bool,
    /// Its network, speed and address, or why it is not used.
    pub detail: String,
}

impl ExaminedPort {
    pub fn report(&self) -> VerbsPort {
        let detail = match &self.port {
            Ok(Port { info, gid, .. }) => {
                let (link, gigabits) = (info.link_layer, f64::from(info.speed) / 1000.0);
                let (index, address) = (gid.index, gid.address.to_canonical());
                format!("{link}, {gigabits} Gb/s, GID {index} ({address})")
            }
            Err(reason) => format!("not used: {reason}"),
        };
        VerbsPort {
            name: self.name.clone(),
            usable: self.port.is_ok(),
            detail,
        }
    }
}

pub fn examine_all<I: Ibv + 'static>(
    ibv: &Arc<I>,
    settings: &Settings,
) -> Result<Vec<ExaminedPort>, Error> {
    let devices = ibv.devices().map_err(Error::to("list the devices"))?;
    // One broken card must not hide the others.
    let examined = devices.into_iter().flat_map(|name| {
        examine(ibv, settings, &name).unwrap_or_else(|error| {
            let port = Err(error.to_string());
            vec![ExaminedPort { name, port }]
        })
    });
    Ok(examined.collect())
}

fn examine<I: Ibv + 'static>(
    ibv: &Arc<I>,
    settings: &Settings,
    device: &str,
) -> Result<Vec<ExaminedPort>, Error> {
    let (nic, _owner) = Nic::open(ibv, device)?;
    let card = (ibv.query_device(nic.context)).map_err(Error::to("query the device"))?;
    let kinds = [
        (card.peer_memory, PointerType::DEVICE),
        (nic.takes_dmabuf(), PointerType::DMABUF),
    ];
    let kinds = kinds.iter().filter(|(supported, _)| *supported);
    // ginproof: skip the bits are disjoint
    let pointer_support =
        PointerType(kinds.fold(PointerType::HOST.0, |mask, (_, kind)| mask | kind.0));

    let judge = |number| {
        let require = |holds: bool, reason: &str| holds.then_some(()).ok_or(reason.to_owned());
        require(
            settings.ports.admits(device, Some(number)),
            "NCCL_IB_HCA leaves it out",
        )?;
        require(card.atomics, "it has no atomics, which signals need")?;
        let failed = |errno| Error::Verb("query the port", errno).to_string();
        let info = ibv.query_port(nic.context, number).map_err(failed)?;
        require(info.active, "it is down")?;
        let gids = ibv.query_gids(nic.context, number).map_err(failed)?;
        Ok(Port {
            device: device.to_owned(),
            number,
            card: card.clone(),
            info,
            gid: gid(&gids, info.link_layer, settings)?,
            pointer_support,
        })
    };
    let examined = (1..=card.ports).map(|number| ExaminedPort {
        name: format!("{device}:{number}"),
        port: judge(number),
    });
    Ok(examined.collect())
}

/// The GID that the settings name, or else the first in the address range that is most widely
/// routable. If none is in the range it is the first of all, as in NCCL.
fn gid(gids: &[Gid], link_layer: LinkLayer, settings: &Settings) -> Result<Gid, String> {
    if let Some(index) = settings.gid_index {
        let named = gids.iter().copied().find(|gid| gid.index == index);
        return named.ok_or(format!(
            "it has no GID {index}, which NCCL_IB_GID_INDEX names"
        ));
    }
    let range = (settings.gid_range).filter(|_| link_layer == LinkLayer::Ethernet);
    let is_in_range = |gid: &&Gid| range.is_none_or(|it| it.contains(&gid.address.to_canonical()));
    let drawbacks = |gid: &&Gid| {
        (
            gid.roce_v2 != settings.roce_v2,
            gid.address.is_unicast_link_local(),
            Family::of(gid.address.into()) != settings.gid_family,
        )
    };
    let best = gids.iter().filter(is_in_range).min_by_key(drawbacks);
    best.or(gids.first()).copied().ok_or("it has no GID".into())
}

/// In NCCL's order: InfiniBand's interfaces, the machine's other ones, and only then
/// those that other machines can't reach.
pub fn interface(ibv: &impl Ibv, settings: &Settings) -> Result<Interface, Error> {
    let interfaces = ibv.interfaces().map_err(Error::to("list the interfaces"))?;
    let fits = |Interface { name, address }: &Interface| {
        // A link-local address needs a scope id, which is meaningless on another machine.
        let scoped = matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
        let family = settings.socket_family;
        !scoped
            && family.is_none_or(|family| family == Family::of(*address))
            && settings.interfaces.admits(name, None)
    };
    let drawbacks = |Interface { name, address }: &Interface| {
        let bridge = name.starts_with("docker") || name.starts_with("virbr");
        (
            name == "lo",
            bridge,
            !name.starts_with("ib"),
            address.is_ipv6(),
        )
    };
    let best = interfaces.into_iter().filter(fits).min_by_key(drawbacks);
    best.ok_or(Error::NoInterface)
}
