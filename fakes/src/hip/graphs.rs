//! Graphs: their nodes, their executables, and the objects that they keep alive.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ginproof_seams::hip::{HipError, Stream};
use parking_lot::Mutex;

use super::names::{EXECUTABLE, GRAPH};
use super::order::{Caller, Clock, Queue};
use super::state::State;
use super::support::{new_handle, require};
use super::user_objects::Owned;
use super::{Command, FakeHip, Manner};

/// A `hipGraph_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Graph(pub u64);

/// A `hipGraphExec_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct GraphExec(pub u64);

/// A `hipGraphNode_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Node(pub u64);

#[derive(Clone)]
struct Vertex {
    after: Vec<Node>,
    command: Command,
    caller: Caller,
}

/// A graph that can still be changed.
#[derive(Clone, Default)]
pub(super) struct Nodes {
    nodes: BTreeMap<Node, Vertex>,
    pub objects: Vec<Owned>,
}

/// A graph as it was when it was instantiated.
#[derive(Clone)]
pub struct Executable(Arc<Plan>);

struct Plan {
    /// Each after those that it follows, with the queue of its branch; `None` is the stream's own.
    steps: Vec<(Node, Option<u64>, Vertex)>,
    objects: Vec<Owned>,
    /// One executable runs only once at a time.
    last_launch: Mutex<Clock>,
}

impl Nodes {
    pub fn has(&self, nodes: &[Node]) -> bool {
        nodes.iter().all(|node| self.nodes.contains_key(node))
    }

    pub fn add(&mut self, after: &[Node], command: Command) -> Result<Node, HipError> {
        require(self.has(after))?;
        let (node, after, caller) = (Node(new_handle()), after.to_vec(), Caller::current());
        self.nodes.insert(
            node,
            Vertex {
                after,
                command,
                caller,
            },
        );
        Ok(node)
    }

    /// `nodes`, and all that they follow.
    pub fn ancestors(&self, nodes: &[Node]) -> BTreeSet<Node> {
        let (mut found, mut open) = (BTreeSet::new(), nodes.to_vec());
        while let Some(node) = open.pop() {
            if found.insert(node) {
                open.extend(&self.nodes[&node].after);
            }
        }
        found
    }

    /// Fails on a cycle.
    fn plan(&self) -> Result<Executable, HipError> {
        let (mut steps, mut placed, mut ends) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        let mut left = Vec::from_iter(&self.nodes);
        while !left.is_empty() {
            let before = left.len();
            left.retain(|&(&node, vertex)| {
                if !vertex.after.iter().all(|it| placed.contains(it)) {
                    return true;
                }
                // A node may share a queue only with one that it follows, or that would add an order.
                let continued = vertex.after.iter().find_map(|it| ends.remove(it));
                let branch = continued.unwrap_or_else(|| (!steps.is_empty()).then(new_handle));
                ends.insert(node, branch);
                placed.insert(node);
                steps.push((node, branch, vertex.clone()));
                false
            });
            require(left.len() < before)?;
        }
        let (objects, last_launch) = (self.objects.clone(), Mutex::default());
        Ok(Executable(Arc::new(Plan {
            steps,
            objects,
            last_launch,
        })))
    }
}

impl FakeHip {
    /// `hipGraphCreate`.
    pub fn create_graph(&self) -> Graph {
        self.add_graph(&mut self.state.lock())
    }

    /// `hipGraphClone`.
    pub fn clone_graph(&self, original: Graph) -> Result<Graph, HipError> {
        let state = &mut *self.state.lock();
        let (nodes, graph) = (self.graph(state, original)?.clone(), self.add_graph(state));
        state.graphs.insert(graph, nodes);
        Ok(graph)
    }

    /// `hipGraphDestroy`. Executables that were made of it stay valid.
    pub fn destroy_graph(&self, graph: Graph) -> Result<(), HipError> {
        require(graph.0 != 0)?;
        let mut state = self.state.lock();
        if state.captures.active.contains_key(&graph) {
            return Err(self.misuse("a graph was destroyed while it was being captured".into()));
        }
        let removed = state.graphs.remove(&graph);
        self.ledger().release(GRAPH.id(graph.0));
        // Its objects' destructors are the program's code.
        drop(state);
        removed.map(drop).ok_or(HipError::ILLEGAL_STATE)
    }

    /// Adds a node that follows `after`.
    ///
    /// # Safety
    ///
    /// As for [`FakeHip::submit`], at each launch.
    pub unsafe fn add_node(
        &self,
        graph: Graph,
        after: &[Node],
        command: Command,
    ) -> Result<Node, HipError> {
        let state = &mut *self.state.lock();
        self.check(state, Queue::null(self.current_device()), &command)?;
        self.graph(state, graph)?.add(after, command)
    }

