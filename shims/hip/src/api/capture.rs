//! Stream capture.

use ginproof_fakes::hip::{FakeHip, Graph, Node};
use ginproof_seams::hip::HipError;

use super::arguments::{Argument, In, On, Out, require};
use super::extras::extras;
use super::macros::recorded_entry_points;
use super::streams::capture_mode;

/// The stream whose capture a call ends. That ends even if the call is failed, as it does on
/// HIP's own errors: no program could go on otherwise.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Ending(On);

impl Argument for Ending {
    fn of(self, name: &str) -> Self {
        Self(self.0.of(name))
    }

    fn text(&self, ledger: &ginproof_fakes::Ledger) -> String {
        self.0.text(ledger)
    }

    fn failed(&self, hip: &FakeHip) {
        hip.abandon_capture(self.0.stream());
    }
}

recorded_entry_points!(
    #[also("hipStreamBeginCapture_spt")]
    fn hipStreamBeginCapture(hip: &FakeHip, on: On, mode: u32) {
        hip.begin_capture(on.stream(), capture_mode(mode)?)
    }

    #[also("hipStreamEndCapture_spt")]
    fn hipStreamEndCapture(hip: &FakeHip, on: Ending, graph: Out<Graph>) {
        graph.set(|| {
            hip.end_capture(on.0.stream())
                .inspect_err(|_| graph.set_if_wanted(Graph(0)))
        })
    }

    #[also("hipStreamIsCapturing_spt")]
    fn hipStreamIsCapturing(hip: &FakeHip, on: On, status: Out<u32>) {
        describe(hip, on, status).map(drop)
    }

    #[also("hipStreamGetCaptureInfo_spt")]
    fn hipStreamGetCaptureInfo(hip: &FakeHip, on: On, status: Out<u32>, id: Out<Graph>) {
        describe(hip, on, status)?.inspect(|it| id.set_if_wanted(it.0));
        Ok(())
    }

    /// A capture's id is its graph's handle.
    #[also("hipStreamGetCaptureInfo_v2_spt")]
    fn hipStreamGetCaptureInfo_v2(
        hip: &FakeHip,
        on: On,
        status: Out<u32>,
        id: Out<Graph>,
        graph: Out<Graph>,
        dependencies: Out<*const Node>,
        count: Out<usize>,
    ) {
        if let Some((own, nodes)) = describe(hip, on, status)? {
            [id, graph].iter().for_each(|it| it.set_if_wanted(own));
            dependencies.set_if_wanted(nodes.as_ptr());
            count.set_if_wanted(nodes.len());
            // The array is valid until the next such call on this stream.
            let stream = hip.stream_info(on.stream())?.id;
            extras(|it| it.dependencies.insert(stream, nodes));
        }
        Ok(())
    }

    fn hipStreamUpdateCaptureDependencies(
        hip: &FakeHip,
        on: On,
        nodes: In<Node>,
        count: usize,
        flags: u32,
    ) {
        require(flags <= 1)?;
        hip.set_capture_dependencies(on.stream(), &nodes.all(count)?, flags == 1)
    }
);

/// Stores a `hipStreamCaptureStatus`. If that is "active", returns the graph and its last nodes.
fn describe(
    hip: &FakeHip,
    on: On,
    status: Out<u32>,
) -> Result<Option<(Graph, Vec<Node>)>, HipError> {
    require(!status.is_null())?;
    let info = hip.capture_info(on.stream())?;
    status.set_if_wanted(
        info.as_ref()
            .map_or(0, |it| if it.is_valid { 1 } else { 2 }),
    );
    Ok(info
        .filter(|it| it.is_valid)
        .map(|it| (it.graph, it.dependencies)))
}
