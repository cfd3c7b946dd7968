//! A random program, which makes each call on the fake and on the model.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use ginproof_fakes::Rig;
use ginproof_fakes::c_shim::CShim;
use ginproof_fakes::hip::{Command, Event, FakeHip, GraphExec, Manner, PER_THREAD};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use super::model::{Byte, Effect, Model, Queue};
use crate::hip_blocks::peek;
use crate::hip_work::{as_call, submit};

const BYTES: usize = 8;
const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Block(i32),
    Pinned,
    Pooled,
    /// Every mapping is of the same handle.
    Mapping,
}

#[derive(Clone, Copy)]
struct Buffer {
    kind: Kind,
    id: usize,
    start: DevicePtr,
}

impl Buffer {
    /// Which physical memory it is.
    fn memory(self) -> usize {
        if self.kind == Kind::Mapping {
            0
        } else {
            self.id
        }
    }

    fn device(self) -> Option<i32> {
        match self.kind {
            Kind::Block(device) => Some(device),
            Kind::Pinned => None,
            Kind::Pooled | Kind::Mapping => Some(0),
        }
    }
}

/// A memset or a copy.
struct Work {
    command: Command,
    effect: Effect,
    /// Whether a call in each manner, asynchronous and blocking, waits for it.
    is_awaited: [bool; 2],
    /// The device that does it, if that is not the stream's choice.
    owner: Option<i32>,
}

struct Graph {
    executable: GraphExec,
    /// The nodes that each follows, its call and its effect.
    nodes: Vec<(Vec<usize>, usize, Effect)>,
    last_launch: Option<usize>,
}

pub struct Program<'rig> {
    rig: &'rig Rig,
    hip: Arc<FakeHip>,
    random: Rng,
    may_race: bool,
    model: Model,
    /// The first two are non-blocking, and on device 0.
    streams: Vec<(Stream, Queue)>,
    /// Two for each device, with the node of the last record.
    events: Vec<(Event, Option<usize>)>,
    buffers: Vec<Buffer>,
    allocations: usize,
    handle: Handle,
    graph: Option<Graph>,
}

impl<'rig> Program<'rig> {
    pub fn new(rig: &'rig Rig, seed: u64, may_race: bool) -> Self {
        let (hip, mut random) = (rig.hip(), Rng::with_seed(seed));
        let version = random.choice([60_443_482, 71_260_540, 71_700_000]).unwrap();
        hip.configure(|runtime| runtime.version = version);
        hip.set_device_count(2);
        let (mut streams, mut events) = (Vec::new(), Vec::new());
        for device in [0, 1] {
            hip.set_device(device).unwrap();
            for is_blocking in [false, false, true, true] {
                let flags = [StreamFlags::NonBlocking, StreamFlags::Blocking];
                let stream = hip.stream_create(flags[usize::from(is_blocking)]).unwrap();
                let queue = Queue {
                    device,
                    id: streams.len() + 2,
                    is_blocking,
                };
                streams.push((stream, queue));
            }
            let null = Queue::null(device);
            streams.extend([(Stream::NULL, null), (PER_THREAD, Queue { id: 1, ..null })]);
            events.extend([0; 2].map(|flags| (hip.create_event(flags).unwrap(), None)));
        }
        let on_device = AllocationProperties::new(Location::Device(0), HandleType::None);
        let mut this = Self {
            rig,
            handle: hip.mem_create(PAGE, on_device).unwrap(),
            hip,
            random,
            may_race,
            model: Model::default(),
            streams,
            events,
            buffers: Vec::new(),
            allocations: 0,
            graph: None,
        };
        let blocks = [Kind::Block(0), Kind::Block(1), Kind::Pooled];
        for kind in [blocks.as_slice(), &[Kind::Pinned; 2], &[Kind::Mapping; 2]].concat() {
            let buffer = this.allocate(kind);
            this.buffers.push(buffer);
        }
        this
    }

    pub fn step(&mut self) {
        match self.random.u32(..100) {
            ..40 => self.submit(),
            40..54 => self.record(),
            54..68 => self.await_event(),
            68..80 => self.await_on_host(),
            80..84 => self.replace_buffer(),
            84..88 => self.capture(),
            88..98 => self.launch(),
            _ => self.hip.catch_up(),
        }
    }

    pub fn wait_for_all(&mut self) {
        self.hip.settle();
        self.model.wait(&self.model.ends(|_| true));
    }

    /// Each byte whose last write the host has waited for must hold what that wrote.
    pub fn assert_bytes(&self, seed: u64) {
        let seen = self.model.seen();
        for buffer in &self.buffers {
            for (offset, found) in peek(self.rig, buffer.start, BYTES).into_iter().enumerate() {
                let written = self.model.bytes.get(&(buffer.memory(), offset));
                if let Some(&(value, _)) = written.filter(|(_, node)| seen[*node]) {
                    assert_eq!(found, value, "seed {seed}\n{}", self.rig.journal());
                }
            }
        }
    }

