//! One rank of a case: its plugin, and the set-up that cases share.
//!
//! That set-up counts on as few inferred rules as it can, so that a plugin which breaks
//! one is only warned about, by that rule's own case. A case that stops releases nothing:
//! its peers would fail for that, and might take the blame.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use ginproof_seams::abi::load::{AnyTable, LoadError, NetPlugin};
use ginproof_seams::abi::records::NetPropertiesV12;
use ginproof_seams::hip::Hip;
use ginproof_seams::rma::{
    Address, Coll, ContextConfig, ContextSet, Lane, Listener, Mr, MrFlags, Peers, Rma,
    UNSET_TRAFFIC_CLASS,
};
use ginproof_seams::{PointerType, Status};

use super::buffer::Buffer;
use super::cases::RuleCase;
use super::deferred::Deferred;
use super::error::{CaseError, Result, Rule};
use super::exchange::{Exchange, Window};
use super::options::Options;
use super::plan::{Op, Pair, Plan};
use crate::rma::TrackedPlugin;
use ginproof_harness::ranks::Worker;

pub struct Rank<'a> {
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

/// A connection, with one set of contexts.
#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub plugin: &'a TrackedPlugin,
    pub listener: Option<Listener>,
    pub coll: Coll,
    pub set: ContextSet,
}

impl Rank<'_> {
    /// A worker's whole job.
    pub fn run(worker: &Worker, options: &Options, case: &RuleCase) -> Result {
        // What the plugin logs is then among the worker's last lines.
        let logs = tracing_subscriber::fmt().with_writer(std::io::stderr);
        let _ = logs
            .with_ansi(false)
            .without_time()
            .with_target(false)
            .try_init();

        let (source, tracker, me) = (&options.source, worker.tracker(), worker.rank());
        let gpu = options.gpu.map(|find| choose_gpu(find(), me)).transpose()?;
        let table = source
            .table_of(tracker, options.version)
            .map_err(CaseError::DidNotStart)?;
        let unusable = |why: LoadError| CaseError::DidNotStart(why.to_string());
        let net = options
            .net
            .then(|| source.init_net(tracker))
            .transpose()
            .map_err(unusable)?;
        let rank = ManuallyDrop::new(Rank {
            worker,
            me,
            ranks: worker.size(),
            options,
            rule: case.rule,
            table,
            net,
            plugin: Arc::new(TrackedPlugin::start(table, tracker).map_err(unusable)?),
            gpu,
            deferred: Deferred::default(),
            seeds: Cell::new(0),
        });
        let (device, devices) = (options.device, rank.plugin.devices()?);
        if device >= devices {
            return Err(CaseError::Blocked(format!(
                "there is no device {device}: the plugin has {devices}"
            )));
        }
        (case.body)(&rank).map_err(|error| rank.deferred.root_cause(error, case.rule))?;
        let rank = ManuallyDrop::into_inner(rank);
        Arc::into_inner(rank.plugin).map_or(Ok(()), TrackedPlugin::finalize)?;
        rank.deferred.deliver(worker)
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
    /// Ends the case as "not run" unless what it needs `is_there`.
    pub fn needs(&self, is_there: bool, what: &str) -> Result {
        let not_run = || CaseError::NotRun(format!("it needs {what}"));
        is_there.then_some(()).ok_or_else(not_run)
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
        self.register(conn, self.buffer(size)?, flags)
    }

    pub fn register(&self, conn: Connection, buffer: Buffer, flags: MrFlags) -> Result<Window> {
        let region = buffer.region();
        let mr = conn.plugin.register(conn.coll, region, flags);
        let mr = mr.map_err(|status| self.refusal(region.pointer_type(), status))?;
        Ok(Window { buffer, mr })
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

    pub fn exchange_and_close(&self, conn: Connection, plan: Plan) -> Result {
        self.exchange_on(conn, plan)?;
        conn.close()
    }
    /// Carries out `plan` on `conn`, and leaves nothing registered.
    fn exchange_on(&self, conn: Connection, plan: Plan) -> Result {
        let mut exchange = Exchange::prepare(self, conn, plan)?;
        self.finish(&mut exchange)?;
        exchange.deregister()
    }

    /// Connects and registers for `plan`, runs `drive`, finishes, and closes it all.
    pub fn exchange_with(&self, plan: Plan, drive: impl FnOnce(&mut Exchange) -> Result) -> Result {
        let conn = self.connect(plan.contexts)?;
        let mut exchange = Exchange::prepare(self, conn, plan)?;
        drive(&mut exchange)?;
        self.finish(&mut exchange)?;
        exchange.deregister()?;
        conn.close()
    }

    pub fn exchange(&self, plan: Plan) -> Result {
        self.exchange_with(plan, |_| Ok(()))
    }

    /// [`Rank::exchange`] several times over, for a fault that shows only by chance.
    pub fn exchange_repeatedly(&self, plan: Plan) -> Result {
        let conn = self.connect(plan.contexts)?;
        (0..4).try_for_each(|_| self.exchange_on(conn, plan.clone()))?;
        conn.close()
    }
}

fn choose_gpu(found: Result<Arc<dyn Hip>, String>, rank: u32) -> Result<Arc<dyn Hip>> {
    let gpu = found.map_err(CaseError::Blocked)?;
    gpu.set_device(rank as i32 % gpu.device_count()?.max(1))?;
    Ok(gpu)
}

impl<'a> Connection<'a> {
    pub fn new(
        plugin: &'a TrackedPlugin,
        listener: Option<Listener>,
        coll: Coll,
        contexts: u32,
        peers: Peers,
    ) -> Result<Self> {
        let config = ContextConfig::new(contexts, UNSET_TRAFFIC_CLASS, peers);
        let set = plugin.create_context(coll, config)?;
        Ok(Self {
            plugin,
            listener,
            coll,
            set,
        })
    }

    pub fn lane(self, peer: u32) -> Lane {
        Lane {
            set: self.set,
            context: 0,
            peer,
        }
    }

    pub fn progress(self) {
        if self.plugin.optional_calls().progress {
            // As in NCCL's proxy, the result counts for nothing (R28).
            let _ = self.plugin.progress(self.set);
        }
    }

    pub fn has_failed(self) -> Result<bool> {
        Ok(self.plugin.optional_calls().last_error && self.plugin.last_error(self.set)?)
    }

    pub fn register(self, buffer: &Buffer) -> Result<Mr> {
        Ok((self.plugin).register(self.coll, buffer.region(), MrFlags::NONE)?)
    }
    pub fn deregister(self, mr: Mr) -> Result {
        Ok(self.plugin.deregister(self.coll, mr)?)
    }

    pub fn close(self) -> Result {
        self.plugin.destroy_context(self.set)?;
        self.close_coll()
    }

    pub fn close_coll(self) -> Result {
        self.plugin.close_coll(self.coll)?;
        let closed = self.listener.map(|it| self.plugin.close_listener(it));
        Ok(closed.unwrap_or(Ok(()))?)
    }
}
