//! What only the operating system knows.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::{io, iter, ptr};

use crate::verbs::{Errno, Interface};

/// The GPU drivers' modules that lend memory to a NIC by its address.
const PEER_MEMORY_CLIENTS: [&str; 5] = [
    "/sys/module/nvidia_peermem",
    "/sys/kernel/mm/memory_peers/nv_mem",
    "/sys/kernel/mm/memory_peers/amdkfd",
    "/sys/kernel/memory_peers/amdkfd",
    "/sys/memory_peers/amdkfd",
];

pub fn has_peer_memory() -> bool {
    (PEER_MEMORY_CLIENTS.iter()).any(|client| Path::new(client).exists())
}

/// The card behind a device's folder in sysfs.
pub fn pci_path(device: &str) -> Option<String> {
    let card = Path::new(device).join("device").canonicalize().ok()?;
    card.into_os_string().into_string().ok()
}

pub fn interfaces() -> Result<Vec<Interface>, Errno> {
    let mut first = ptr::null_mut();
    // SAFETY: the call writes one pointer.
    if unsafe { libc::getifaddrs(&mut first) } != 0 {
        return Err(errno());
    }
    // SAFETY: each link is null or points to an entry, and all last until they are
    // freed below, after their last use.
    unsafe {
        let entries = iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref());
        let running = entries.filter(|entry| entry.ifa_flags & libc::IFF_RUNNING as u32 != 0);
        let found = running.filter_map(|entry| interface(entry)).collect();
        libc::freeifaddrs(first);
        Ok(found)
    }
}

/// # Safety
///
/// `entry` must come from `getifaddrs`.
unsafe fn interface(entry: &libc::ifaddrs) -> Option<Interface> {
    // SAFETY: the name ends with a NUL, and an address is of the type that its family says.
    unsafe {
        let address: IpAddr = match entry.ifa_addr.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let socket = entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned();
                Ipv4Addr::from(socket.sin_addr.s_addr.to_ne_bytes()).into()
            }
            libc::AF_INET6 => {
                let socket = entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned();
                Ipv6Addr::from(socket.sin6_addr.s6_addr).into()
            }
            _ => return None,
        };
        let name = CStr::from_ptr(entry.ifa_name)
            .to_string_lossy()
            .into_owned();
        Some(Interface { name, address })
    }
}

pub fn errno() -> Errno {
    Errno(io::Error::last_os_error().raw_os_error().unwrap_or(0))
}
