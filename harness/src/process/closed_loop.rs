//! Proves that a thread loops for ever unless something else changes its memory.
//!
//! The thread is stepped one instruction at a time. If it comes back to the same registers and the
//! same memory, and no instruction on the way could read anything else, it will do so again and
//! again. Only x86-64 instructions are known, so elsewhere nothing is proved.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr;

use libc::pid_t;
use procfs::process::{MMPermissions, MMapPath, Process};
use rustix::thread::{CpuSet, Pid, sched_getcpu, sched_setaffinity};

/// A step takes some microseconds, and a search that fails is wasted.
const MOST_STEPS: usize = 4000;
/// Of all memory, which takes milliseconds. A loop that counts on the heap may get this far in
/// every round.
const MOST_COMPARISONS: usize = 2;
const MOST_BYTES: u64 = 64 << 20;
/// The kernel's names for the general registers, and for all the others.
const REGISTER_SETS: [(usize, usize); 2] = [(1, 27 * 8), (0x202, 16 << 10)];
/// Offsets in `user_regs_struct`.
const SYSTEM_CALL: usize = 15 * 8;
const INSTRUCTION: usize = 16 * 8;
const STACK: usize = 19 * 8;

/// If `thread` is in such a loop, it stays stopped there until the result is dropped.
pub(super) fn find(process: &Process, thread: pid_t, memory: &File) -> Option<Traced> {
    cfg!(target_arch = "x86_64").then_some(())?;
    let traced = Traced::stop(thread)?;
    // A thread that was in a system call would start it again, unseen.
    (word(&traced.registers(0)?, SYSTEM_CALL)? == u64::MAX).then_some(())?;
    pin(thread)?;
    let (mut code, mut writable) = (Vec::new(), Vec::new());
    for map in process.maps().ok()? {
        let range = map.address.0..map.address.1;
        if map.perms.contains(MMPermissions::WRITE) {
            writable.push(range);
        } else if matches!(map.pathname, MMapPath::Path(_)) {
            // This leaves out the kernel's own code, which reads the clock without a system call.
            code.push(range);
        }
    }
    let mut checked = HashSet::new();
    let mut step = |registers: &[u8]| {
        let address = word(registers, INSTRUCTION)?;
        if checked.insert(address) {
            let mut bytes = [0; 16];
            memory.read_exact_at(&mut bytes, address).ok()?;
            (code.iter().any(|it| it.contains(&address)) && is_closed(&bytes)).then_some(())?;
        }
        traced.step()?;
        traced.registers(0)
    };
    // The first step sets the processor's flags for debugging, which would differ otherwise.
    let start = step(&traced.registers(0)?)?;
    let rest = || Some((traced.registers(1)?, contents(memory, &writable)?));
    // Unoptimised code keeps its variables here, so this tells most rounds of a loop apart.
    let top_of_stack = || {
        let mut bytes = [0; 1024];
        memory.read_at(&mut bytes, word(&start, STACK)?).ok()?;
        Some(bytes)
    };
    let top_at_start = top_of_stack()?;
    let (rest_at_start, mut now, mut comparisons) = (rest()?, start.clone(), 0);
    for _ in 0..MOST_STEPS {
        now = step(&now)?;
        if now == start && top_of_stack()? == top_at_start {
            if rest()? == rest_at_start {
                return Some(traced);
            }
            comparisons += 1;
            (comparisons < MOST_COMPARISONS).then_some(())?;
        }
    }
    None
}

/// Keeps `thread` on one core. The kernel writes the number of its core into a thread's memory
/// (for `rseq`), so after a move no round would look like the first.
fn pin(thread: pid_t) -> Option<()> {
    let mut ours = CpuSet::new();
    ours.set(Some(sched_getcpu()).filter(|&core| core < CpuSet::MAX_CPU)?);
    sched_setaffinity(Some(Pid::from_raw(thread)?), &ours).ok()
}

fn word(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn contents(memory: &File, ranges: &[Range<u64>]) -> Option<Vec<Vec<u8>>> {
    (ranges.iter().map(|it| it.end - it.start).sum::<u64>() <= MOST_BYTES).then_some(())?;
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        memory.read_exact_at(&mut bytes, range.start).ok()?;
        Some(bytes)
    };
    ranges.iter().map(read).collect()
}

