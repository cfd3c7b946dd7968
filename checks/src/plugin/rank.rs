//! One rank of a case: its plugin, and the set-up that cases share.
//!
//! That set-up counts on as few inferred rules as it can, so that a plugin which breaks
//! one is only warned about, by that rule's own case. A case that stops releases nothing:
//! its peers would fail for that, and might take the blame.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::{Arc, OnceLock};

use ginproof_harness::ranks::Worker;
use ginproof_seams::abi::load::{AnyTable, NetPlugin};
use ginproof_seams::abi::records::NetPropertiesV12;
use ginproof_seams::hip::Hip;
use ginproof_seams::rma::{Address, Listener, MAX_REQUESTS, MrFlags, Peers, Rma};
use ginproof_seams::{PointerType, Status};

use super::buffer::{Buffer, Window};
use super::connection::Connection;
use super::deferred::Deferred;
use super::error::{CaseError, Result, Rule};
use super::options::Options;
use super::plan::{Op, Pair, Plan, flush};
use crate::rma::TrackedPlugin;

/// The most requests on a lane that a case issues, whatever the device advertises.
const MAX_DEPTH: usize = 4096;

/// A worker's part in a case, before it has loaded the plugin.
pub struct Job<'a> {
    pub worker: &'a Worker,
    pub options: &'a Options,
    pub rule: Rule,
    deferred: Deferred,
    /// Found once, so that a case can start the plugin many times.
    gpu: OnceLock<Result<Option<Arc<dyn Hip>>>>,
}

impl<'a> Job<'a> {
    /// All that a worker does.
    pub fn run(
        worker: &'a Worker,
        options: &'a Options,
        rule: Rule,
        body: impl FnOnce(&Self) -> Result,
    ) -> Result {
        // What the plugin logs is then among the worker's last lines.
        let logs = tracing_subscriber::fmt().with_writer(std::io::stderr);
        let _ = logs
            .with_ansi(false)
            .without_time()
            .with_target(false)
            .try_init();
        // SAFETY: it installs no handler. Rust ignores this signal, and a host in C dies of it.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };

        let job = Self {
            worker,
            options,
            rule,
            deferred: Deferred::default(),
            gpu: OnceLock::new(),
        };
        body(&job).map_err(|error| job.deferred.root_cause(error, rule))?;
        job.deferred.deliver(worker)
    }

    /// Loads the plugin for good, and initialises its NET plugin if that was asked for.
    pub fn load(&self) -> Result<(AnyTable, Option<NetPlugin>)> {
        let (source, tracker) = (&self.options.source, self.worker.tracker());
        let table = source.table_of(tracker, self.options.version);
        let table = table.map_err(CaseError::DidNotStart)?;
        let net = self.options.net.then(|| source.init_net(tracker));
        Ok((table, net.transpose()?))
    }

    /// Runs `body` between the plugin's `init` and its `finalize`.
    pub fn with_plugin(&self, body: impl FnOnce(&Rank) -> Result) -> Result {
        let (table, net) = self.load()?;
        let rank = Rank::start(self, table, net)?;
        body(&rank)?;
        Rank::finalize(rank)
    }

    pub fn warn(&self, warning: CaseError) {
        self.deferred.warn(warning);
    }

    /// The case may still find a fault, but it can't pass without `what`.
    pub fn lacks(&self, what: &str) {
        self.deferred.not_run(CaseError::lacking(what));
    }
}

pub struct Rank<'a> {
    pub job: &'a Job<'a>,
    pub worker: &'a Worker,
    pub me: u32,
    pub ranks: u32,
    pub options: &'a Options,
    pub rule: Rule,
    pub table: AnyTable,
    pub net: Option<NetPlugin>,
    pub plugin: Arc<TrackedPlugin>,
    pub gpu: Option<Arc<dyn Hip>>,
    pub deferred: Deferred,
    seeds: Cell<u32>,
}