    /// Makes `second` follow `first`.
    pub fn add_edge(&self, graph: Graph, first: Node, second: Node) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        let graph = self.graph(state, graph)?;
        require(first != second && graph.has(&[first]))?;
        let after = &mut graph
            .nodes
            .get_mut(&second)
            .ok_or(HipError::INVALID_VALUE)?
            .after;
        require(!after.contains(&first)).map(|()| after.push(first))
    }

    /// Each node, oldest first, with those that it follows.
    pub fn nodes_of(&self, graph: Graph) -> Result<Vec<(Node, Vec<Node>)>, HipError> {
        let state = &mut *self.state.lock();
        let nodes = self.graph(state, graph)?.nodes.iter();
        Ok(nodes.map(|(&node, it)| (node, it.after.clone())).collect())
    }

    /// The graph as it is now, for a node of another.
    pub fn snapshot(&self, graph: Graph) -> Result<Executable, HipError> {
        self.graph(&mut self.state.lock(), graph)?.plan()
    }

    /// `hipGraphInstantiate`.
    pub fn instantiate(&self, graph: Graph) -> Result<GraphExec, HipError> {
        let (executable, handle) = (self.snapshot(graph)?, GraphExec(new_handle()));
        self.state.lock().executables.insert(handle, executable);
        self.ledger().acquire(EXECUTABLE.id(handle.0));
        Ok(handle)
    }

    /// `hipGraphLaunch`.
    pub fn launch_graph(&self, handle: GraphExec, stream: Stream) -> Result<(), HipError> {
        require(handle.0 != 0 && self.ledger().require_live(EXECUTABLE.id(handle.0)))?;
        let executable = self.state.lock().executables.get(&handle).cloned();
        let command = Command::Graph(executable.ok_or(HipError::INVALID_VALUE)?);
        // SAFETY: whoever added each node has vouched for every launch.
        unsafe { self.submit(stream, command, Manner::Async) }
    }

    /// `hipGraphExecDestroy`. A launch that is queued still runs.
    pub fn destroy_executable(&self, handle: GraphExec) -> Result<(), HipError> {
        require(handle.0 != 0 && self.ledger().release(EXECUTABLE.id(handle.0)))?;
        let removed = self.state.lock().executables.remove(&handle);
        // Its work may use the objects that go with it.
        if let Some(Executable(plan)) = removed.filter(|it| !it.0.objects.is_empty()) {
            let last_launch = plan.last_launch.lock().clone();
            self.order.catch_up(&last_launch);
        }
        Ok(())
    }

    pub(super) fn add_graph(&self, state: &mut State) -> Graph {
        let graph = Graph(new_handle());
        state.graphs.insert(graph, Nodes::default());
        self.ledger().acquire(GRAPH.id(graph.0));
        graph
    }

    pub(super) fn graph<'a>(
        &self,
        state: &'a mut State,
        graph: Graph,
    ) -> Result<&'a mut Nodes, HipError> {
        require(graph.0 != 0 && self.ledger().require_live(GRAPH.id(graph.0)))?;
        state.graphs.get_mut(&graph).ok_or(HipError::INVALID_VALUE)
    }

    /// Queues every node, each branch on a queue of its own, and joins them in `stream`.
    pub(super) fn run_graph(
        &self,
        state: &mut State,
        graph: &Executable,
        stream: Queue,
    ) -> Result<(), HipError> {
        let plan = &graph.0;
        let start = {
            let mut timeline = self.order.timeline();
            timeline.follow_implicitly(stream);
            timeline.follow(stream, &plan.last_launch.lock());
            timeline.frontier(stream)
        };
        let (mut clocks, mut result) = (BTreeMap::new(), Ok(false));
        for (node, branch, vertex) in &plan.steps {
            let queue = branch.map_or(stream, |id| Queue {
                id,
                is_blocking: false,
                ..stream
            });
            for clock in vertex.after.iter().map(|it| &clocks[it]).chain([&start]) {
                self.order.timeline().follow(queue, clock);
            }
            result = result.and(self.issue(state, queue, &vertex.command, None, vertex.caller));
            clocks.insert(*node, self.order.timeline().frontier(queue));
        }
        let mut timeline = self.order.timeline();
        clocks
            .values()
            .for_each(|clock| timeline.follow(stream, clock));
        *plan.last_launch.lock() = timeline.frontier(stream);
        result.map(drop)
    }
}
