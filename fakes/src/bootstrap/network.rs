//! The messages between ranks, and whose turn it is to run.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A message is received only on the channel that it was sent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Channel {
    Barrier { team: (u32, u32), tag: u32 },
    Gather { team: (u32, u32) },
    Direct { tag: u32 },
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Barrier { tag, .. } => write!(f, "barrier {tag:#X}"),
            Self::Gather { .. } => write!(f, "an all-gather"),
            Self::Direct { tag } => write!(f, "message {tag:#X}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Route {
    pub from: u32,
    pub to: u32,
    pub channel: Channel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RankState {
    Ready,
    Waiting(Route),
    Done,
}

/// A wait that nothing could end.
pub(super) struct Deadlock {
    /// Whether a failed call explains it.
    pub link_broke: bool,
}

/// One rank runs at a time, until it has to wait. Then the lowest rank that can run has its turn.
pub(super) struct Network {
    state: Mutex<State>,
    /// One for each rank, so that a change of turn wakes one thread.
    turns: Vec<Condvar>,
}

#[derive(Default)]
struct State {
    messages: BTreeMap<Route, VecDeque<Vec<u8>>>,
    /// Empty between rounds.
    ranks: Vec<RankState>,
    turn: Option<usize>,
    link_broke: bool,
    deadlocked: bool,
}

impl Network {
    pub fn new(ranks: u32) -> Self {
        Self {
            state: Mutex::default(),
            turns: (0..ranks).map(|_| Condvar::new()).collect(),
        }
    }

    pub fn ranks(&self) -> u32 {
        self.turns.len() as u32
    }

    pub fn begin_round(&self) {
        let mut state = self.state.lock();
        assert!(state.ranks.is_empty(), "the ranks are running already");
        *state = State {
            ranks: vec![RankState::Ready; self.turns.len()],
            turn: Some(0),
            ..State::default()
        };
    }

    /// The messages that nobody received, unless something went wrong that explains them.
    pub fn end_round(&self) -> Vec<Route> {
        let state = std::mem::take(&mut *self.state.lock());
        let unread = state.messages.iter().filter(|(_, queue)| !queue.is_empty());
        let explained = state.link_broke || state.deadlocked;
        let unread = unread.filter(|_| !explained);
        unread.map(|(route, _)| *route).collect()
    }

    pub fn enter(&self, rank: u32) {
        self.await_turn(&mut self.state.lock(), rank as usize);
    }

    pub fn leave(&self, rank: u32) {
        let mut state = self.state.lock();
        state.ranks[rank as usize] = RankState::Done;
        self.pass_turn(&mut state);
    }

    pub fn break_link(&self) {
        self.state.lock().link_broke = true;
    }

    pub fn is_broken(&self) -> bool {
        self.state.lock().link_broke
    }

    pub fn put(&self, route: Route, bytes: Vec<u8>) {
        let mut state = self.state.lock();
        state.messages.entry(route).or_default().push_back(bytes);
    }

    pub fn take(&self, route: Route) -> Result<Vec<u8>, Deadlock> {
        let mut state = self.state.lock();
        let rank = route.to as usize;
        if !state.has_message(route) && !state.ranks.is_empty() {
            state.ranks[rank] = RankState::Waiting(route);
            self.pass_turn(&mut state);
            self.await_turn(&mut state, rank);
            state.ranks[rank] = RankState::Ready;
        }
        let message = state.messages.get_mut(&route).and_then(VecDeque::pop_front);
        message.ok_or_else(|| {
            state.deadlocked = true;
            let link_broke = state.link_broke;
            Deadlock { link_broke }
        })
    }

    /// If no rank can go on, the lowest that waits is woken, and its wait fails.
    fn pass_turn(&self, state: &mut State) {
        let can_run = |rank: &RankState| match *rank {
            RankState::Ready => true,
            RankState::Waiting(route) => state.has_message(route),
            RankState::Done => false,
        };
        let mut ranks = state.ranks.iter();
        let next = ranks.clone().position(can_run);
        state.turn = next.or_else(|| ranks.position(|rank| *rank != RankState::Done));
        if let Some(rank) = state.turn {
            self.turns[rank].notify_one();
        }
    }

    fn await_turn(&self, state: &mut MutexGuard<'_, State>, rank: usize) {
        self.turns[rank].wait_while(state, |state| state.turn != Some(rank));
    }
}

impl State {
    fn has_message(&self, route: Route) -> bool {
        self.messages
            .get(&route)
            .is_some_and(|queue| !queue.is_empty())
    }
}
