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
use super::cases::Case;
use super::exchange::{Exchange, Window};
use super::flaw::{Rule, Step, Stop};
use super::plan::{Op, Pair, Plan};
use super::remarks::Remarks;
use super::{Options, Probe, Source};
use ginproof_harness::ranks::Worker;

pub struct Rank<'a> {
    pub worker: &'a Worker,
    pub me: u32,
    pub ranks: u32,
    pub options: &'a Options,
    /// The rule that the case is for.
    pub rule: Rule,
    pub table: AnyTable,
    pub net: Option<NetPlugin>,
    pub plugin: Arc<Probe>,
    pub gpu: Option<Arc<dyn Hip>>,
    pub remarks: Remarks,
    seeds: Cell<u32>,
}

/// A connection, with one set of contexts.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub plugin: &'a Probe,
    pub listener: Option<Listener>,
    pub coll: Coll,
    pub set: ContextSet,
}

impl Rank<'_> {
    /// A worker's whole job.
    pub fn run(worker: &Worker, source: &Source, options: &Options, case: &Case) -> Step {
        // What the plugin logs is then among the worker's last lines.
        let logs = tracing_subscriber::fmt().with_writer(std::io::stderr);
        let _ = logs
            .with_ansi(false)
            .without_time()
            .with_target(false)
            .try_init();

        let (trail, me) = (worker.tracker(), worker.rank());
        let gpu = options.gpu.map(|find| choose_gpu(find(), me)).transpose()?;
        let table = source
            .table_of(trail, options.version)
            .map_err(Stop::Unusable)?;
        let unusable = |why: LoadError| Stop::Unusable(why.to_string());
        let net = options
            .net
            .then(|| source.init_net(trail))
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
            plugin: Arc::new(Probe::start(table, trail).map_err(unusable)?),
            gpu,
            remarks: Remarks::default(),
            seeds: Cell::new(0),
        });
        let (device, devices) = (options.device, rank.plugin.devices()?);
        if device >= devices {
            return Err(Stop::Blocked(format!(
                "there is no device {device}: the plugin has {devices}"
            )));
        }
        (case.body)(&rank).map_err(|stop| rank.remarks.first_cause(stop, case.rule))?;
        let rank = ManuallyDrop::into_inner(rank);
        Arc::into_inner(rank.plugin).map_or(Ok(()), Probe::finalize)?;
        rank.remarks.deliver(worker)
    }

    /// For a case that leaves the plugin in no state to be finalized.
    pub fn skip_finalize(&self) {
        mem::forget(Arc::clone(&self.plugin));
    }

    /// Initialises the plugin once more. Only `finalize` ends that.
    pub fn init_again(&self) -> Step<ManuallyDrop<Probe>> {
        let started = Probe::start(self.table, self.worker.tracker());
        started
            .map(ManuallyDrop::new)
            .map_err(|why| self.rule.broken(format!("a later init failed: {why}")))
    }

    pub fn properties(&self) -> Step<NetPropertiesV12> {
        Ok(self.plugin.call("getProperties", |plugin| {
            plugin.raw_properties(self.options.device)
        })?)
    }

    /// Ends the case as "not run" unless what it needs `is_there`.
    pub fn needs(&self, is_there: bool, what: &str) -> Step {
        if is_there {
            Ok(())
        } else {
            Err(Stop::NotRun(format!("it needs {what}")))
        }
    }

    /// [`Rank::needs`] for a case that can find some faults without `what`, and so goes on.
    pub fn needs_to_pass(&self, is_there: bool, what: &str) {
        if let Err(not_run) = self.needs(is_there, what) {
            self.remarks.withhold_a_pass(not_run);
        }
    }

    pub fn needs_ranks_to_pass(&self, ranks: u32) {
        self.needs_to_pass(self.ranks >= ranks, &format!("{ranks} ranks"));
    }

    pub fn needs_a_peer(&self) -> Step {
        self.needs(self.ranks > 1, "2 ranks")
    }

    pub fn needs_flush(&self) -> Step {
        self.needs(self.plugin.optional_calls().flush, "iflush")
    }

    pub fn needs_version(&self, version: u32) -> Step {
        self.needs(
            self.table.version() >= version,
            &format!("a table of version {version} or later"),
        )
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

    pub fn plan(&self) -> Plan {
        Plan::empty(self.me, self.ranks)
    }

    /// A plan in which each rank does the same to the next.
    pub fn around<I: IntoIterator<Item = Op>>(&self, ops: impl FnMut(Pair) -> I) -> Plan {
        self.plan().with(self.ring().flat_map(ops))
    }

    /// A number that leaves room for one pattern for each rank.
    pub fn fresh_seed(&self) -> u32 {
        self.seeds.replace(self.seeds.get() + self.ranks)
    }

    /// Listens, and hears every rank's address.
    pub fn listen(&self, plugin: &Probe) -> Step<(Listener, Vec<Address>)> {
        let (listener, address) = plugin.listen(self.options.device)?;
        Ok((listener, self.addresses(address)))
    }

    pub fn addresses(&self, Address(ours): Address) -> Vec<Address> {
        let all = self.worker.all_gather(&ours.to_vec()).into_iter();
        all.map(|bytes| Address(bytes.try_into().expect("every rank sends 128 bytes")))
            .collect()
    }

    pub fn connect<'p>(&self, plugin: &'p Probe, contexts: u32) -> Step<Link<'p>> {
        let (listener, addresses) = self.listen(plugin)?;
        let coll = plugin.connect(listener, &addresses, self.me, None)?;
        Link::on(plugin, Some(listener), coll, contexts, Peers::Stride(1))
    }

    pub fn link(&self, contexts: u32) -> Step<Link<'_>> {
        self.connect(&self.plugin, contexts)
    }

    pub fn buffer(&self, size: usize) -> Step<Buffer> {
        Buffer::allocate(size, self.me, self.gpu.clone())
    }

    pub fn window(&self, link: Link, size: usize, flags: MrFlags) -> Step<Window> {
        self.register(link, self.buffer(size)?, flags)
    }

    pub fn register(&self, link: Link, buffer: Buffer, flags: MrFlags) -> Step<Window> {
        let region = buffer.region();
        let mr = link.plugin.register(link.coll, region, flags);
        let mr = mr.map_err(|status| self.refusal(region.pointer_type(), status))?;
        Ok(Window { buffer, mr })
    }

    /// To refuse a kind of memory is a fault only if the device advertises it.
    pub fn refusal(&self, kind: PointerType, status: Status) -> Stop {
        let refused = Stop::from(status);
        let is_advertised = self
            .properties()
            .map_or(true, |it| PointerType(it.ptr_support).contains(kind));
        match (&refused, kind) {
            (Stop::Refused(None, _), PointerType::HOST) if !is_advertised => {
                Stop::Blocked("the plugin takes no host memory; try --gpu".to_owned())
            }
            (Stop::Refused(None, _), _) if !is_advertised => {
                Stop::Blocked("the plugin takes no GPU memory".to_owned())
            }
            _ => refused,
        }
    }

    /// Carries out `plan` on `link`, and leaves nothing registered.
    pub fn carry_out(&self, link: Link, plan: Plan) -> Step {
        let mut exchange = Exchange::prepare(self, link, plan)?;
        self.finish(&mut exchange)?;
        exchange.deregister()
    }

    /// Connects and registers for `plan`, runs `drive`, finishes, and closes it all.
    pub fn exchange_with(&self, plan: Plan, drive: impl FnOnce(&mut Exchange) -> Step) -> Step {
        let link = self.link(plan.contexts)?;
        let mut exchange = Exchange::prepare(self, link, plan)?;
        drive(&mut exchange)?;
        self.finish(&mut exchange)?;
        exchange.deregister()?;
        link.close()
    }

    pub fn exchange(&self, plan: Plan) -> Step {
        self.exchange_with(plan, |_| Ok(()))
    }

    /// [`Rank::exchange`] several times over, for a fault that shows only by chance.
    pub fn exchange_often(&self, plan: Plan) -> Step {
        let link = self.link(plan.contexts)?;
        (0..4).try_for_each(|_| self.carry_out(link, plan.clone()))?;
        link.close()
    }
}

fn choose_gpu(found: Result<Arc<dyn Hip>, String>, rank: u32) -> Step<Arc<dyn Hip>> {
    let gpu = found.map_err(Stop::Blocked)?;
    gpu.set_device(rank as i32 % gpu.device_count()?.max(1))?;
    Ok(gpu)
}

impl<'a> Link<'a> {
    pub fn on(
        plugin: &'a Probe,
        listener: Option<Listener>,
        coll: Coll,
        contexts: u32,
        peers: Peers,
    ) -> Step<Self> {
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

    pub fn has_failed(self) -> Step<bool> {
        Ok(self.plugin.optional_calls().last_error && self.plugin.last_error(self.set)?)
    }

    pub fn deregister(self, mr: Mr) -> Step {
        Ok(self.plugin.deregister(self.coll, mr)?)
    }

    pub fn close(self) -> Step {
        self.plugin.destroy_context(self.set)?;
        self.close_coll()
    }

    pub fn close_coll(self) -> Step {
        self.plugin.close_coll(self.coll)?;
        Ok(self
            .listener
            .map_or(Ok(()), |listener| self.plugin.close_listener(listener))?)
    }
}
