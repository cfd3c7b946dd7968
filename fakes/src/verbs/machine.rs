//! The fake's hardware, which a test may rebuild.

use std::net::{Ipv4Addr, Ipv6Addr};

use ginproof_seams::verbs::{DeviceInfo, Gid, Interface, LinkLayer, Path, PortInfo};

/// What the fake verbs find.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// By default one, `Card::roce("roce0", 1)`. All are on one fabric.
    pub cards: Vec<Card>,
    /// By default only `lo`. Sockets are real, so keep to addresses on loopback.
    pub interfaces: Vec<Interface>,
    /// How many more work requests the fabric executes; `None`, the default, for all.
    /// A queue pair's requests are executed when its completion queue is polled.
    pub request_budget: Option<usize>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            cards: vec![Card::roce("roce0", 1)],
            interfaces: vec![Interface {
                name: "lo".into(),
                address: Ipv4Addr::LOCALHOST.into(),
            }],
            request_budget: None,
        }
    }
}

/// One device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Card {
    /// Its name.
    pub name: String,
    /// What it can do. The number of ports is taken from `ports`.
    pub info: DeviceInfo,
    /// Its ports.
    pub ports: Vec<Port>,
    /// Whether it registers DMA-BUFs.
    pub dmabuf: bool,
}

/// One port of a [`Card`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Port {
    /// Its state.
    pub info: PortInfo,
    /// Its GID table.
    pub gids: Vec<Gid>,
}

impl Card {
    /// A card that can do everything, with one InfiniBand port whose LID is `number`.
    pub fn infiniband(name: &str, number: u8) -> Self {
        let mut info = DeviceInfo::default();
        info.guid = 0x1000 + u64::from(number);
        info.pci_path = Some(format!("/sys/devices/pci0000:00/0000:00:{number:02x}.0"));
        (info.max_work_requests, info.max_completions) = (32_768, 65_536);
        (info.max_reads_sent, info.max_reads_served) = (16, 16);
        (info.atomics, info.peer_memory) = (true, true);

        let mut port = PortInfo::default();
        (port.active, port.lid, port.speed) = (true, number.into(), 200_000);
        (port.mtu, port.max_message) = (4096, 1 << 30);
        let gid = Gid {
            index: 0,
            address: Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, number.into()),
            roce_v2: false,
        };
        Self {
            name: name.to_owned(),
            info,
            ports: vec![Port {
                info: port,
                gids: vec![gid],
            }],
            dmabuf: true,
        }
    }

    /// The same on Ethernet. As on real cards, it has a link-local GID and an IPv4 one,
    /// 192.0.2.`number`, each for both versions of RoCE.
    pub fn roce(name: &str, number: u8) -> Self {
        let mut card = Self::infiniband(name, number);
        let port = &mut card.ports[0];
        (port.info.link_layer, port.info.lid, port.info.mtu) = (LinkLayer::Ethernet, 0, 1024);
        let ipv4 = Ipv4Addr::new(192, 0, 2, number).to_ipv6_mapped();
        let addresses = [port.gids[0].address, ipv4];
        let gid = |index: u8| Gid {
            index,
            address: addresses[usize::from(index / 2)],
            roce_v2: index % 2 == 1,
        };
        port.gids = (0..4).map(gid).collect();
        card
    }

    pub(super) fn port(&self, number: u8) -> Option<&Port> {
        self.ports.get(usize::from(number).checked_sub(1)?)
    }
}

impl Port {
    /// Whether this port can send on `path`.
    pub(super) fn can_take(&self, path: Path) -> bool {
        let routed = match path.route {
            Some(route) => self.gids.iter().any(|gid| gid.index == route.source),
            None => self.info.link_layer == LinkLayer::InfiniBand && !self.info.needs_route,
        };
        routed && path.mtu <= self.info.mtu && path.service_level < 16
    }

    /// Whether packets on `path` arrive here.
    pub(super) fn is_end_of(&self, path: Path) -> bool {
        let has = |address| self.gids.iter().any(|gid| gid.address == address);
        self.info.active
            && (self.info.link_layer == LinkLayer::Ethernet || path.lid == self.info.lid)
            && (path.route).map_or(!self.info.needs_route, |route| has(route.destination))
    }
}
