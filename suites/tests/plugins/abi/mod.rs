//! The C boundary. Each direction is tested against C that was compiled from our header.

mod export;
mod find;
mod load;

use std::path::{Path, PathBuf};
use std::process::Command;

use ginproof_seams::os::Fd;
use ginproof_seams::rma::*;
use ginproof_seams::{Region, Status};
use tempfile::TempDir;

/// Compiles a C file of this folder to `name`, which lasts as long as the folder does.
fn compile(source: &str, name: &str, flags: &[&str]) -> (TempDir, PathBuf) {
    let suites = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let output = folder.path().join(name);
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-fPIC", "-I"])
        .arg(suites.join("../plugins/c"));
    cc.arg(suites.join("tests/plugins/abi").join(source))
        .args(flags)
        .arg("-o")
        .arg(&output);
    assert!(cc.status().unwrap().success());
    (folder, output)
}

/// Makes every call once, with arguments that all differ, and returns the answers.
fn call_everything(rma: &dyn Rma, region: Region, fd: Fd, peers: Peers) -> Result<String, Status> {
    let (devices, properties) = (rma.devices()?, rma.properties(1)?);
    let (listener, address) = rma.listen(1)?;
    let mut addresses = [Address([b'a'; 128]); 4];
    addresses[3] = address;
    let coll = rma.connect(listener, &addresses, 3, None)?;
    rma.close_listener(listener)?;
    let claim = rma.coll_properties(coll)?.flushes_all_puts_on_any_signal;
    let set = rma.create_context(coll, ContextConfig::new(5, 6, peers))?;
    let plain = rma.register(coll, region, MrFlags::NONE.force_strong_order(true))?;
    let flags = MrFlags::NONE.signal_never_reset(true);
    let dmabuf = rma.register_dmabuf(coll, region, fd, 0, flags)?;

    let (context, peer) = (4, 1);
    let lane = Lane { set, context, peer };
    let at = |mr, offset| Place { mr, offset };
    let transfer = Transfer::new(at(plain, 10), at(dmabuf, 20), 7).hinted(true);
    let signal = Signal {
        place: at(plain, 32),
        op: SignalOp::Add,
        value: 1 << 40,
        strong: false,
    };
    let requests = [
        Some(rma.put(lane, transfer)?),
        Some(rma.put_signal(lane, transfer, signal)?),
        Some(rma.get(lane, transfer)?),
        rma.flush(lane, dmabuf)?,
    ];
    let done = requests
        .into_iter()
        .flatten()
        .map(|request| rma.test(coll, request));
    let done = done.collect::<Result<Vec<_>, _>>()?;
    rma.progress(set)?;
    let failed = rma.last_error(set)?;
    rma.deregister(coll, dmabuf)
        .and(rma.deregister(coll, plain))?;
    rma.destroy_context(set).and(rma.close_coll(coll))?;
    Ok(format!(
        "{devices} devices, claim {claim}, done {done:?}, failed {failed}\n{properties:?}"
    ))
}