    /// Releases everything, and returns the model's races.
    pub fn end(mut self) -> BTreeSet<(usize, usize)> {
        self.wait_for_all();
        self.drop_graph();
        let hip = &self.hip;
        self.buffers.iter().for_each(|&buffer| self.release(buffer));
        hip.mem_release(self.handle).unwrap();
        for &(stream, _) in self.streams.iter().filter(|(_, queue)| queue.id > 1) {
            hip.stream_destroy(stream).unwrap();
        }
        (self.events.iter()).for_each(|&(event, _)| hip.destroy_event(event).unwrap());
        self.model.races
    }

    fn next_call(&self) -> usize {
        CShim(self.rig.world().clone()).call_count() + 1
    }

    /// Changes the model, unless that would add a race to a program that is to have none.
    fn admit<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> Option<T> {
        let mut model = self.model.clone();
        let value = change(&mut model);
        (self.may_race || model.races.is_empty()).then(|| self.model = model)?;
        Some(value)
    }

    /// A stream, whose device becomes the current one.
    fn stream(&mut self) -> (Stream, Queue) {
        // Most work is on one device, so that its streams meet often.
        let count = self.streams.len() / self.random.usize(1..=2);
        let (stream, queue) = self.streams[self.random.usize(..count)];
        self.hip.choose_device(queue.device).unwrap();
        (stream, queue)
    }

    fn part(&mut self, len: usize) -> (Buffer, DevicePtr, Vec<Byte>) {
        let buffer = *self.random.choice(&self.buffers).unwrap();
        let first = self.random.usize(..=BYTES - len);
        let byte = |offset| Byte {
            buffer: buffer.id,
            memory: buffer.memory(),
            offset,
        };
        let bytes = (first..first + len).map(byte).collect();
        (buffer, buffer.start.offset(first), bytes)
    }

    fn work(&mut self) -> Work {
        let (len, value) = (self.random.usize(1..=5), self.random.u8(..));
        let [(target, to, written), (source, from, read)] = [len; 2].map(|len| self.part(len));
        if self.random.bool() || target.memory() == source.memory() {
            return Work {
                command: Command::fill(to, value, len),
                effect: Effect::Fill(written, value),
                is_awaited: [false, to != target.start || target.device().is_none()],
                owner: None,
            };
        }
        let (is_awaited, owner) = match (target.device(), source.device()) {
            (None, None) => ([true; 2], None),
            (Some(one), Some(other)) => ([false, one != other], (one == other).then_some(one)),
            (one, other) => ([false, true], one.or(other)),
        };
        Work {
            command: Command::copy(to.into(), from.into(), len, CopyKind::Default),
            effect: Effect::Copy(written, read),
            is_awaited,
            owner,
        }
    }

    fn submit(&mut self) {
        let ((stream, queue), work, call) = (self.stream(), self.work(), self.next_call());
        let blocks = usize::from(stream == Stream::NULL && self.random.bool());
        let admitted = self.admit(|model| {
            let done = match work.owner.filter(|&owner| owner != queue.device) {
                None => model.enqueue(queue, &[], call, work.effect),
                Some(owner) => {
                    let before = model.mark(queue, &[]);
                    let copy = model.enqueue(Queue::null(owner), &[before], call, work.effect);
                    model.mark(queue, &[copy])
                }
            };
            model.wait(work.is_awaited[blocks].then_some(done).as_slice());
        });
        if admitted.is_some() {
            let manner = [Manner::Async, Manner::Blocking][blocks];
            // SAFETY: it names only the fake's memory.
            let submit = || unsafe { self.hip.submit(stream, work.command.clone(), manner) };
            as_call(&self.hip, "submit", submit).unwrap();
        }
    }

    fn record(&mut self) {
        let (stream, queue) = self.stream();
        let (event, node) = &mut self.events[2 * queue.device as usize + self.random.usize(..2)];
        as_call(&self.hip, "record", || {
            self.hip.record_event(*event, stream)
        })
        .unwrap();
        *node = Some(self.model.mark(queue, &[]));
    }

    fn await_event(&mut self) {
        let (stream, queue) = self.stream();
        let (event, node) = *self.random.choice(&self.events).unwrap();
        as_call(&self.hip, "wait", || {
            self.hip.stream_wait_event(stream, event)
        })
        .unwrap();
        self.model.mark(queue, node.as_slice());
    }

    /// A query orders nothing unless it says that the work is done.
    fn await_on_host(&mut self) {
        let ((stream, queue), hip) = (self.stream(), &self.hip);
        let (event, node) = *self.random.choice(&self.events).unwrap();
        let (of_stream, of_event) = (self.model.work_of(queue), Vec::from_iter(node));
        let of_device = self.model.ends(|it| it.device == queue.device);
        let (answer, nodes) = match self.random.u32(..11) {
            0 => (hip.device_synchronize(), of_device),
            1..4 => (hip.stream_synchronize(stream), of_stream),
            4..7 => (hip.stream_query(stream), of_stream),
            7..9 => (hip.synchronize_event(event), of_event),
            _ => (hip.query_event(event), of_event),
        };
        if answer == Err(HipError::NOT_READY) {
            let seen = self.model.seen();
            return assert!(nodes.iter().any(|&node| !seen[node]));
        }
        answer.unwrap();
        self.model.wait(&nodes);
    }

