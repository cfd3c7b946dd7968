//! The ledger: what is live, what it is called, and what was done wrong with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;

use crate::call_site::{CallSite, current_call};
use crate::{Finding, FindingKind};

/// Stops a unit that misbehaves in a loop from filling the memory. The limit is for each kind of
/// finding, so that many of one kind can't hide another.
const MAX_FINDINGS: usize = 1000;

/// Any address. Every kind of memory is a [sibling](Kind::sibling) of this.
pub const ADDRESS: Kind = Kind::new("addr");

/// A class of resource. Its prefix names the members: `fd#0`, `fd#1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    prefix: &'static str,
    space: Space,
}

/// A name, with a hash that is compared in its place: every call searches by it many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Space {
    name: &'static str,
    hash: u64,
}

impl Space {
    const fn new(name: &'static str) -> Self {
        let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, name.as_bytes());
        while let [byte, later @ ..] = rest {
            (hash, rest) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), later);
        }
        Self { name, hash }
    }
}

impl Kind {
    /// A kind whose keys are its own.
    pub const fn new(prefix: &'static str) -> Self {
        Self {
            prefix,
            space: Space::new(prefix),
        }
    }

    /// A kind whose keys come from the same space as this one's, as all kinds of
    /// memory share addresses. Releasing one as the other is a finding.
    #[must_use]
    pub const fn sibling(self, prefix: &'static str) -> Self {
        Self {
            prefix,
            space: self.space,
        }
    }

    /// The member with this address, handle or number.
    pub const fn id(self, key: u64) -> Id {
        Id { kind: self, key }
    }
}

/// One resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id {
    kind: Kind,
    key: u64,
}

/// The hash of a space, and a key in it.
type Key = (u64, u64);

impl Id {
    fn key(self) -> Key {
        (self.kind.space.hash, self.key)
    }
}

struct Resource {
    kind: Kind,
    name: String,
    bytes: Option<usize>,
    /// Order of acquisition, for reports that read the same on every run.
    serial: usize,
    acquired_in: Option<CallSite>,
    live: bool,
    excused: bool,
    uses: Vec<Key>,
    used_by: BTreeSet<Key>,
}

/// The record of a rig's resources. Fakes write to it, and the rig checks it at the end.
///
/// ```
/// use ginproof_fakes::{Kind, Rig};
///
/// let (queue, request) = (Kind::new("queue").id(7), Kind::new("request").id(1));
/// let verdict = Rig::new().run(|rig| {
///     let ledger = rig.ledger();
///     ledger.acquire(queue);
///     ledger.acquire(request);
///     ledger.depend(request, queue);
///     ledger.release(queue);
/// });
/// assert_eq!(
///     verdict.to_string(),
///     "freed in use: queue#0 was still used by request#0\nleak: request#0 is still live\n"
/// );
/// ```
#[derive(Default)]
pub struct Ledger(Mutex<State>);

#[derive(Default)]
struct State {
    /// Released resources stay until their key is used again, to keep their names.
    resources: BTreeMap<Key, Resource>,
    acquired: usize,
    next_number: HashMap<&'static str, usize>,
    /// Names of keys that were shown but never acquired.
    unknown_names: HashMap<Key, String>,
    reported: Vec<Finding>,
    reported_by_kind: HashMap<FindingKind, usize>,
}

impl Ledger {
    /// Records a new resource.
    pub fn acquire(&self, id: Id) {
        self.0.lock().acquire(id, None);
    }

    /// Records a range of `bytes` that starts at `id`.
    pub fn acquire_range(&self, id: Id, bytes: usize) {
        self.0.lock().acquire(id, Some(bytes));
    }

    /// Records a release, and says whether there was anything to release. A second
    /// release, one of the wrong kind and one of something in use are findings.
    pub fn release(&self, id: Id) -> bool {
        self.0.lock().release(id)
    }

    /// Whether `id`, or a range that holds it, is live.
    pub fn is_live(&self, id: Id) -> bool {
        self.0
            .lock()
            .holding(id)
            .is_some_and(|(_, resource)| resource.live)
    }

    /// As [`Ledger::is_live`], and if it is not, that is a finding.
    pub fn require_live(&self, id: Id) -> bool {
        let mut state = self.0.lock();
        let finding = match state.holding(id) {
            Some((_, resource)) if resource.live => return true,
            Some((_, resource)) => Finding::new(FindingKind::UseAfterFree, &resource.name),
            None => Finding::misuse(format!("{} was never acquired", state.name(id))),
        };
        state.report(finding);
        false
    }

