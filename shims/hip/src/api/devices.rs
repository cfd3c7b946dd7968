//! The runtime, and what its devices are.

use ginproof_fakes::Ledger;
use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::{Attribute, Hip, HipError};

use super::arguments::{Argument, INVALID, In, Out, record, require};
use super::attributes::{self, Record};
use super::extras::extras;
use super::macros::entry_points;

/// These two are the addresses of registers, which the fake's devices lack.
const FLUSH_REGISTERS: [u32; 2] = [10005, 10006];

struct Named(&'static str);

impl Argument for Named {
    fn text(&self, _: &Ledger) -> String {
        self.0.to_owned()
    }
}

entry_points!(
    fn hipInit(hip: &FakeHip, flags: u32) {
        require(flags == 0)?;
        hip.init()
    }

    #[also("hipDriverGetVersion")]
    fn hipRuntimeGetVersion(hip: &FakeHip, version: Out<u32>) {
        version.set(|| Ok(hip.runtime().version))
    }

    fn hipGetDeviceCount(hip: &FakeHip, count: Out<i32>) {
        count.set(|| {
            hip.device_count().inspect_err(|&error| {
                if error == HipError::NO_DEVICE {
                    count.set_if_wanted(0);
                }
            })
        })
    }

    #[also("hipCtxGetDevice")]
    fn hipGetDevice(hip: &FakeHip, device: Out<i32>) {
        device.set(|| hip.get_device())
    }

    fn hipSetDevice(hip: &FakeHip, device: i32) {
        hip.set_device(device)
    }

    fn hipDeviceGet(hip: &FakeHip, device: Out<i32>, ordinal: i32) {
        device.set(|| hip.device_get(ordinal))
    }

    fn hipDeviceGetAttribute(hip: &FakeHip, value: Out<i32>, attribute: u32, device: i32) {
        let row = attributes::row_numbered(attribute);
        let is_set = row.is_some_and(|row| extras(|it| it.overrides.contains_key(&row)));
        let of_the_seam = Attribute::ALL.iter().find(|&&it| it as u32 == attribute);
        match (of_the_seam.filter(|_| !is_set), row) {
            (Some(&known), _) => value.set(|| hip.device_attribute(known, device)),
            (None, Some(row)) => record(
                hip,
                &[&value, &Named(attributes::name_of(row)), &device],
                &|hip| {
                    value.set(|| {
                        Ok(attributes::value_of(hip, device, row)?
                            .try_into()
                            .unwrap_or(i32::MAX))
                    })
                },
            ),
            (None, None) => record(hip, &[&attribute, &device], &|hip| {
                hip.with_device(device, |_| ())?;
                require(FLUSH_REGISTERS.contains(&attribute))?;
                value.cast().set(|| Ok(0_u64))
            }),
        }
    }

    /// What `hipGetDeviceProperties` is a macro for since HIP 6.
    fn hipGetDevicePropertiesR0600(hip: &FakeHip, properties: Out<Record>, device: i32) {
        properties.set(|| {
            hip.device_properties(device)
                .and_then(|_| attributes::record_of(hip, device))
        })
    }

    fn hipChooseDeviceR0600(hip: &FakeHip, chosen: Out<i32>, wanted: In<Record>) {
        let wanted = wanted.get()?;
        let fits = |&device: &i32| {
            attributes::record_of(hip, device).is_ok_and(|it| attributes::satisfies(&it, &wanted))
        };
        record(hip, &[&chosen], &|hip| {
            chosen.set(|| Ok((0..hip.devices().len() as i32).find(fits).unwrap_or(0)))
        })
    }

    fn hipDeviceGetName(hip: &FakeHip, name: Out<u8>, room: i32, device: i32) {
        name.set_text(room, || Ok(hip.device_properties(device)?.name))
    }

    fn hipDeviceTotalMem(hip: &FakeHip, bytes: Out<usize>, device: i32) {
        bytes.set(|| Ok(hip.device_properties(device)?.total_memory))
    }

    /// A buffer that is too short gets what fits, and is an error.
    fn hipDeviceGetPCIBusId(hip: &FakeHip, id: Out<u8>, room: i32, device: i32) {
        let fits = std::cell::Cell::new(false);
        id.set_text(room, || {
            hip.pci_bus_id(device)
                .inspect(|it| fits.set(it.len() < room as usize))
        })?;
        require(fits.get()).inspect_err(|_| hip.note_result(Err(INVALID)))
    }

    fn hipDeviceCanAccessPeer(hip: &FakeHip, can: Out<i32>, device: i32, peer: i32) {
        can.set(|| hip.can_access_peer(device, peer).map(i32::from))
    }

    #[also("hipCtxSynchronize")]
    fn hipDeviceSynchronize(hip: &FakeHip) {
        hip.device_synchronize()
    }

    fn hipMemGetInfo(hip: &FakeHip, free: Out<usize>, total: Out<usize>) {
        let info = hip.memory_info()?;
        free.set_if_wanted(info.0);
        total.set_if_wanted(info.1);
        Ok(())
    }
);
