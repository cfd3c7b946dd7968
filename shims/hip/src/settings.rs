//! What the fake machine has, as text: `devices=2,version=6.4`.

use std::str::FromStr;

use ginproof_fakes::hip::{Device, FakeHip};
use ginproof_seams::hip::{Feature, Runtime, Vendor};

use crate::api::attributes::{row_named, uuid_of};
use crate::session::Session;

const MAX_DEVICES: usize = 128;

/// The versions that releases report. One that is not here gets the patch number 0.
const RELEASES: [u32; 6] = [
    60_342_134,
    60_443_482,
    70_051_831,
    70_125_424,
    71_260_540,
    FIRST_WITH_FABRIC,
];
const FIRST_WITH_FABRIC: u32 = 71_460_850;

/// Each chooses among the devices that the one before has left.
const VISIBLE_DEVICES: [&str; 2] = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];

/// Changes to the fake runtime and to all of its devices.
///
/// ```
/// use ginproof_hip::Settings;
///
/// assert!("devices=8, version=6.4, memory=64M".parse::<Settings>().is_ok());
/// assert!("devices=many".parse::<Settings>().is_err());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Settings(Vec<Setting>);

#[derive(Clone, Debug)]
enum Setting {
    Devices(usize),
    Version(u32),
    Architecture(String),
    Memory(usize),
    Granularity(usize),
    VirtualMemory(bool),
    Pools(bool),
    Fabric(bool),
    LargeBar(bool),
    /// A row of the table of attributes and properties.
    Attribute(usize, i64),
}

/// Text that is not [`Settings`].
#[derive(Debug, thiserror::Error)]
#[error("{item:?} is not a setting: write {expected}")]
pub struct BadSettings {
    item: String,
    expected: &'static str,
}

impl Settings {
    /// The variable that holds the settings of every rig in a process.
    pub const VARIABLE: &str = "GINPROOF_HIP";

    /// For the process's own rig, which the environment may hide devices of.
    pub(crate) fn apply_to_process(&self, session: &Session) {
        self.apply(session);
        for variable in VISIBLE_DEVICES {
            let list = std::env::var(variable).unwrap_or_default();
            if !list.is_empty() {
                session.hip.show_only(&visible(&list, &session.hip));
            }
        }
    }

    pub(crate) fn apply(&self, session: &Session) {
        let hip = &session.hip;
        let set_version = |version| {
            let has_fabric = Runtime::new(Vendor::Hip, version).has(Feature::FabricHandles);
            hip.configure(|it| (it.version, it.fabric_api) = (version, has_fabric));
        };
        let mut version = hip.current_runtime().version;
        if self.0.iter().any(|it| matches!(it, Setting::Fabric(true))) {
            version = version.max(FIRST_WITH_FABRIC);
        }
        set_version(version);
        // Devices first, so that the order of the text doesn't matter.
        for setting in &self.0 {
            match *setting {
                Setting::Devices(count) => {
                    let before = hip.devices().len();
                    hip.set_device_count(count);
                    (before..count).for_each(|new| hip.configure_device(new as i32, set_defaults));
                }
                Setting::Version(version) => set_version(version),
                Setting::Attribute(row, value) => {
                    _ = session.extras.lock().overrides.insert(row, value)
                }
                _ => {}
            }
        }
        for setting in &self.0 {
            hip.configure_devices(|device| match *setting {
                Setting::Architecture(ref name) => device.architecture.clone_from(name),
                Setting::Memory(bytes) => device.total_memory = bytes,
                Setting::Granularity(bytes) => device.granularity = bytes,
                Setting::VirtualMemory(has) => device.virtual_memory = has,
                Setting::Pools(has) => device.pools = has,
                Setting::Fabric(has) => device.fabric = has,
                Setting::LargeBar(has) => device.large_bar = has,
                Setting::Devices(_) | Setting::Version(_) | Setting::Attribute(..) => {}
            });
        }
    }
}

/// Where the library's devices differ from those of a Rust rig.
pub(crate) fn set_defaults(device: &mut Device) {
    device.large_bar = true;
}