    /// Notes that `used` must outlive `user`. Does nothing unless both are live, so call
    /// [`Ledger::require_live`] first where `used` must be.
    pub fn depend(&self, user: Id, used: Id) {
        let mut state = self.0.lock();
        let used = state
            .holding(used)
            .filter(|(_, used)| used.live)
            .map(|(key, _)| key);
        if let (Some(used), Some(resource)) = (used, state.live_mut(user.key())) {
            resource.uses.push(used);
            state
                .live_mut(used)
                .map(|used| used.used_by.insert(user.key()));
        }
    }

    /// Forgets what `user` depends on, though it stays live.
    pub fn detach(&self, user: Id) {
        self.0.lock().detach(user.key());
    }

    /// Notes that the unit could not release `id` through no fault of its own. If it
    /// stays live that is no leak, and neither is what it depends on.
    pub fn excuse(&self, id: Id) {
        self.set_excused(id, true);
    }

    pub(crate) fn set_excused(&self, id: Id, excused: bool) {
        if let Some(resource) = self.0.lock().live_mut(id.key()) {
            resource.excused = excused;
        }
    }

    /// Whether something that was excused depends on `id`, which must then stay too.
    pub fn is_stuck(&self, id: Id) -> bool {
        let state = self.0.lock();
        let users = state
            .holding(id)
            .into_iter()
            .flat_map(|(_, used)| &used.used_by);
        users
            .filter_map(|user| state.resources.get(user))
            .any(|user| user.excused)
    }

    /// Gives a live resource a name of the test's choosing.
    pub fn rename(&self, id: Id, name: &str) {
        if let Some(resource) = self.0.lock().live_mut(id.key()) {
            name.clone_into(&mut resource.name);
        }
    }

    /// The stable name of `id`: `dev#2`, `dev#2+16` inside a range, or `fd?0` for
    /// the first `fd` that was never acquired.
    pub fn name(&self, id: Id) -> String {
        self.0.lock().name(id)
    }

    /// As [`Ledger::name`], for a kind whose key 0 is a null handle.
    pub(crate) fn name_or_null(&self, id: Id) -> String {
        match id.key {
            0 => "null".to_owned(),
            _ => self.name(id),
        }
    }

    /// The names of the live resources, oldest first.
    pub fn live(&self) -> Vec<String> {
        self.0
            .lock()
            .live()
            .into_iter()
            .map(|(_, resource)| resource.name.clone())
            .collect()
    }

    /// Records a finding, which fails the test. Inside a fake call, it names that call,
    /// unless it already names one.
    pub fn report(&self, finding: Finding) {
        self.0.lock().report(finding);
    }

    /// Says which range holds `address`, for a signal handler. It never waits for the lock.
    pub fn try_describe(&self, address: u64) -> Option<String> {
        let mut state = self.0.try_lock()?;
        let (_, resource) = state.holding(ADDRESS.id(address))?;
        let freed = if resource.live {
            ""
        } else {
            ", which was freed"
        };
        let origin = resource.origin();
        let name = state.name(ADDRESS.id(address));
        Some(format!(
            "{name} {}{freed}",
            origin.trim_end_matches([',', ' '])
        ))
    }

    /// What was reported after the first `skipped` findings.
    pub(crate) fn reported_after(&self, skipped: usize) -> Vec<Finding> {
        let state = self.0.lock();
        state.reported.iter().skip(skipped).cloned().collect()
    }

    /// All that was reported, and then the leaks.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let state = self.0.lock();
        let live = state.live();
        let mut excused = BTreeSet::new();
        let mut queue: Vec<Key> = live
            .iter()
            .filter(|(_, resource)| resource.excused)
            .map(|(key, _)| *key)
            .collect();
        while let Some(key) = queue.pop() {
            if excused.insert(key) {
                let resource = state.resources.get(&key);
                queue.extend(resource.iter().flat_map(|resource| &resource.uses));
            }
        }
        let leaks = live.into_iter().filter(|(key, _)| !excused.contains(key));
        state
            .reported
            .iter()
            .cloned()
            .chain(leaks.map(|(_, leaked)| leaked.leak()))
            .collect()
    }
}

impl Resource {
    /// Its size and the call that made it, each with a space after it.
    fn origin(&self) -> String {
        let size = self
            .bytes
            .map(|bytes| format!("({bytes} B) "))
            .unwrap_or_default();
        let origin = self
            .acquired_in
            .map(|(number, name)| format!("from call {number}, {name}, "));
        size + &origin.unwrap_or_default()
    }

