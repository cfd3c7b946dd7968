//! Graphs, their nodes and their user objects.

use ginproof_fakes::hip::{Command, Event, FakeHip, Graph, GraphExec, Node, Size, UserObject};
use ginproof_seams::hip::HipError;

use super::arguments::{Address, In, On, Out, Released, require};
use super::copies::{copy, copy_kind};
use super::kernels::Kernel;
use super::launches::{self, Dim3, Pointers, Shape};
use super::macros::recorded_entry_points;
use super::pitched::{Copy3D, End, fill};
use super::signalling::{HostFunction, UserData, callback};
use super::symbols::Symbol;

/// `hipUserObjectNoDestructorSync`, and `hipGraphUserObjectMove`.
const NO_SYNC: u32 = 1;
const MOVE: u32 = 1;

/// A `hipKernelNodeParams`.
#[repr(C)]
struct KernelNode {
    block: Dim3,
    extra: Pointers,
    kernel: Kernel,
    grid: Dim3,
    arguments: Pointers,
    shared_bytes: u32,
}

/// A `hipMemsetParams`.
#[repr(C)]
struct MemsetNode {
    start: Address,
    element: u32,
    height: usize,
    pitch: usize,
    value: u32,
    width: usize,
}

/// A `hipHostNodeParams`.
#[repr(C)]
struct HostNode(HostFunction, UserData);