    fn allocate(&mut self, kind: Kind) -> Buffer {
        let hip = &self.hip;
        hip.choose_device(i32::from(kind == Kind::Block(1)))
            .unwrap();
        let start = match kind {
            Kind::Block(_) => hip.malloc(BYTES),
            Kind::Pinned => hip.allocate(ginproof_fakes::hip::Place::Pinned, BYTES, 0),
            Kind::Pooled => {
                // On a stream that the model needn't know, since it orders nothing else.
                let own = hip.stream_create(StreamFlags::NonBlocking).unwrap();
                let block = hip.allocate_on(own, BYTES);
                hip.stream_synchronize(own)
                    .and(hip.stream_destroy(own))
                    .and(block)
            }
            Kind::Mapping => hip.address_reserve(PAGE, 0).inspect(|&start| {
                hip.mem_map(start, PAGE, self.handle).unwrap();
                let grants = [0, 1].map(Location::Device).map(Grant::read_write);
                hip.mem_set_access(start, PAGE, &grants).unwrap();
            }),
        };
        self.allocations += 1;
        Buffer {
            kind,
            id: self.allocations,
            start: start.unwrap(),
        }
    }

    fn release(&self, Buffer { kind, start, .. }: Buffer) {
        match kind {
            // SAFETY: the CPU has no access to it.
            Kind::Mapping => unsafe { self.hip.mem_unmap(start, PAGE) }
                .and_then(|()| self.hip.address_free(start, PAGE)),
            _ => self.hip.free(start),
        }
        .unwrap();
    }

    fn replace_buffer(&mut self) {
        let ((stream, queue), index) = (self.stream(), self.random.usize(..self.buffers.len()));
        let (buffer, call) = (self.buffers[index], self.next_call());
        let is_async = buffer.kind == Kind::Pooled && self.random.bool();
        let has = |feature| self.hip.current_runtime().has(feature);
        let awaited = match buffer.kind {
            Kind::Pooled if has(Feature::PoolFreeWithoutWait) => Vec::new(),
            Kind::Mapping if has(Feature::UnmapWaitsForDevices) => self.model.ends(|_| true),
            Kind::Mapping => self.model.work_of(Queue::null(queue.device)),
            _ => (self.model).ends(|it| it.device == buffer.device().unwrap_or(0)),
        };
        let admitted = self.admit(|model| match is_async {
            true => model.enqueue(queue, &[], call, Effect::Release(buffer.id)),
            false => {
                model.wait(&awaited);
                model.add(&[], call, Effect::Release(buffer.id))
            }
        });
        match (admitted, is_async) {
            (None, _) => return,
            (_, true) => self.hip.free_async(buffer.start, stream).unwrap(),
            (_, false) => self.release(buffer),
        }
        self.drop_graph();
        self.buffers[index] = self.allocate(buffer.kind);
    }

    /// Captures work on two streams, which sometimes wait for each other.
    fn capture(&mut self) {
        self.drop_graph();
        let (hip, streams) = (self.hip.clone(), [0, 1].map(|at| self.streams[at].0));
        hip.choose_device(0).unwrap();
        let event = hip.create_event(0).unwrap();
        let order = |first: usize| {
            hip.record_event(event, streams[first]).unwrap();
            hip.stream_wait_event(streams[1 - first], event).unwrap();
        };
        hip.begin_capture(streams[0], CaptureMode::Global).unwrap();
        order(0);
        let (mut nodes, mut ends) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..self.random.usize(..6) {
            let (side, work) = (self.random.usize(..2), self.work());
            nodes.push((ends[side].clone(), self.next_call(), work.effect));
            submit(&hip, streams[side], work.command).unwrap();
            ends[side] = vec![nodes.len() - 1];
            if self.random.u32(..3) == 0 {
                order(side);
                ends[1 - side].push(nodes.len() - 1);
            }
        }
        order(1);
        let graph = hip.end_capture(streams[0]).unwrap();
        self.graph = Some(Graph {
            executable: hip.instantiate(graph).unwrap(),
            nodes,
            last_launch: None,
        });
        hip.destroy_graph(graph)
            .and(hip.destroy_event(event))
            .unwrap();
    }

    fn launch(&mut self) {
        let Some(mut graph) = self.graph.take() else {
            return self.capture();
        };
        let (stream, queue) = self.stream();
        let end = self.admit(|model| {
            let start = model.mark(queue, graph.last_launch.as_slice());
            let mut nodes = Vec::new();
            for (after, call, effect) in &graph.nodes {
                let after = Vec::from_iter(after.iter().map(|&at| nodes[at]).chain([start]));
                nodes.push(model.add(&after, *call, effect.clone()));
            }
            model.mark(queue, &nodes)
        });
        if end.is_some() {
            graph.last_launch = end;
            let launch = || self.hip.launch_graph(graph.executable, stream);
            as_call(&self.hip, "launch", launch).unwrap();
        }
        self.graph = Some(graph);
    }

    fn drop_graph(&mut self) {
        if let Some(graph) = self.graph.take() {
            self.hip.destroy_executable(graph.executable).unwrap();
        }
    }
}
