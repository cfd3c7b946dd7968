//! What comes before any data: the table, the devices, a connection and a registration.

use std::ffi::{CStr, CString, c_char};

use ginproof_seams::PointerType;
use ginproof_seams::rma::DEVICE_TYPE_GIN_PROXY;

use super::prelude::*;

rule_table! {
    Documented(1) => the_table_is_whole_and_init_finds_a_device,
    Inferred(3) => the_devices_suit_the_proxy,
    Inferred(3) => names_outlive_the_call,
    Documented(4) => ranks_connect_by_copies_of_their_handles,
    Documented(6) => every_rank_registers,
}

/// Starting the plugin has checked the rest.
fn the_table_is_whole_and_init_finds_a_device(rank: &Rank) -> Result {
    let can_get = rank.plugin.optional_calls().get;
    rank.rule.require(can_get, "the table's iget is null")?;
    let holds = !rank.advertises(PointerType::DMABUF)? || rank.table.registers_dmabuf();
    let fault = "the device advertises DMA-BUF, and regMrSymDmaBuf is null";
    rank.rule.require(holds, fault)
}

fn the_devices_suit_the_proxy(rank: &Rank) -> Result {
    for device in 0..rank.plugin.devices()? {
        let properties = rank.plugin.properties(device)?;
        let (kind, max_recvs) = (properties.device_type, properties.max_recvs);
        let fault = format!("device 0 has type {kind}, not the GIN proxy's, 2");
        let holds = device > 0 || kind == DEVICE_TYPE_GIN_PROXY;
        rank.rule.require(holds, fault)?;
        let fault =
            format!("device {device} has maxRecvs {max_recvs}, which is not a power of two");
        let holds = u32::try_from(max_recvs).is_ok_and(u32::is_power_of_two);
        rank.rule.require(holds, fault)?;
    }
    Ok(())
}

fn names_outlive_the_call(rank: &Rank) -> Result {
    // SAFETY: a plugin's strings end with a NUL. If one is gone, this is only a worker.
    let read =
        |text: *const c_char| unsafe { text.as_ref().map(|text| CStr::from_ptr(text).to_owned()) };
    let properties = rank.properties()?;
    let strings = [properties.name, properties.pci_path];
    let before = strings.map(read);
    for device in (0..rank.plugin.devices()?).rev() {
        rank.plugin.properties(device)?;
    }
    // Takes over any stack or heap that the strings were in.
    std::hint::black_box([b'#'; 16 * KIB]);
    let _heap: Vec<_> = (1..KIB).map(|size| vec![b'#'; size]).collect();
    let after = strings.map(read);
    // Text that was in the callee's stack frame is noise by the time that it is first read.
    let is_text = |text: &CString| text.to_str().is_ok_and(|it| !it.contains(char::is_control));
    let holds = before == after && after.iter().flatten().all(is_text);
    let fault = format!("the device's name and path read {before:?}, and later {after:?}");
    rank.rule.require(holds, fault)
}

fn ranks_connect_by_copies_of_their_handles(rank: &Rank) -> Result {
    rank.needs_ranks_for_a_pass(2);
    let conn = rank.connect(1)?;
    conn.plugin.coll_properties(conn.coll)?;
    rank.worker.barrier();
    conn.close()
}

fn every_rank_registers(rank: &Rank) -> Result {
    rank.needs_ranks_for_a_pass(2);
    rank.exchange(rank.plan([]))
}