recorded_entry_points!(
    fn hipGraphCreate(hip: &FakeHip, graph: Out<Graph>, flags: u32) {
        graph.set(|| require(flags == 0).map(|()| hip.create_graph()))
    }

    fn hipGraphClone(hip: &FakeHip, clone: Out<Graph>, graph: Graph) {
        clone.set(|| hip.clone_graph(graph))
    }

    fn hipGraphDestroy(hip: &FakeHip, graph: Released<Graph>) {
        hip.destroy_graph(graph.0)
    }

    fn hipGraphInstantiate(
        hip: &FakeHip,
        executable: Out<GraphExec>,
        graph: Graph,
        bad_node: In<Node>,
        log: In<u8>,
        room: usize,
    ) {
        executable.set(|| hip.instantiate(graph))
    }

    /// The flags are `hipGraphInstantiateFlagAutoFreeOnLaunch` and `UseNodePriority`.
    fn hipGraphInstantiateWithFlags(
        hip: &FakeHip,
        executable: Out<GraphExec>,
        graph: Graph,
        flags: u64,
    ) {
        require([0, 1, 8].contains(&flags))?;
        executable.set(|| hip.instantiate(graph))
    }

    #[also("hipGraphLaunch_spt")]
    fn hipGraphLaunch(hip: &FakeHip, executable: GraphExec, on: On) {
        hip.launch_graph(executable, on.stream())
    }

    fn hipGraphUpload(hip: &FakeHip, executable: GraphExec, on: On) {
        require(
            hip.ledger()
                .require_live(ginproof_fakes::hip::EXECUTABLE.id(executable.0)),
        )?;
        hip.stream_info(on.stream()).map(drop)
    }

    fn hipGraphExecDestroy(hip: &FakeHip, executable: Released<GraphExec>) {
        hip.destroy_executable(executable.0)
    }

    fn hipGraphAddEmptyNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
    ) {
        add(hip, node, graph, after.all(count)?, Command::Nothing)
    }

    fn hipGraphAddKernelNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        launch: In<KernelNode>,
    ) {
        let KernelNode {
            block,
            extra,
            kernel,
            grid,
            arguments,
            shared_bytes,
        } = launch.get()?;
        let shape = Shape {
            grid,
            block,
            shared_bytes: shared_bytes as usize,
            on: On(0),
        };
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            launches::command(hip, kernel, shape, [arguments, extra])?,
        )
    }

    fn hipGraphAddMemcpyNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        copy: In<Copy3D>,
    ) {
        add(hip, node, graph, after.all(count)?, copy.get()?.command()?)
    }

    fn hipGraphAddMemcpyNode1D(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        to: Address,
        from: Address,
        bytes: usize,
        kind: u32,
    ) {
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            copy([to, from], bytes, copy_kind(kind)?),
        )
    }

    fn hipGraphAddMemcpyNodeToSymbol(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        to: Symbol,
        from: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) {
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            to.copy_to(hip, from, bytes, offset, kind)?,
        )
    }

    fn hipGraphAddMemcpyNodeFromSymbol(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        to: Address,
        from: Symbol,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) {
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            from.copy_from(hip, to, bytes, offset, kind)?,
        )
    }

    fn hipGraphAddMemsetNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        memset: In<MemsetNode>,
    ) {
        let MemsetNode {
            start,
            element,
            height,
            pitch,
            value,
            width,
        } = memset.get()?;
        let size = Size::flat(width.saturating_mul(element as usize), height);
        require([1, 2, 4].contains(&element) && !size.is_empty())?;
        let rows = End::Linear(start, if height == 1 { 0 } else { pitch }, 0);
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            fill(rows, (value, element as usize), size)?,
        )
    }

    fn hipGraphAddHostNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        host: In<HostNode>,
    ) {
        let HostNode(function, data) = host.get()?;
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            Command::Host(callback(function, data)?),
        )
    }

    fn hipGraphAddEventRecordNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        event: Event,
    ) {
        require(event.0 != 0)?;
        add(hip, node, graph, after.all(count)?, Command::Record(event))
    }

    fn hipGraphAddEventWaitNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        event: Event,
    ) {
        require(event.0 != 0)?;
        add(hip, node, graph, after.all(count)?, Command::Wait(event))
    }

    fn hipGraphAddChildGraphNode(
        hip: &FakeHip,
        node: Out<Node>,
        graph: Graph,
        after: In<Node>,
        count: usize,
        child: Graph,
    ) {
        add(
            hip,
            node,
            graph,
            after.all(count)?,
            Command::Graph(hip.snapshot(child)?),
        )
    }

    fn hipGraphAddDependencies(
        hip: &FakeHip,
        graph: Graph,
        firsts: In<Node>,
        seconds: In<Node>,
        count: usize,
    ) {
        require(graph.0 != 0)?;
        (0..count)
            .try_for_each(|at| hip.add_edge(graph, firsts.at(at).get()?, seconds.at(at).get()?))
    }

    fn hipGraphGetNodes(hip: &FakeHip, graph: Graph, nodes: Out<Node>, count: Out<usize>) {
        list(
            hip.nodes_of(graph)?.iter().map(|it| it.0).collect(),
            nodes,
            count,
        )
    }

    fn hipGraphGetRootNodes(hip: &FakeHip, graph: Graph, nodes: Out<Node>, count: Out<usize>) {
        let all = hip.nodes_of(graph)?;
        list(
            all.iter()
                .filter(|it| it.1.is_empty())
                .map(|it| it.0)
                .collect(),
            nodes,
            count,
        )
    }

    fn hipGraphGetEdges(
        hip: &FakeHip,
        graph: Graph,
        firsts: Out<Node>,
        seconds: Out<Node>,
        count: Out<usize>,
    ) {
        require(firsts.is_null() == seconds.is_null())?;
        let all = hip.nodes_of(graph)?;
        let (from, to) = all
            .iter()
            .flat_map(|(node, after)| after.iter().map(|first| (*first, *node)))
            .unzip();
        list(from, firsts, count).and_then(|()| list(to, seconds, count))
    }

    fn hipUserObjectCreate(
        hip: &FakeHip,
        object: Out<UserObject>,
        data: UserData,
        destroy: HostFunction,
        count: u32,
        flags: u32,
    ) {
        require(flags == NO_SYNC)?;
        object.set(|| hip.create_user_object(callback(destroy, data)?, count))
    }

    fn hipUserObjectRetain(hip: &FakeHip, object: UserObject, count: u32) {
        hip.retain_user_object(object, count, None)
    }

    fn hipUserObjectRelease(hip: &FakeHip, object: Released<UserObject>, count: u32) {
        hip.release_user_object(object.0, count, None)
    }

    fn hipGraphRetainUserObject(
        hip: &FakeHip,
        graph: Graph,
        object: UserObject,
        count: u32,
        flags: u32,
    ) {
        require(flags <= MOVE).and_then(|()| hip.retain_user_object(object, count, Some(graph)))?;
        if flags == MOVE {
            hip.release_user_object(object, count, None)
        } else {
            Ok(())
        }
    }

    fn hipGraphReleaseUserObject(hip: &FakeHip, graph: Graph, object: UserObject, count: u32) {
        hip.release_user_object(object, count, Some(graph))
    }
);

fn add(
    hip: &FakeHip,
    node: Out<Node>,
    graph: Graph,
    after: Vec<Node>,
    command: Command,
) -> Result<(), HipError> {
    // SAFETY: HIP has the same contract for its callers, and they have no Rust references.
    node.set(|| unsafe { hip.add_node(graph, &after, command) })
}

/// With no array, stores the count. An array that is too long ends in nulls.
fn list(found: Vec<Node>, nodes: Out<Node>, count: Out<usize>) -> Result<(), HipError> {
    let room = if nodes.is_null() {
        usize::MAX
    } else {
        count.input().get()?
    };
    for at in (0..room).take_while(|_| !nodes.is_null()) {
        nodes
            .at(at)
            .set_if_wanted(found.get(at).copied().unwrap_or(Node(0)));
    }
    count.set(|| Ok(found.len().min(room)))
}