/// The devices that `list` names by ordinal or by UUID. It ends at the first item that names none.
fn visible(list: &str, hip: &FakeHip) -> Vec<usize> {
    let names = Vec::from_iter(
        hip.devices()
            .iter()
            .map(|it| format!("GPU-{}", uuid_of(it))),
    );
    let find = |item: &str| match item.starts_with("GPU-") {
        true => names.iter().position(|name| name.starts_with(item)),
        false => (0..names.len()).find(|ordinal| ordinal.to_string() == item),
    };
    let mut ordinals = Vec::new();
    for ordinal in list.split(',').map_while(find) {
        if !ordinals.contains(&ordinal) {
            ordinals.push(ordinal);
        }
    }
    ordinals
}

impl FromStr for Settings {
    type Err = BadSettings;

    fn from_str(text: &str) -> Result<Self, BadSettings> {
        let items = text.split(',').map(str::trim);
        let settings = items.filter(|item| !item.is_empty()).map(setting);
        settings.collect::<Result<_, _>>().map(Self)
    }
}

fn setting(item: &str) -> Result<Setting, BadSettings> {
    let (key, value) = item.split_once('=').unwrap_or((item, ""));
    let value = value.trim();
    let is_granule = |bytes: &usize| bytes.is_power_of_two() && *bytes >= 4096;
    let (setting, expected) = match key.trim() {
        "devices" => {
            let count = value.parse().ok().filter(|&count| count <= MAX_DEVICES);
            (count.map(Setting::Devices), "devices=N, up to 128")
        }
        "version" => (
            version(value).map(Setting::Version),
            "version=MAJOR.MINOR, from 6.0",
        ),
        "arch" => (
            (!value.is_empty()).then(|| Setting::Architecture(value.to_owned())),
            "arch=NAME, as in arch=gfx90a",
        ),
        "memory" => (
            size(value).map(Setting::Memory),
            "memory=BYTES, as in memory=64M",
        ),
        "granularity" => (
            size(value).filter(is_granule).map(Setting::Granularity),
            "granularity=BYTES, a power of two from 4K",
        ),
        "vmm" => (switch(value).map(Setting::VirtualMemory), "vmm=0 or 1"),
        "pools" => (switch(value).map(Setting::Pools), "pools=0 or 1"),
        "fabric" => (switch(value).map(Setting::Fabric), "fabric=0 or 1"),
        key => match row_named(key) {
            _ if key == "large-bar" => (switch(value).map(Setting::LargeBar), "large-bar=0 or 1"),
            Some(row) => (
                value
                    .parse()
                    .ok()
                    .or(size(value).and_then(|it| it.try_into().ok()))
                    .map(|it| Setting::Attribute(row, it)),
                "a number, as in warpSize=32",
            ),
            None => (
                None,
                "devices, version, arch, memory, granularity, vmm, pools, fabric, large-bar or a \
                 device attribute, with a value",
            ),
        },
    };
    setting.ok_or_else(|| BadSettings {
        item: item.to_owned(),
        expected,
    })
}

fn version(text: &str) -> Option<u32> {
    let numbers: Vec<u32> = text
        .split('.')
        .map(|it| it.parse().ok())
        .collect::<Option<_>>()?;
    let (&[major @ 6..100, minor @ 0..100], patch) = numbers.split_at_checked(2)? else {
        return None;
    };
    let first = major * 10_000_000 + minor * 100_000;
    let reported = RELEASES
        .into_iter()
        .find(|it| it / 100_000 == first / 100_000);
    match *patch {
        // ROCm 7.0.0 and 7.0.1 lack what came in 7.0.2.
        [patch @ 0..2] if first == 70_000_000 => Some(first + patch),
        [] | [0..100] => Some(reported.unwrap_or(first)),
        [patch @ 100..100_000] => Some(first + patch),
        _ => None,
    }
}

fn size(text: &str) -> Option<usize> {
    let text = text.to_ascii_uppercase();
    let (digits, unit) = [("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30), ("", 1)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    digits.parse::<usize>().ok()?.checked_mul(unit)
}

fn switch(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then(|| text == "1")
}
