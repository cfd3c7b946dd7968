//! A proxy on a rig: connected, with contexts, and a fake GPU on each.

use std::marker::PhantomData;
use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::gpu::{Gfd, Gpu, Slots};
use ginproof_fakes::memory::Buffer;
use ginproof_fakes::rma::Op;
use ginproof_seams::Status;
use ginproof_seams::gin::{Comm, Config, Context, DeviceHandle, ErrorWatch, Gin, Window};
use ginproof_seams::rma::{Address, MrFlags, Peers, Request};

use super::subject::{Feature, Own, Subject};
use crate::{NotRun, rig_local};

/// The ranks of [`ProxyRig::connect`]. We are rank 0.
pub const RANKS: u32 = 3;

/// The peer that most cases post to. It is not 0 or 1, which hide index mistakes.
pub const PEER: u32 = 2;

/// The newest layout that the cases know.
const NEWEST_LAYOUT: i32 = 3;

/// Keeps [`ProxyRig`] from being implemented for other types, so that it can gain methods.
pub trait Sealed {}

impl Sealed for Rig {}

/// Drives a proxy on a [`Rig`]. The methods that return no `Result` panic on failure.
pub trait ProxyRig: Sealed {
    /// Makes `subject` the proxy under test, in place of our own.
    fn set_subject(&self, subject: Arc<dyn Subject>);

    /// Whether the proxy has `feature`.
    fn has(&self, feature: Feature) -> bool;

    /// Ends the case as "not run" unless the proxy has `feature`.
    fn needs(&self, feature: Feature);

    /// The default configuration, with the newest layout that the proxy has.
    fn config(&self) -> Config;

    /// [`ProxyRig::config`] with `contexts`, or with one for a proxy that can't have several.
    fn config_up_to(&self, contexts: i32) -> Config {
        let several = self.has(Feature::SeveralContexts);
        self.config().contexts(if several { contexts } else { 1 })
    }

    /// Gives our proxy's rings only as many slots as NCCL's have, for a test that states
    /// their size or fills them. Call it before the proxy starts.
    fn use_nccl_depth(&self);

    /// Starts the proxy. Set parameters and capabilities first.
    fn start(&self) -> Box<dyn Gin>;

    /// Has the proxy's C table destroy a null context.
    fn destroy_null_context(&self) -> Result<(), Status>;

    /// Starts the proxy and connects it as rank 0 of `ranks`.
    fn try_connect(&self, ranks: u32) -> Result<Connection<'_>, Status>;

    /// Starts the proxy and connects it as rank 0 of [`RANKS`].
    #[track_caller]
    fn connect(&self) -> Connection<'_> {
        self.try_connect(RANKS).expect("the proxy did not connect")
    }

    /// Connects, and creates contexts.
    #[track_caller]
    fn context(&self, config: Config) -> Session<'_> {
        self.connect()
            .create(config)
            .expect("the proxy did not create the contexts")
    }
}

impl ProxyRig for Rig {
    fn set_subject(&self, subject: Arc<dyn Subject>) {
        rig_local::set(self, subject);
    }

    fn has(&self, feature: Feature) -> bool {
        subject_of(self).has(feature)
    }

    fn needs(&self, feature: Feature) {
        if !self.has(feature) {
            NotRun::because(self, format!("it needs {feature}"));
        }
    }

    fn config(&self) -> Config {
        let newest = (1..=NEWEST_LAYOUT).rfind(|&layout| self.has(Feature::Layout(layout)));
        Config::default().layout(newest.unwrap_or(NEWEST_LAYOUT))
    }

    fn use_nccl_depth(&self) {
        self.set_param("GINPROOF_RING_SLOTS", 0);
    }

    fn start(&self) -> Box<dyn Gin> {
        subject_of(self).start(self)
    }

    fn destroy_null_context(&self) -> Result<(), Status> {
        subject_of(self).destroy_null_context(self)
    }

    fn try_connect(&self, ranks: u32) -> Result<Connection<'_>, Status> {
        let proxy = self.start();
        let listener = proxy.listen(0)?;
        let mut addresses = vec![Address([0; 128]); ranks as usize];
        addresses[0] = listener.address();
        let comm = listener.connect(&addresses, 0, None)?;
        listener.close()?;
        Ok(Connection {
            rig: self,
            open: Arc::new(OpenComm {
                comm,
                _proxy: proxy,
            }),
        })
    }
}

fn subject_of(rig: &Rig) -> Arc<dyn Subject> {
    rig_local::get::<Arc<dyn Subject>>(rig).unwrap_or_else(|| Arc::new(Own))
}

/// Keeps a proxy running for as long as its communicator is open.
struct OpenComm {
    comm: Box<dyn Comm>,
    _proxy: Box<dyn Gin>,
}

/// A connected proxy. It disconnects when it and all that was made on it have gone.
#[derive(Clone)]
pub struct Connection<'rig> {
    rig: &'rig Rig,
    open: Arc<OpenComm>,
}

/// A registered [`Buffer`].
pub struct RegisteredBuffer<'buffer> {
    window: Box<dyn Window>,
    _open: Arc<OpenComm>,
    buffer: PhantomData<&'buffer Buffer>,
}

impl<'rig> Connection<'rig> {
    /// The proxy's own object, for calls that this has no short form of.
    pub fn comm(&self) -> &dyn Comm {
        &*self.open.comm
    }

