//! Connections to a back end, and registrations on them (W11, W13).

use std::sync::Arc;

use ginproof_seams::gin::{self, Gin};
use ginproof_seams::rma::{Address, Mr, MrFlags};
use ginproof_seams::{Region, Status};

use crate::error::{Attempt, Result, require};
use crate::{Communicator, Error};

/// A descriptor has a slot for each.
pub(super) const MAX_CONNECTIONS: usize = 4;

/// A network back end, such as the proxy.
#[derive(Clone)]
#[non_exhaustive]
pub struct Backend {
    /// What to connect through.
    pub gin: Arc<dyn Gin>,
    /// A connection is made on each of these, from one to four; on device 0 by default.
    pub devices: Vec<u32>,
    /// Whether they all take DMA-BUFs, which host segments need; they do by default.
    pub dmabuf: bool,
}

impl Backend {
    /// One connection through `gin`.
    pub fn new(gin: Arc<dyn Gin>) -> Self {
        Self {
            gin,
            devices: vec![0],
            dmabuf: true,
        }
    }
}

/// A back end, and the connections to it once they are made.
pub(super) struct Network {
    pub backend: Option<Backend>,
    pub connections: Vec<Arc<dyn gin::Comm>>,
}

impl Network {
    pub fn is_connected(&self) -> bool {
        !self.connections.is_empty()
    }

    /// Makes every connection or none, on every rank at once.
    pub fn connect(&mut self, comm: &Communicator) -> Result<()> {
        let backend = self.backend.as_ref();
        let backend = backend.ok_or(Error::Usage("this communicator has no GIN back end"));
        let backend = comm.agree(backend.and_then(|backend| {
            let fits = (1..=MAX_CONNECTIONS).contains(&backend.devices.len());
            require(fits, Error::Argument("a back end has 1 to 4 connections")).map(|()| backend)
        }))?;
        let connect = |&device| {
            let listener = comm.agree(backend.gin.listen(device).trying_to("listen"))?;
            let gathered = comm.gather(comm.world(), &listener.address().0)?.concat();
            let addresses = gathered.as_chunks().0.iter().map(|&bytes| Address(bytes));
            let connection = listener.connect(&addresses.collect::<Vec<_>>(), comm.rank, None);
            comm.agree(connection.trying_to("connect")).map(Arc::from)
        };
        self.connections = backend.devices.iter().map(connect).collect::<Result<_>>()?;
        Ok(())
    }

    /// Fills `registrations` in the order of the connections. After a failure those that were
    /// filled are still there.
    pub fn register(
        &self,
        comm: &Communicator,
        region: Region,
        flags: MrFlags,
        registrations: &mut Registrations,
    ) -> Result<()> {
        self.connections.iter().try_for_each(|connection| {
            let window = connection.register(region, flags);
            let window = window.trying_to("register memory").and_then(|window| {
                let named = (window.handle() != Mr::NULL).then_some(window);
                let named = named.ok_or(Status::System);
                named.trying_to("register memory, for the plugin gave a null handle")
            });
            // A plugin's register call may wait for every rank, so none may go on alone.
            comm.agree(window.map(|window| registrations.0.push(window)))
        })
    }
}

/// One region's registration on each connection.
#[derive(Default)]
pub(super) struct Registrations(Vec<Box<dyn gin::Window>>);

impl Registrations {
    pub fn handles(&self) -> Vec<Mr> {
        self.0.iter().map(|window| window.handle()).collect()
    }

    /// Goes on after a failure, and returns the first.
    pub fn close(self) -> Result<()> {
        let mut result = Ok(());
        for window in self.0 {
            result = result.and(window.close());
        }
        result.trying_to("deregister memory")
    }
}
