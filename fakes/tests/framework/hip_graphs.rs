//! Capture, graphs that are built node by node, and the objects that they keep alive.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use ginproof_fakes::Rig;
use ginproof_fakes::hip::{Command, FakeHip, Graph, GraphExec, Node, UserObject};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::hip_blocks::{INVALID, peek};
use crate::hip_work::{cleanly, reported, set, streams, submit};

fn add(hip: &FakeHip, graph: Graph, after: &[Node], command: Command) -> Result<Node, HipError> {
    // SAFETY: no test puts host memory in a graph.
    unsafe { hip.add_node(graph, after, command) }
}

/// Launches `graph`, destroys it, and waits.
fn run(hip: &FakeHip, graph: Graph) -> Result<(), HipError> {
    let executable = hip.instantiate(graph).unwrap();
    hip.destroy_graph(graph).unwrap();
    let launched = hip.launch_graph(executable, Stream::NULL);
    hip.destroy_executable(executable).unwrap();
    hip.settle();
    launched
}

/// An object, and how often its destructor has run.
fn object(hip: &FakeHip, count: u32) -> (UserObject, impl Fn() -> u8 + use<>) {
    let runs = Arc::<AtomicU8>::default();
    let counter = runs.clone();
    let destructor = Arc::new(move || _ = counter.fetch_add(1, SeqCst));
    let object = hip.create_user_object(destructor, count).unwrap();
    (object, move || runs.load(SeqCst))
}

fn elsewhere<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(action).join().unwrap())
}

#[test]
fn nodes_run_by_their_edges_and_not_by_their_age() {
    cleanly(|rig, hip| {
        let (graph, block) = (hip.create_graph(), hip.malloc(2).unwrap());
        let fill = |value, bytes| add(hip, graph, &[], Command::fill(block, value, bytes));
        let (last, first) = (fill(2, 1).unwrap(), fill(1, 2).unwrap());
        hip.add_edge(graph, first, last).unwrap();
        let nodes = vec![(last, vec![first]), (first, vec![])];
        assert_eq!(hip.nodes_of(graph), Ok(nodes));
        run(hip, graph).unwrap();
        assert_eq!(peek(rig, block, 2), [2, 1]);
    });
}

#[test]
fn a_bad_edge_a_bad_node_and_a_cycle_are_refused() {
    let found = reported(|_, hip| {
        let graph = hip.create_graph();
        let first = add(hip, graph, &[], Command::Nothing).unwrap();
        let second = add(hip, graph, &[first], Command::Nothing).unwrap();
        for (from, to) in [
            (first, first),
            (first, second),
            (Node(1), first),
            (first, Node(1)),
        ] {
            assert_eq!(hip.add_edge(graph, from, to), INVALID);
        }
        assert_eq!(
            add(hip, graph, &[Node(1)], Command::Nothing).map(drop),
            INVALID
        );
        let of_null = Command::fill(DevicePtr::NULL, 0, 4);
        assert_eq!(add(hip, graph, &[], of_null).map(drop), INVALID);
        hip.add_edge(graph, second, first).unwrap();
        assert_eq!(hip.instantiate(graph).map(drop), INVALID);
        hip.destroy_graph(graph).unwrap();
    });
    assert_eq!(found, ["misuse: null was given as 4 bytes of memory"]);
}

#[test]
fn a_clone_and_a_child_keep_the_nodes_that_the_original_had_then() {
    cleanly(|rig, hip| {
        let ([original, parent], block) = ([(); 2].map(|()| hip.create_graph()), hip.malloc(2));
        let block = block.unwrap();
        add(hip, original, &[], Command::fill(block, 1, 2)).unwrap();
        let (clone, child) = (hip.clone_graph(original), hip.snapshot(original));
        add(hip, original, &[], Command::fill(block, 9, 2)).unwrap();
        let child = add(hip, parent, &[], Command::Graph(child.unwrap())).unwrap();
        add(hip, parent, &[child], Command::fill(block, 2, 1)).unwrap();
        let results = [parent, clone.unwrap()].map(|it| run(hip, it).map(|()| peek(rig, block, 2)));
        assert_eq!(results, [Ok(vec![2, 1]), Ok(vec![1, 1])]);
        hip.destroy_graph(original).unwrap();
    });
}

