//! The ports of the verbs devices.

use serde_json::{Value, json};

use super::remark;

/// Their rows, and the same as JSON.
#[cfg(feature = "hw")]
pub fn survey() -> (String, Value) {
    let (ports, reason) = match ginproof_checks::devices::verbs::list() {
        Ok(ports) if ports.is_empty() => (ports, Some("libibverbs finds no device".to_owned())),
        Ok(ports) => (ports, None),
        Err(reason) => (Vec::new(), Some(reason)),
    };
    let mut rows = match ports.iter().filter(|port| port.usable).count() {
        0 => row("none"),
        1 => row("1 usable port"),
        usable => row(&format!("{usable} usable ports")),
    };
    rows.extend(reason.as_deref().map(remark));
    let mut listed = Vec::new();
    for port in ports {
        rows += &remark(&format!("{}: {}", port.name, port.detail));
        listed.push(json!({ "name": port.name, "usable": port.usable, "detail": port.detail }));
    }
    (rows, json!({ "ports": listed, "reason": reason }))
}

/// The row that says why there are none, and null.
#[cfg(not(feature = "hw"))]
pub fn survey() -> (String, Value) {
    (
        row("not looked for") + &remark(super::WITHOUT_HW),
        json!(null),
    )
}

fn row(state: &str) -> String {
    format!("{:<15} {:<8} {state}\n", "verbs", "-")
}