impl<'a> Rank<'a> {
    /// Initialises the plugin of `table`, and checks that it has the device.
    pub fn start(
        job: &'a Job<'a>,
        table: AnyTable,
        net: Option<NetPlugin>,
    ) -> Result<ManuallyDrop<Self>> {
        let (worker, options) = (job.worker, job.options);
        let find_gpu = || {
            options
                .gpu
                .map(|find| choose_gpu(find(), worker.rank()))
                .transpose()
        };
        let rank = ManuallyDrop::new(Rank {
            job,
            worker,
            me: worker.rank(),
            ranks: worker.size(),
            options,
            rule: job.rule,
            table,
            net,
            gpu: job.gpu.get_or_init(find_gpu).clone()?,
            plugin: Arc::new(TrackedPlugin::start(table, worker.tracker())?),
            deferred: job.deferred.clone(),
            seeds: Cell::new(0),
        });
        let (device, devices) = (options.device, rank.plugin.devices()?);
        if device >= devices {
            return Err(CaseError::Blocked(format!(
                "there is no device {device}: the plugin has {devices}"
            )));
        }
        Ok(rank)
    }

    pub fn finalize(rank: ManuallyDrop<Self>) -> Result {
        let plugin = Arc::into_inner(ManuallyDrop::into_inner(rank).plugin);
        Ok(plugin.map_or(Ok(()), TrackedPlugin::finalize)?)
    }

    /// For a case that leaves the plugin in no state to be finalized.
    pub fn skip_finalize(&self) {
        mem::forget(Arc::clone(&self.plugin));
    }

    /// Initialises the plugin once more. Only `finalize` ends that.
    pub fn init_again(&self) -> Result<ManuallyDrop<TrackedPlugin>> {
        let started = TrackedPlugin::start(self.table, self.worker.tracker());
        started
            .map(ManuallyDrop::new)
            .map_err(|why| self.rule.broken(format!("a later init failed: {why}")))
    }

    pub fn properties(&self) -> Result<NetPropertiesV12> {
        Ok(self.plugin.call("getProperties", |plugin| {
            plugin.raw_properties(self.options.device)
        })?)
    }

    pub fn advertises(&self, kind: PointerType) -> Result<bool> {
        Ok(PointerType(self.properties()?.ptr_support).contains(kind))
    }

    /// How many requests a lane has to hold (R24).
    pub fn full_depth(&self) -> Result<usize> {
        let max_recvs = self.properties()?.max_recvs.max(1) as usize;
        Ok(MAX_DEPTH.min(max_recvs * MAX_REQUESTS as usize))
    }

    /// A flush by rank `from`, if the plugin has one.
    pub fn flush_if_any(&self, from: u32) -> Option<Op> {
        let can_flush = self.plugin.optional_calls().flush;
        can_flush.then(|| flush(from, true))
    }

    /// Ends the case as "not run" unless what it needs `is_there`.
    pub fn needs(&self, is_there: bool, what: &str) -> Result {
        is_there
            .then_some(())
            .ok_or_else(|| CaseError::lacking(what))
    }

    /// [`Rank::needs`] for a case that can find some faults without `what`, and so goes on.
    pub fn needs_for_a_pass(&self, is_there: bool, what: &str) {
        if let Err(not_run) = self.needs(is_there, what) {
            self.deferred.not_run(not_run);
        }
    }

    pub fn needs_ranks_for_a_pass(&self, ranks: u32) {
        self.needs_for_a_pass(self.ranks >= ranks, &format!("{ranks} ranks"));
    }

    pub fn needs_a_peer(&self) -> Result {
        self.needs(self.ranks > 1, "2 ranks")
    }

    pub fn needs_flush(&self) -> Result {
        self.needs(self.plugin.optional_calls().flush, "iflush")
    }

    pub fn needs_version(&self, version: u32) -> Result {
        let what = format!("a table of version {version} or later");
        self.needs(self.table.version() >= version, &what)
    }