#[test]
fn event_nodes_order_a_graph_with_the_streams_around_it() {
    cleanly(|rig, hip| {
        let ([before, own, after], block) = (streams(hip), hip.malloc(3).unwrap());
        let [ready, done] = [0; 2].map(|flags| hip.create_event(flags).unwrap());
        let (graph, mut last) = (hip.create_graph(), Vec::new());
        for command in [
            Command::Wait(ready),
            Command::fill(block, 2, 2),
            Command::Record(done),
        ] {
            last = vec![add(hip, graph, &last, command).unwrap()];
        }
        let executable = hip.instantiate(graph).unwrap();
        set(hip, before, block, 1, 3);
        hip.record_event(ready, before).unwrap();
        hip.launch_graph(executable, own).unwrap();
        hip.stream_wait_event(after, done).unwrap();
        set(hip, after, block, 3, 1);
        hip.stream_synchronize(after).unwrap();
        assert_eq!(peek(rig, block, 3), [3, 2, 1]);
        hip.destroy_executable(executable)
            .and(hip.destroy_graph(graph))
            .unwrap();
    });
}

#[test]
fn a_launch_finds_memory_that_was_freed_since() {
    let found = reported(|_, hip| {
        let (graph, block) = (hip.create_graph(), hip.malloc(1).unwrap());
        add(hip, graph, &[], Command::fill(block, 0, 1)).unwrap();
        hip.free(block).unwrap();
        assert_eq!(run(hip, graph), INVALID);
    });
    assert_eq!(found, ["use after free: dev#0"]);
}

