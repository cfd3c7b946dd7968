//! Has a C compiler hold `records.rs` to `<infiniband/verbs.h>`.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::records::*;
use crate::verbs::WorkError;

fn size_of_field<R, F>(_: fn(&R) -> *const F) -> usize {
    size_of::<F>()
}

/// C conditions on the offset and size of each field. `as` gives its name in C.
macro_rules! fields {
    ($record:ident = $c:literal: $($($field:ident).+ $(as $name:literal)?),+) => {
        vec![$({
            let name = [$($name,)? stringify!($($field).+)][0];
            let offset = offset_of!($record, $($field).+);
            let size = size_of_field(|record: &$record| &raw const record.$($field).+);
            let c = $c;
            format!("offsetof(struct {c}, {name}) == {offset} && sizeof(((struct {c} *)0)->{name}) == {size}")
        }),+]
    };
}

/// The same for a record that is all there, with its size and alignment.
macro_rules! whole {
    ($record:ident = $c:literal: $($fields:tt)+) => {{
        let (size, align, c) = (size_of::<$record>(), align_of::<$record>(), $c);
        let shape = format!("sizeof(struct {c}) == {size} && _Alignof(struct {c}) == {align}");
        [vec![shape], fields!($record = $c: $($fields)+)].concat()
    }};
}

macro_rules! constants {
    ($($name:ident),+) => { vec![$(format!("IBV_{} == {}", stringify!($name), $name)),+] };
}

#[rustfmt::skip]
fn conditions() -> Vec<String> {
    let statuses = [
        ("LOC_LEN", WorkError::LOCAL_LENGTH),
        ("LOC_PROT", WorkError::LOCAL_PROTECTION),
        ("WR_FLUSH", WorkError::FLUSHED),
        ("REM_INV_REQ", WorkError::REMOTE_INVALID_REQUEST),
        ("REM_ACCESS", WorkError::REMOTE_ACCESS),
        ("RETRY_EXC", WorkError::RETRIES_EXCEEDED),
    ];
    [
        statuses.map(|(name, error)| format!("IBV_WC_{name}_ERR == {}", error.0)).to_vec(),
        constants!(PORT_ACTIVE, LINK_LAYER_ETHERNET, QPF_GRH_REQUIRED, GID_TYPE_ROCE_V2,
            ATOMIC_NONE, MTU_256, ACCESS_LOCAL_WRITE, ACCESS_REMOTE_WRITE, ACCESS_REMOTE_READ,
            ACCESS_REMOTE_ATOMIC, ACCESS_RELAXED_ORDERING, QPT_RC, QPS_INIT, QPS_RTR, QPS_RTS,
            QP_STATE, QP_ACCESS_FLAGS, QP_PKEY_INDEX, QP_PORT, QP_AV, QP_PATH_MTU, QP_TIMEOUT,
            QP_RETRY_CNT, QP_RNR_RETRY, QP_RQ_PSN, QP_MAX_QP_RD_ATOMIC, QP_MIN_RNR_TIMER,
            QP_SQ_PSN, QP_MAX_DEST_RD_ATOMIC, QP_DEST_QPN, WR_RDMA_WRITE, WR_RDMA_READ,
            WR_ATOMIC_FETCH_AND_ADD, SEND_SIGNALED, WC_SUCCESS),
        fields!(ContextHead = "ibv_context":
            device, poll_cq as "ops.poll_cq", post_send as "ops.post_send"),
        fields!(CqHead = "ibv_cq": context),
        fields!(QpHead = "ibv_qp": context, qp_num),
        fields!(PortAttr = "ibv_port_attr": state, active_mtu, gid_tbl_len, max_msg_sz, lid,
            active_width, active_speed, link_layer, flags, port_cap_flags2),
        vec![format!(
            "offsetof(struct verbs_context, context) - offsetof(struct verbs_context, query_port) == {}",
            size_of::<ContextExtension>()
        )],
        whole!(Device = "ibv_device": name, ibdev_path),
        whole!(Mr = "ibv_mr": lkey, rkey),
        whole!(DeviceAttr = "ibv_device_attr": sys_image_guid, max_qp_wr, max_cqe,
            max_qp_rd_atom, max_qp_init_rd_atom, atomic_cap, phys_port_cnt),
        whole!(GidEntry = "ibv_gid_entry": gid, gid_type),
        whole!(QpInitAttr = "ibv_qp_init_attr": send_cq, recv_cq, qp_type,
            max_send_wr as "cap.max_send_wr", max_recv_wr as "cap.max_recv_wr",
            max_send_sge as "cap.max_send_sge", max_recv_sge as "cap.max_recv_sge"),
        whole!(AhAttr = "ibv_ah_attr": dlid, sl, is_global, port_num, dgid as "grh.dgid",
            sgid_index as "grh.sgid_index", hop_limit as "grh.hop_limit",
            traffic_class as "grh.traffic_class"),
        whole!(QpAttr = "ibv_qp_attr": qp_state, path_mtu, dest_qp_num, qp_access_flags, ah_attr,
            pkey_index, max_rd_atomic, max_dest_rd_atomic, port_num, timeout, retry_cnt),
        whole!(Sge = "ibv_sge": addr, length, lkey),
        whole!(SendWr = "ibv_send_wr": wr_id, next, sg_list, num_sge, opcode, send_flags,
            remote_addr as "wr.rdma.remote_addr", operand.rkey as "wr.rdma.rkey",
            remote_addr as "wr.atomic.remote_addr", atomic_rkey as "wr.atomic.rkey",
            operand.compare_add as "wr.atomic.compare_add"),
        whole!(Wc = "ibv_wc": wr_id, status),
    ]
    .concat()
}

fn compile(conditions: &[String]) -> Result<(), String> {
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-x", "c", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "#include <stddef.h>\n#include <infiniband/verbs.h>").unwrap();
    for condition in conditions {
        writeln!(source, "_Static_assert({condition}, {condition:?});").unwrap();
    }
    drop(source);
    let output = compiler.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    output.status.success().then_some(()).ok_or(stderr)
}

#[test]
#[ignore = "needs libibverbs-dev: scripts/real/verbs.sh"]
fn the_records_are_those_of_the_header() {
    compile(&conditions()).unwrap_or_else(|stderr| panic!("{stderr}"));
    let swapped: Vec<String> = fields!(Mr = "ibv_mr": lkey as "rkey");
    let stderr = compile(&swapped).unwrap_err();
    assert!(stderr.contains("static assertion failed"));
}
