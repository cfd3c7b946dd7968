//! A set of contexts: its creation (P4, P5), its ticks (P12, P13) and its end (P8).

use std::sync::Arc;

use ginproof_seams::gin::{Config, DeviceHandle};
use ginproof_seams::rma::{ContextConfig, ContextSet, DEVICE_TYPE_GIN_PROXY, Rma};
use ginproof_seams::{DevicePtr, Failed};

use crate::Error;
use crate::channel::{Channel, Plugin};
use crate::connection::Connection;
use crate::pools::Pools;
use crate::resources::Resources;
use crate::shape::Shape;
use crate::watch::ErrorWatch;

/// `NCCL_GIN_PROXY_VERSION`, which device code checks.
const DEVICE_VERSION: i32 = 100;

/// A set of contexts and the rings that feed them.
pub struct Context<R: Rma + ?Sized + 'static> {
    /// Views of memory that `resources` owns.
    channels: Vec<Channel>,
    resources: Resources<R>,
    connection: Arc<Connection<R>>,
    set: ContextSet,
    gpu_contexts: DevicePtr,
    watch: Arc<ErrorWatch<R>>,
}

impl<R: Rma + ?Sized + 'static> Context<R> {
    pub(crate) fn create(connection: &Arc<Connection<R>>, config: &Config) -> Result<Self, Error> {
        let (settings, max_recvs) = (connection.backend.settings, connection.properties.max_recvs);
        let shape = Shape::check(config, connection.ranks, settings, max_recvs)?;
        let guarantees = connection.backend.rma.coll_properties(connection.coll);
        let guarantees = guarantees.map_err(Failed::to("read the connection's properties"))?;

        let plugin_config = ContextConfig::new(
            shape.contexts as u32,
            config.traffic_class,
            config.peers.clone(),
        );
        let (mut resources, set) = Resources::begin(connection, plugin_config)?;
        let pools = Pools::acquire(&mut resources, shape)?;
        let (mut channels, mut published) = (Vec::new(), Vec::new());
        for index in 0..shape.contexts {
            let (channel, context) =
                pools.channel(&mut resources, index, config.first_index, guarantees)?;
            channels.push(channel);
            published.push(context);
        }
        let gpu_contexts = resources.uploaded(&shape.layout.write(&published))?;
        Ok(Self {
            channels,
            resources,
            connection: Arc::clone(connection),
            set,
            gpu_contexts,
            watch: Arc::new(ErrorWatch::new(Arc::clone(&connection.backend), set)),
        })
    }

    /// What a kernel is given.
    pub fn device_handle(&self) -> DeviceHandle {
        DeviceHandle {
            device_type: DEVICE_TYPE_GIN_PROXY,
            version: DEVICE_VERSION,
            contexts: self.gpu_contexts,
            size: 0,
            needs_progress: true,
        }
    }

    /// One tick. It neither blocks, allocates nor locks.
    ///
    /// The first failure is logged and final: later ticks return it and do nothing,
    /// since a signal sent after a lost put would announce data that never came.
    pub fn progress(&mut self) -> Result<(), Error> {
        if let Some(&failure) = self.watch.failure.get() {
            return Err(failure);
        }
        let backend = &*self.connection.backend;
        let (rma, optional_calls) = (&*backend.rma, backend.optional_calls);
        let plugin = Plugin {
            rma,
            coll: self.connection.coll,
            set: self.set,
            optional_calls,
        };
        for channel in &mut self.channels {
            if let Err(failure) = channel.tick(&plugin, backend.settings.poll_batch) {
                tracing::warn!("{failure}");
                return Err(*self.watch.failure.get_or_init(|| failure));
            }
        }
        if optional_calls.progress {
            // As in NCCL: a plugin reports failures through `test` and `last_error`.
            let _ = rma.progress(self.set);
        }
        Ok(())
    }

    /// Whether a tick has failed, or else whether the plugin knows of a failure.
    pub fn last_error(&self) -> Result<bool, Error> {
        self.watch.last_error()
    }

    /// [`Context::last_error`] for another thread, which may ask during a tick. Once the
    /// contexts are destroyed it fails with [`Error::Destroyed`].
    pub fn error_watch(&self) -> impl Fn() -> Result<bool, Error> + Send + Sync + use<R> {
        let watch = Arc::clone(&self.watch);
        move || watch.last_error()
    }

    /// Ends the plugin's context, and then releases the rest. If the plugin fails
    /// with requests in flight, the registered memory is leaked.
    pub fn close(mut self) -> Result<(), Error> {
        Ok(self.release()?)
    }

    fn release(&mut self) -> Result<(), Failed> {
        self.watch.end();
        let channels = std::mem::take(&mut self.channels);
        let requests_in_flight = channels.iter().any(Channel::has_unfinished);
        self.resources.release(requests_in_flight)
    }
}

impl<R: Rma + ?Sized + 'static> Drop for Context<R> {
    fn drop(&mut self) {
        if let Err(failed) = self.release() {
            tracing::warn!("{failed}");
        }
    }
}