    /// Each rank with the next, in a circle.
    pub fn ring(&self) -> impl Iterator<Item = Pair> + use<> {
        self.pairs(1)
    }

    /// Each rank with up to `reach` of those after it. A lone rank is its own peer.
    pub fn pairs(&self, reach: u32) -> impl Iterator<Item = Pair> + use<> {
        let (ranks, reach) = (self.ranks, reach.min(self.ranks - 1).max(1));
        (0..ranks)
            .flat_map(move |from| (1..=reach).map(move |ahead| (from, (from + ahead) % ranks)))
    }

    pub fn plan(&self, ops: impl IntoIterator<Item = Op>) -> Plan {
        Plan::empty(self.me, self.ranks).with(ops)
    }

    /// A plan in which each rank does the same to the next.
    pub fn ring_plan<I: IntoIterator<Item = Op>>(&self, ops: impl FnMut(Pair) -> I) -> Plan {
        self.plan(self.ring().flat_map(ops))
    }

    /// A number that leaves room for one pattern for each rank.
    pub fn next_seed(&self) -> u32 {
        self.seeds.replace(self.seeds.get() + self.ranks)
    }

    /// Listens, and hears every rank's address.
    pub fn listen(&self, plugin: &TrackedPlugin) -> Result<(Listener, Vec<Address>)> {
        let (listener, address) = plugin.listen(self.options.device)?;
        Ok((listener, self.addresses(address)))
    }

    pub fn addresses(&self, Address(ours): Address) -> Vec<Address> {
        let all = self.worker.all_gather(&ours.to_vec()).into_iter();
        all.map(|bytes| Address(bytes.try_into().expect("every rank sends 128 bytes")))
            .collect()
    }

    pub fn connect_plugin<'p>(
        &self,
        plugin: &'p TrackedPlugin,
        contexts: u32,
    ) -> Result<Connection<'p>> {
        let (listener, addresses) = self.listen(plugin)?;
        let coll = plugin.connect(listener, &addresses, self.me, None)?;
        Connection::new(plugin, Some(listener), coll, contexts, Peers::Stride(1))
    }

    pub fn connect(&self, contexts: u32) -> Result<Connection<'_>> {
        self.connect_plugin(&self.plugin, contexts)
    }

    pub fn buffer(&self, size: usize) -> Result<Buffer> {
        Buffer::allocate(size, self.me, self.gpu.clone())
    }

    pub fn window(&self, conn: Connection, size: usize, flags: MrFlags) -> Result<Window> {
        self.register(conn, "a window", self.buffer(size)?, flags)
    }

    pub fn register(
        &self,
        conn: Connection,
        name: &str,
        buffer: Buffer,
        flags: MrFlags,
    ) -> Result<Window> {
        let region = buffer.region();
        let mr = conn.plugin.register(conn.coll, region, flags);
        let mr = mr.map_err(|status| self.refusal(region.pointer_type(), status))?;
        let name = name.to_owned();
        Ok(Window { name, buffer, mr })
    }

    /// To refuse a kind of memory is a fault only if the device advertises it.
    pub fn refusal(&self, kind: PointerType, status: Status) -> CaseError {
        let refused = CaseError::from(status);
        let is_advertised = self.advertises(kind).unwrap_or(true);
        match (&refused, kind) {
            (CaseError::Refused(None, _), PointerType::HOST) if !is_advertised => {
                CaseError::Blocked("the plugin takes no host memory; try --gpu".to_owned())
            }
            (CaseError::Refused(None, _), _) if !is_advertised => {
                CaseError::Blocked("the plugin takes no GPU memory".to_owned())
            }
            _ => refused,
        }
    }
}

fn choose_gpu(found: Result<Arc<dyn Hip>, String>, rank: u32) -> Result<Arc<dyn Hip>> {
    let gpu = found.map_err(CaseError::Blocked)?;
    gpu.set_device(rank as i32 % gpu.device_count()?.max(1))?;
    Ok(gpu)
}