    fn leak(&self) -> Finding {
        let detail = format!("{}is still live", self.origin());
        Finding {
            call: self.acquired_in.map(|(number, _)| number),
            ..Finding::leak(&self.name).detail(detail)
        }
    }
}

impl State {
    fn acquire(&mut self, id: Id, bytes: Option<usize>) {
        // Overwriting a live entry would hide its leak.
        if let Some(live) = self.live_mut(id.key()) {
            let finding = Finding::misuse(format!("{} was acquired twice", live.name));
            self.report(finding);
        }
        let number = self.next_number.entry(id.kind.prefix).or_default();
        let resource = Resource {
            kind: id.kind,
            name: format!("{}#{number}", id.kind.prefix),
            bytes,
            serial: self.acquired,
            acquired_in: current_call(),
            live: true,
            excused: false,
            uses: Vec::new(),
            used_by: BTreeSet::new(),
        };
        *number += 1;
        self.acquired += 1;
        // Released ranges under the new one would give their names to addresses inside it.
        let end = id.key.saturating_add(bytes.unwrap_or(0) as u64);
        self.resources
            .extract_if(id.key()..(id.kind.space.hash, end), |_, old| !old.live)
            .for_each(drop);
        self.resources.insert(id.key(), resource);
    }

    fn release(&mut self, id: Id) -> bool {
        let name = self.name(id);
        let Some(resource) = self.resources.get_mut(&id.key()) else {
            self.report(Finding::misuse(format!(
                "{name} was released but never acquired"
            )));
            return false;
        };
        if !std::mem::replace(&mut resource.live, false) {
            self.report(Finding::new(FindingKind::DoubleFree, name));
            return false;
        }
        let (kind, users) = (resource.kind, std::mem::take(&mut resource.used_by));
        if kind != id.kind {
            let detail = format!("was released as a {}", id.kind.prefix);
            self.report(Finding::new(FindingKind::WrongFree, &name).detail(detail));
        }
        let users = users.iter().filter_map(|user| self.resources.get(user));
        if let Some(user) = users.min_by_key(|user| user.serial) {
            let detail = format!("was still used by {}", user.name);
            self.report(Finding::new(FindingKind::FreedInUse, name).detail(detail));
        }
        self.detach(id.key());
        true
    }

    fn detach(&mut self, user: Key) {
        let uses = self
            .resources
            .get_mut(&user)
            .map(|user| std::mem::take(&mut user.uses));
        for used in uses.unwrap_or_default() {
            self.live_mut(used).map(|used| used.used_by.remove(&user));
        }
    }

    fn name(&mut self, id: Id) -> String {
        match self.holding(id) {
            Some(((_, start), resource)) if start == id.key => resource.name.clone(),
            Some(((_, start), resource)) => format!("{}+{}", resource.name, id.key - start),
            None => {
                let number = self.unknown_names.len();
                let name = || format!("{}?{number}", id.kind.space.name);
                self.unknown_names
                    .entry(id.key())
                    .or_insert_with(name)
                    .clone()
            }
        }
    }

    /// The resource that is `id`, or the range that holds it.
    fn holding(&self, id: Id) -> Option<(Key, &Resource)> {
        let (&key, resource) = self
            .resources
            .range((id.kind.space.hash, 0)..=id.key())
            .next_back()?;
        let offset = id.key - key.1;
        (offset == 0 || offset < resource.bytes.unwrap_or(0) as u64).then_some((key, resource))
    }

    fn live_mut(&mut self, key: Key) -> Option<&mut Resource> {
        self.resources
            .get_mut(&key)
            .filter(|resource| resource.live)
    }

    fn live(&self) -> Vec<(Key, &Resource)> {
        let all = self
            .resources
            .iter()
            .map(|(key, resource)| (*key, resource));
        let mut live: Vec<_> = all.filter(|(_, resource)| resource.live).collect();
        live.sort_by_key(|(_, resource)| resource.serial);
        live
    }

    fn report(&mut self, mut finding: Finding) {
        if let Some((number, name)) = current_call().filter(|_| finding.call.is_none()) {
            finding.call = Some(number);
            finding.detail = format!("{} in call {number}, {name}", finding.detail)
                .trim()
                .into();
        }
        let count = self.reported_by_kind.entry(finding.kind).or_default();
        if *count < MAX_FINDINGS {
            *count += 1;
            self.reported.push(finding);
        }
    }
}