#[test]
fn graphs_and_executables_are_destroyed_once() {
    let found = reported(|_, hip| {
        let graph = hip.create_graph();
        let [gone, _kept] = [graph; 2].map(|graph| hip.instantiate(graph).unwrap());
        hip.destroy_graph(graph)
            .and(hip.destroy_executable(gone))
            .unwrap();
        assert_eq!(hip.destroy_graph(graph), Err(HipError::ILLEGAL_STATE));
        assert_eq!(hip.clone_graph(graph).map(drop), INVALID);
        assert_eq!(hip.destroy_graph(Graph(0)), INVALID);
        for executable in [gone, GraphExec(0)] {
            assert_eq!(hip.launch_graph(executable, Stream::NULL), INVALID);
            assert_eq!(hip.destroy_executable(executable), INVALID);
        }
    });
    let expected = [
        "double free: graph#0",
        "use after free: graph#0",
        "use after free: exec#0",
        "double free: exec#0",
        "leak: exec#1 is still live",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_capture_says_what_its_next_node_follows_and_lets_that_be_changed() {
    cleanly(|_, hip| {
        let [stream] = streams(hip);
        let change = |nodes: &[Node], all| hip.set_capture_dependencies(stream, nodes, all);
        let info = || hip.capture_info(stream).unwrap().unwrap();
        assert_eq!(change(&[], true), Err(HipError::ILLEGAL_STATE));
        hip.begin_capture(stream, CaptureMode::Global).unwrap();
        submit(hip, stream, Command::Nothing).unwrap();
        let (graph, captured) = (info().graph, info().dependencies[0]);
        let added = add(hip, graph, &[], Command::Nothing).unwrap();
        let after = [false, true].map(|all| change(&[added], all).map(|()| info().dependencies));
        assert_eq!(after, [Ok(vec![captured, added]), Ok(vec![added])]);
        assert_eq!(change(&[Node(1)], true), INVALID);
        assert_eq!(hip.end_capture(stream), Ok(graph));
        hip.destroy_graph(graph).unwrap();
    });
}

#[test]
fn a_capture_is_ended_on_its_stream_and_its_thread() {
    let found = reported(|_, hip| {
        let ([main, side], event) = (streams(hip), hip.create_event(0).unwrap());
        hip.begin_capture(main, CaptureMode::ThreadLocal).unwrap();
        hip.record_event(event, main).unwrap();
        hip.stream_wait_event(side, event).unwrap();
        assert_eq!(hip.end_capture(side), Err(HipError::CAPTURE_UNMATCHED));
        let ended = elsewhere(|| hip.end_capture(main));
        assert_eq!(ended, Err(HipError::CAPTURE_WRONG_THREAD));
        let graph = hip.capture_info(main).unwrap().unwrap().graph;
        assert_eq!(hip.destroy_graph(graph), INVALID);
        hip.end_capture(main)
            .and_then(|it| hip.destroy_graph(it))
            .unwrap();
        assert_eq!(hip.query_event(event), Ok(()));
    });
    let misuse = "misuse: a graph was destroyed while it was being captured";
    assert_eq!(found, [misuse]);
}

#[test]
fn only_a_global_capture_forbids_other_threads_to_allocate() {
    cleanly(|_, hip| {
        let [stream] = streams(hip);
        let errors = [CaptureMode::Global, CaptureMode::ThreadLocal].map(|mode| {
            hip.begin_capture(stream, mode).unwrap();
            let error = elsewhere(|| hip.malloc(1)).err();
            hip.abandon_capture(stream);
            error
        });
        assert_eq!(errors, [Some(HipError::CAPTURE_UNSUPPORTED), None]);
    });
}

#[test]
fn captures_do_not_merge_or_take_in_the_null_stream() {
    cleanly(|_, hip| {
        let ([other], event) = (streams(hip), hip.create_event(0).unwrap());
        let blocking = hip.stream_create(StreamFlags::Blocking).unwrap();
        for stream in [blocking, other] {
            hip.begin_capture(stream, CaptureMode::Relaxed).unwrap();
        }
        hip.record_event(event, other).unwrap();
        let merged = hip.stream_wait_event(blocking, event);
        assert_eq!(merged, Err(HipError::CAPTURE_MERGE));
        assert_eq!(
            hip.capture_info(Stream::NULL),
            Err(HipError::CAPTURE_IMPLICIT)
        );
        hip.stream_destroy(blocking).unwrap();
        let joined = hip.stream_wait_event(Stream::NULL, event);
        assert_eq!(joined, Err(HipError::INVALID_HANDLE));
        assert_eq!(hip.device_synchronize(), Err(HipError::CAPTURE_UNSUPPORTED));
    });
}

#[test]
fn a_block_that_a_capture_allocates_and_frees_serves_each_launch() {
    cleanly(|rig, hip| {
        let [stream] = streams(hip);
        hip.begin_capture(stream, CaptureMode::Global).unwrap();
        let block = hip.allocate_on(stream, 1).unwrap();
        set(hip, stream, block, 7, 1);
        hip.free_async(block, stream).unwrap();
        let graph = hip.end_capture(stream).unwrap();
        assert_eq!(hip.nodes_of(graph).unwrap().len(), 3);
        run(hip, graph).unwrap();
        assert_eq!(peek(rig, block, 1), [7]);
    });
}

#[test]
fn an_object_is_destroyed_with_its_last_reference() {
    let found = reported(|_, hip| {
        let (object, runs) = object(hip, 2);
        hip.retain_user_object(object, 1, None).unwrap();
        assert_eq!(hip.release_user_object(object, 4, None), INVALID);
        let after = [1, 2].map(|count| {
            hip.release_user_object(object, count, None)
                .map(|()| runs())
        });
        assert_eq!(after, [Ok(0), Ok(1)]);
        assert_eq!(hip.retain_user_object(object, 1, None), INVALID);
        assert_eq!(hip.retain_user_object(UserObject(0), 1, None), INVALID);
        assert_eq!(
            hip.create_user_object(Arc::new(|| ()), 0).map(drop),
            INVALID
        );
    });
    let misuse = "misuse: more references to object#0 were released than were held";
    assert_eq!(found, [misuse, "use after free: object#0"]);
}

#[test]
fn a_graph_and_its_executable_keep_an_object_until_their_work_is_done() {
    cleanly(|_, hip| {
        let (graph, (object, runs)) = (hip.create_graph(), object(hip, 1));
        add(hip, graph, &[], Command::Nothing).unwrap();
        hip.retain_user_object(object, 1, Some(graph)).unwrap();
        hip.release_user_object(object, 1, None).unwrap();
        let executable = hip.instantiate(graph).unwrap();
        hip.release_user_object(object, 1, Some(graph)).unwrap();
        hip.launch_graph(executable, Stream::NULL).unwrap();
        assert_eq!((runs(), hip.pending_work()), (0, 1));
        hip.destroy_executable(executable).unwrap();
        assert_eq!((runs(), hip.pending_work()), (1, 0));
        hip.destroy_graph(graph).unwrap();
    });
}

#[test]
fn an_object_that_leaks_is_a_finding_and_is_never_destroyed() {
    let rig = Rig::new();
    let (_, runs) = object(&rig.hip(), 1);
    let leaks = rig.finish().to_string();
    assert_eq!((leaks.trim(), runs()), ("leak: object#0 is still live", 0));
}
