//! Between the seam's values and libibverbs' records.

use super::records::*;
use crate::verbs::{Access, LinkLayer, Opcode, Path, PortInfo, Transition, WorkRequest};

const ACCESS_REMOTE: u32 = ACCESS_REMOTE_WRITE | ACCESS_REMOTE_READ | ACCESS_REMOTE_ATOMIC;

/// Mbit/s of one lane, by the bit that is set in the speed: SDR to XDR.
const LANE_SPEEDS: [i32; 9] = [
    2_500, 5_000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000,
];

/// Lanes, by the bit that is set in `active_width`.
const LANES: [i32; 5] = [1, 4, 8, 12, 2];

pub fn port_info(port: &PortAttr) -> PortInfo {
    let by_bit =
        |table: &[i32], mask: u32| *table.get(mask.trailing_zeros() as usize).unwrap_or(&0);
    let speed = match port.active_speed_ex {
        0 => port.active_speed.into(),
        extended => extended,
    };
    PortInfo {
        active: port.state == PORT_ACTIVE,
        link_layer: match port.link_layer {
            LINK_LAYER_ETHERNET => LinkLayer::Ethernet,
            _ => LinkLayer::InfiniBand,
        },
        lid: port.lid,
        needs_route: port.flags & QPF_GRH_REQUIRED != 0,
        mtu: 256 << port.active_mtu.saturating_sub(MTU_256),
        max_message: port.max_msg_sz,
        speed: by_bit(&LANE_SPEEDS, speed) * by_bit(&LANES, port.active_width.into()),
    }
}

pub fn access(access: Access) -> u32 {
    let flag = |wanted, flag| if wanted { flag } else { 0 };
    ACCESS_LOCAL_WRITE
        | flag(access.remote, ACCESS_REMOTE)
        | flag(access.relaxed_ordering, ACCESS_RELAXED_ORDERING)
}

/// The attributes, and the mask of those that count. Packets are numbered from 0, and
/// nothing is sent that could find its receiver not ready, so those fields stay 0.
pub fn transition(transition: Transition) -> (QpAttr, u32) {
    let mut attr = QpAttr::default();
    let mask = match transition {
        Transition::Init { port, pkey_index } => {
            attr.qp_state = QPS_INIT;
            attr.port_num = port;
            attr.pkey_index = pkey_index;
            attr.qp_access_flags = ACCESS_REMOTE;
            QP_PORT | QP_PKEY_INDEX | QP_ACCESS_FLAGS
        }
        Transition::ReadyToReceive { peer, path, reads } => {
            attr.qp_state = QPS_RTR;
            attr.dest_qp_num = peer;
            attr.ah_attr = address(path);
            attr.path_mtu = MTU_256 + (path.mtu / 256).trailing_zeros();
            attr.max_dest_rd_atomic = reads;
            QP_DEST_QPN | QP_AV | QP_PATH_MTU | QP_MAX_DEST_RD_ATOMIC | QP_RQ_PSN | QP_MIN_RNR_TIMER
        }
        Transition::ReadyToSend {
            timeout,
            retries,
            reads,
        } => {
            attr.qp_state = QPS_RTS;
            attr.timeout = timeout;
            attr.retry_cnt = retries;
            attr.max_rd_atomic = reads;
            QP_TIMEOUT | QP_RETRY_CNT | QP_MAX_QP_RD_ATOMIC | QP_SQ_PSN | QP_RNR_RETRY
        }
    };
    (attr, QP_STATE | mask)
}

fn address(path: Path) -> AhAttr {
    let mut address = AhAttr::default();
    address.port_num = path.port;
    address.dlid = path.lid;
    address.sl = path.service_level;
    if let Some(route) = path.route {
        address.is_global = 1;
        address.sgid_index = route.source;
        address.dgid = route.destination.octets();
        address.traffic_class = route.traffic_class;
        address.hop_limit = u8::MAX;
    }
    address
}

/// Without the links to the next request and to the local bytes.
#[inline]
pub fn work(request: &WorkRequest) -> (SendWr, Sge) {
    let mut work = SendWr::EMPTY;
    work.wr_id = request.id;
    // To some devices an entry of length 0 is one of 2 GiB.
    work.num_sge = (request.length != 0).into();
    work.send_flags = if request.signaled { SEND_SIGNALED } else { 0 };
    work.remote_addr = request.remote.address;
    let rkey = request.remote.key;
    (work.opcode, work.operand) = match request.opcode {
        Opcode::Write => (WR_RDMA_WRITE, Operand { rkey }),
        Opcode::Read => (WR_RDMA_READ, Operand { rkey }),
        Opcode::FetchAdd(compare_add) => {
            work.atomic_rkey = rkey;
            (WR_ATOMIC_FETCH_AND_ADD, Operand { compare_add })
        }
    };
    let bytes = Sge {
        addr: request.local.address,
        length: request.length,
        lkey: request.local.key,
    };
    (work, bytes)
}

/// What Soft-RoCE can't show.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_infiniband_port_is_read_with_its_speed() {
        let mut port = PortAttr::default();
        (port.link_layer, port.flags, port.active_mtu) = (1, QPF_GRH_REQUIRED, 5);
        (port.active_speed, port.active_width) = (128, 2);
        let info = port_info(&port);
        assert_eq!(info.link_layer, LinkLayer::InfiniBand);
        assert_eq!(
            (info.speed, info.mtu, info.needs_route),
            (400_000, 4096, true)
        );
        // An XDR port says NDR in the older field.
        port.active_speed_ex = 0x100;
        assert_eq!(port_info(&port).speed, 800_000);
        assert_eq!(port_info(&PortAttr::default()).speed, 0);
    }

    #[test]
    fn only_what_is_asked_for_is_allowed() {
        let allowed = |remote, relaxed_ordering| {
            access(Access {
                remote,
                relaxed_ordering,
            })
        };
        assert_eq!(allowed(false, false), 0x1);
        assert_eq!(allowed(true, false), 0xf);
        assert_eq!(allowed(true, true), 0x10_000f);
    }
}
