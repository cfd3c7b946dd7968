//! The GPU runtimes and their devices.

use serde_json::{Value, json};

use super::remark;

/// Their rows, and the same as JSON.
#[cfg(feature = "hw")]
pub fn survey() -> (String, Value) {
    let runtimes = ginproof_checks::devices::gpus::list();
    let mut rows = String::new();
    for runtime in &runtimes {
        let version = runtime.version.as_deref().unwrap_or("-");
        let place = runtime.path.as_ref().map(|path| path.display().to_string());
        let place = place.as_deref().unwrap_or("none");
        rows += &format!("{:<15} {version:<8} {place}\n", runtime.name);
        rows.extend(runtime.reason.as_deref().map(remark));
        for (ordinal, gpu) in runtime.devices.iter().enumerate() {
            let (name, architecture, gib) = (&gpu.name, &gpu.architecture, gpu.memory >> 30);
            let about = format!(
                "GPU {ordinal}: {name}, {architecture}, {gib} GiB at {}",
                gpu.bus_id
            );
            let facts = [std::slice::from_ref(&about), &gpu.features].concat();
            rows += &remark(&facts.join(", "));
        }
    }
    (rows, json!(runtimes))
}

/// The row that says why there are none, and null.
#[cfg(not(feature = "hw"))]
pub fn survey() -> (String, Value) {
    let row = format!("{:<15} {:<8} not looked for\n", "HIP, CUDA", "-");
    let why = remark(super::WITHOUT_HW);
    (row + &why, json!(null))
}