/// Whether what the instruction does depends only on registers and memory.
fn is_closed(instruction: &[u8]) -> bool {
    match instruction {
        // Prefixes.
        [
            0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3,
            rest @ ..,
        ] => is_closed(rest),
        // System calls; rdtsc, rdpmc and cpuid; and the groups with rdtscp, lsl, tpause and rdrand.
        [
            0x0f,
            0x05 | 0x34 | 0x31 | 0x33 | 0xa2 | 0x00..=0x03 | 0xae | 0xc7,
            ..,
        ] => false,
        // Interrupts, ports, xbegin, and pushf and popf, which would see the stepping.
        [
            0xcc | 0xcd | 0xf1 | 0x6c..=0x6f | 0xe4..=0xe7 | 0xec..=0xef | 0x9c | 0x9d,
            ..,
        ]
        | [0xc7, 0xf8, ..] => false,
        // The prefix of APX, which could hide any of those.
        [0xd5, ..] | [] => false,
        _ => true,
    }
}

/// A thread that we have stopped with `ptrace`.
pub(super) struct Traced(pid_t);

impl Traced {
    fn stop(thread: pid_t) -> Option<Self> {
        // It stops at its exit too, or waiting for a main thread could last as long as the others.
        request(
            libc::PTRACE_SEIZE as _,
            thread,
            0,
            libc::PTRACE_O_TRACEEXIT as usize,
        )?;
        let traced = Self(thread);
        // This fails only if the thread has ended, which the wait then reports.
        request(libc::PTRACE_INTERRUPT as _, thread, 0, 0);
        traced.wait(libc::PTRACE_EVENT_STOP)?;
        Some(traced)
    }

    fn step(&self) -> Option<()> {
        request(libc::PTRACE_SINGLESTEP as _, self.0, 0, 0)?;
        self.wait(0)
    }

    /// `None` if the thread stops for anything but this `event` of ours.
    fn wait(&self, event: i32) -> Option<()> {
        let mut status = 0;
        // SAFETY: the pointer is to a live local.
        while unsafe { libc::waitpid(self.0, &raw mut status, libc::__WALL) } == -1 {
            (std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted)
                .then_some(())?;
        }
        (libc::WIFSTOPPED(status) && status >> 8 == event << 8 | libc::SIGTRAP).then_some(())
    }

    fn registers(&self, set: usize) -> Option<Vec<u8>> {
        let (name, size) = REGISTER_SETS[set];
        let mut bytes = vec![0; size];
        let mut buffer = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: size,
        };
        let address = ptr::from_mut(&mut buffer).expose_provenance();
        request(libc::PTRACE_GETREGSET as _, self.0, name, address)?;
        bytes.truncate(buffer.iov_len);
        Some(bytes)
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        // A thread that was killed meanwhile can't be released, and its parent would never see
        // the process end unless we reap the thread.
        if request(libc::PTRACE_DETACH as _, self.0, 0, 0).is_none() {
            self.wait(0);
            request(libc::PTRACE_DETACH as _, self.0, 0, 0);
        }
    }
}

fn request(what: libc::c_long, thread: pid_t, address: usize, data: usize) -> Option<()> {
    // SAFETY: only `PTRACE_GETREGSET` writes to our memory, and its caller gives it a live buffer.
    let result = unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            what,
            thread as libc::c_long,
            address,
            data,
        )
    };
    (result == 0).then_some(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case::mov(&[0x48, 0x89, 0xe5], true)]
    #[case::pause(&[0xf3, 0x90], true)]
    #[case::jump_if_equal(&[0x0f, 0x84, 0x05, 0x0f], true)]
    #[case::syscall(&[0x0f, 0x05], false)]
    #[case::int_0x80(&[0xcd, 0x80], false)]
    #[case::rdtsc(&[0x0f, 0x31], false)]
    #[case::rdtscp(&[0x0f, 0x01, 0xf9], false)]
    #[case::rdrand(&[0x48, 0x0f, 0xc7, 0xf0], false)]
    #[case::rdpid(&[0xf3, 0x0f, 0xc7, 0xf8], false)]
    fn only_instructions_that_read_nothing_else_are_closed(
        #[case] bytes: &[u8],
        #[case] is_closed: bool,
    ) {
        assert_eq!(super::is_closed(bytes), is_closed);
    }
}
