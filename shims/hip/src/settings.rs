//! What the fake machine has, as text: `devices=2,version=6.4`.

use std::str::FromStr;

use ginproof_fakes::hip::FakeHip;

const MAX_DEVICES: usize = 128;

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

    pub(crate) fn apply(&self, hip: &FakeHip) {
        // Devices first, so that the order of the text doesn't matter.
        for setting in &self.0 {
            match *setting {
                Setting::Devices(count) => hip.set_device_count(count),
                Setting::Version(version) => hip.configure(|runtime| runtime.version = version),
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
                Setting::Devices(_) | Setting::Version(_) => {}
            });
        }
    }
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
        _ => (
            None,
            "devices, version, arch, memory, granularity, vmm, pools or fabric, with a value",
        ),
    };
    setting.ok_or_else(|| BadSettings {
        item: item.to_owned(),
        expected,
    })
}

fn version(text: &str) -> Option<u32> {
    let (major, minor) = text.split_once('.')?;
    let (major, minor): (u32, u32) = (major.parse().ok()?, minor.parse().ok()?);
    ((6..100).contains(&major) && minor < 100).then(|| major * 10_000_000 + minor * 100_000)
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
