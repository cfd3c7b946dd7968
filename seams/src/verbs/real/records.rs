//! libibverbs' records, as far as they are read or written here. A field that starts
//! with `_` stands for those that aren't. `layout.rs` holds them to the real header.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

pub const PORT_ACTIVE: u32 = 4;
pub const LINK_LAYER_ETHERNET: u8 = 2;
pub const QPF_GRH_REQUIRED: u8 = 1;
pub const GID_TYPE_ROCE_V2: u32 = 2;
pub const ATOMIC_NONE: u32 = 0;
pub const MTU_256: u32 = 1;

pub const ACCESS_LOCAL_WRITE: u32 = 1;
pub const ACCESS_REMOTE_WRITE: u32 = 1 << 1;
pub const ACCESS_REMOTE_READ: u32 = 1 << 2;
pub const ACCESS_REMOTE_ATOMIC: u32 = 1 << 3;
pub const ACCESS_RELAXED_ORDERING: u32 = 1 << 20;

pub const QPT_RC: u32 = 2;
pub const QPS_INIT: u32 = 1;
pub const QPS_RTR: u32 = 2;
pub const QPS_RTS: u32 = 3;

pub const QP_STATE: u32 = 1;
pub const QP_ACCESS_FLAGS: u32 = 1 << 3;
pub const QP_PKEY_INDEX: u32 = 1 << 4;
pub const QP_PORT: u32 = 1 << 5;
pub const QP_AV: u32 = 1 << 7;
pub const QP_PATH_MTU: u32 = 1 << 8;
pub const QP_TIMEOUT: u32 = 1 << 9;
pub const QP_RETRY_CNT: u32 = 1 << 10;
pub const QP_RNR_RETRY: u32 = 1 << 11;
pub const QP_RQ_PSN: u32 = 1 << 12;
pub const QP_MAX_QP_RD_ATOMIC: u32 = 1 << 13;
pub const QP_MIN_RNR_TIMER: u32 = 1 << 15;
pub const QP_SQ_PSN: u32 = 1 << 16;
pub const QP_MAX_DEST_RD_ATOMIC: u32 = 1 << 17;
pub const QP_DEST_QPN: u32 = 1 << 20;

pub const WR_RDMA_WRITE: u32 = 0;
pub const WR_RDMA_READ: u32 = 4;
pub const WR_ATOMIC_FETCH_AND_ADD: u32 = 6;
pub const SEND_SIGNALED: u32 = 2;
pub const WC_SUCCESS: u32 = 0;

#[repr(C)]
pub struct Device {
    _before: [u64; 3],
    pub name: [c_char; 64],
    _uverbs: [c_char; 64 + 256],
    pub ibdev_path: [c_char; 256],
}

/// The start of an `ibv_context`. The data verbs are no symbols, but slots in it.
#[repr(C)]
pub struct ContextHead {
    pub device: *const Device,
    _before: [usize; 11],
    pub poll_cq: unsafe extern "C" fn(*mut CqHead, c_int, *mut Wc) -> c_int,
    _between: [usize; 13],
    pub post_send: unsafe extern "C" fn(*mut QpHead, *mut SendWr, *mut *mut SendWr) -> c_int,
}

/// The part of a `verbs_context` that lies just before its `ibv_context`.
#[repr(C)]
pub struct ContextExtension {
    /// The symbol `ibv_query_port` gives only the fields up to `flags`.
    pub query_port: unsafe extern "C" fn(*mut ContextHead, u8, *mut PortAttr, usize) -> c_int,
    _others: [usize; 39],
}

#[repr(C)]
pub struct CqHead {
    pub context: *const ContextHead,
}

#[repr(C)]
pub struct QpHead {
    pub context: *const ContextHead,
    _between: [u32; 11],
    pub qp_num: u32,
}