    /// Registers all of `buffer`, with no flags.
    pub fn register<'b>(&self, buffer: &'b Buffer) -> Result<RegisteredBuffer<'b>, Status> {
        let window = self.comm().register(buffer.region(), MrFlags::NONE)?;
        Ok(RegisteredBuffer {
            window,
            _open: Arc::clone(&self.open),
            buffer: PhantomData,
        })
    }

    /// Creates contexts, and attaches a fake GPU to each. The case ends as "not run"
    /// if `config` is valid and asks for something that the proxy lacks.
    pub fn create(&self, config: Config) -> Result<Session<'rig>, Status> {
        let rig = self.rig;
        let features = [
            (1..=NEWEST_LAYOUT)
                .contains(&config.layout)
                .then_some(Feature::Layout(config.layout)),
            matches!(config.peers, Peers::List(_)).then_some(Feature::PeerList),
            (config.first_index != 0).then_some(Feature::FirstIndex),
            (config.contexts > 1).then_some(Feature::SeveralContexts),
        ];
        features
            .into_iter()
            .flatten()
            .for_each(|feature| rig.needs(feature));

        let context = self.comm().create_context(&config)?;
        let array = context.device_handle().contexts;
        let slots = match (rig.has(Feature::LongSlots), rig.has(Feature::WideIds)) {
            (true, _) => Slots::Versioned,
            (false, true) => Slots::Unversioned,
            (false, false) => Slots::NarrowIds,
        };
        let attach = |index| Gpu::attach_with(rig, array, config.layout, index, slots);
        let gpus: Vec<Gpu> = (0..config.contexts as usize).map(attach).collect();
        if config.first_index != 0 {
            gpus.iter().for_each(|gpu| gpu.start_at(config.first_index));
        }
        subject_of(rig).created(rig, &gpus);
        Ok(Session {
            context: Some(context),
            gpus,
            connection: self.clone(),
        })
    }

    /// Disconnects, and reports a failure.
    ///
    /// # Panics
    ///
    /// If anything that was made on the connection is still there.
    pub fn close(self) -> Result<(), Status> {
        let OpenComm { comm, _proxy } = Arc::into_inner(self.open).expect("nothing else is open");
        comm.close()
    }
}

impl RegisteredBuffer<'_> {
    /// The handle by which a descriptor names the buffer.
    pub fn handle(&self) -> ginproof_seams::rma::Mr {
        self.window.handle()
    }

    /// Deregisters the buffer, and reports a failure.
    pub fn close(self) -> Result<(), Status> {
        self.window.close()
    }
}

/// A set of contexts, with a fake GPU on each.
///
/// Dropping it lets what is in flight finish before it destroys the contexts, so a
/// test needs no teardown, and a request that the proxy lost is still a leak.
pub struct Session<'rig> {
    /// `None` only once it is closed.
    context: Option<Box<dyn Context>>,
    gpus: Vec<Gpu>,
    connection: Connection<'rig>,
}

impl<'rig> Session<'rig> {
    /// The kernel's side of context 0.
    pub fn gpu(&self) -> &Gpu {
        &self.gpus[0]
    }

    /// The kernel's side of every context.
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// The connection that the contexts are on.
    pub fn connection(&self) -> &Connection<'rig> {
        &self.connection
    }

    /// What a kernel is given.
    pub fn device_handle(&self) -> DeviceHandle {
        self.open().device_handle()
    }

    /// One tick.
    pub fn progress(&mut self) -> Result<(), Status> {
        self.context
            .as_mut()
            .expect("the session is open")
            .progress()
    }

    /// Whether anything has failed.
    pub fn last_error(&self) -> Result<bool, Status> {
        self.open().last_error()
    }

    /// [`Session::last_error`], for another thread.
    pub fn error_watch(&self) -> ErrorWatch {
        self.open().error_watch()
    }

    /// One tick that must succeed, and the operations that it submitted.
    #[track_caller]
    pub fn tick(&mut self) -> Vec<Op> {
        self.progress().expect("the tick failed");
        self.connection.rig.nic().take_ops()
    }

    /// Posts each descriptor to `peer` on context 0 and ticks, and returns the one
    /// operation that each became.
    #[track_caller]
    pub fn submit<const N: usize>(&mut self, peer: u32, descriptors: [Gfd; N]) -> [Op; N] {
        descriptors.map(|descriptor| {
            self.gpu().post(peer, descriptor);
            match self.tick()[..] {
                [op] => op,
                ref ops => panic!("one descriptor became {} operations", ops.len()),
            }
        })
    }

    /// As [`Session::submit`], and returns their requests.
    #[track_caller]
    pub fn issue<const N: usize>(&mut self, peer: u32, descriptors: [Gfd; N]) -> [Request; N] {
        self.submit(peer, descriptors)
            .map(|op| op.request.expect("the operation has a request"))
    }

    /// Completes requests and ticks until none is in flight, or a tick fails.
    pub fn settle(&mut self) -> Result<(), Status> {
        let nic = self.connection.rig.nic();
        loop {
            let before = nic.in_flight();
            nic.complete_all();
            self.progress()?;
            // The second condition ends the loop for a proxy that has lost a request.
            let after = nic.in_flight();
            if after.is_empty() || after == before {
                return Ok(());
            }
        }
    }

    /// Destroys the contexts as they are, and reports a failure.
    pub fn close(mut self) -> Result<(), Status> {
        self.context.take().expect("the session is open").close()
    }

    fn open(&self) -> &dyn Context {
        self.context.as_deref().expect("the session is open")
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let busy = !self.connection.rig.nic().in_flight().is_empty();
        if self.context.is_some() && busy && !std::thread::panicking() {
            // A test that cares about this outcome settles for itself.
            let _ = self.settle();
        }
    }
}