#[repr(C)]
pub struct Mr {
    _before: [u64; 4],
    _handle: u32,
    pub lkey: u32,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct DeviceAttr {
    _before: [u64; 9],
    pub sys_image_guid: u64,
    _limits: [u32; 8],
    pub max_qp_wr: c_int,
    _more: [u32; 4],
    pub max_cqe: c_int,
    _regions: [u32; 2],
    pub max_qp_rd_atom: c_int,
    _reads: [u32; 2],
    pub max_qp_init_rd_atom: c_int,
    _max_ee_init_rd_atom: c_int,
    pub atomic_cap: u32,
    _others: [u32; 14],
    _last: [u8; 3],
    pub phys_port_cnt: u8,
}

#[repr(C)]
#[derive(Default)]
pub struct PortAttr {
    pub state: u32,
    _max_mtu: u32,
    pub active_mtu: u32,
    pub gid_tbl_len: c_int,
    _port_cap_flags: u32,
    pub max_msg_sz: u32,
    _counters: [u16; 5],
    pub lid: u16,
    _subnet: [u8; 7],
    pub active_width: u8,
    pub active_speed: u8,
    _phys_state: u8,
    pub link_layer: u8,
    pub flags: u8,
    pub port_cap_flags2: u16,
    /// Not 0 from XDR up, which `active_speed` can't hold. Older releases leave it 0.
    pub active_speed_ex: u32,
}

#[repr(C, align(8))]
#[derive(Default)]
pub struct GidEntry {
    pub gid: [u8; 16],
    _place: [u32; 2],
    pub gid_type: u32,
    _ndev_ifindex: u32,
}

#[repr(C)]
pub struct QpInitAttr {
    _qp_context: usize,
    pub send_cq: *mut CqHead,
    pub recv_cq: *mut CqHead,
    _srq: usize,
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    _max_inline_data: u32,
    pub qp_type: u32,
    _sq_sig_all: c_int,
}

impl QpInitAttr {
    /// Nothing is ever received, but some devices refuse a queue of no entries.
    pub fn reliable(cq: *mut CqHead, depth: u32) -> Self {
        Self {
            _qp_context: 0,
            send_cq: cq,
            recv_cq: cq,
            _srq: 0,
            max_send_wr: depth,
            max_recv_wr: 1,
            max_send_sge: 1,
            max_recv_sge: 1,
            _max_inline_data: 0,
            qp_type: QPT_RC,
            _sq_sig_all: 0,
        }
    }
}

#[repr(C, align(8))]
#[derive(Default)]
pub struct AhAttr {
    pub dgid: [u8; 16],
    _flow_label: u32,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub dlid: u16,
    pub sl: u8,
    _rate: [u8; 2],
    pub is_global: u8,
    pub port_num: u8,
}

#[repr(C)]
#[derive(Default)]
pub struct QpAttr {
    pub qp_state: u32,
    _cur_qp_state: u32,
    pub path_mtu: u32,
    _sequence: [u32; 4],
    pub dest_qp_num: u32,
    pub qp_access_flags: u32,
    _cap: [u32; 5],
    pub ah_attr: AhAttr,
    _alt_ah_attr: AhAttr,
    pub pkey_index: u16,
    _draining: [u8; 4],
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    _min_rnr_timer: u8,
    pub port_num: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    _others: [u8; 3],
    _rate_limit: u32,
}

#[repr(C)]
pub struct Sge {
    pub addr: u64,
    pub length: u32,
    pub lkey: u32,
}

#[repr(C)]
pub struct SendWr {
    pub wr_id: u64,
    pub next: *mut SendWr,
    pub sg_list: *mut Sge,
    pub num_sge: c_int,
    pub opcode: u32,
    pub send_flags: u32,
    _imm_data: u32,
    pub remote_addr: u64,
    pub operand: Operand,
    _swap: u64,
    pub atomic_rkey: u32,
    _others: [u64; 7],
}

/// A write or a read has its key where an atomic has what it adds.
#[repr(C)]
pub union Operand {
    pub rkey: u32,
    pub compare_add: u64,
}

impl SendWr {
    pub const EMPTY: Self = Self {
        wr_id: 0,
        next: ptr::null_mut(),
        sg_list: ptr::null_mut(),
        num_sge: 0,
        opcode: WR_RDMA_WRITE,
        send_flags: 0,
        _imm_data: 0,
        remote_addr: 0,
        operand: Operand { compare_add: 0 },
        _swap: 0,
        atomic_rkey: 0,
        _others: [0; 7],
    };
}

#[repr(C)]
#[derive(Default)]
pub struct Wc {
    pub wr_id: u64,
    pub status: u32,
    _others: [u32; 9],
}

pub type Pd = c_void;
