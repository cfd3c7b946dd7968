//! Listening and connecting (P1).

use std::sync::Arc;

use ginproof_seams::gin::Config;
use ginproof_seams::rma::{self, AbortFlag, Address, MrFlags, Rma};
use ginproof_seams::{Failed, Host, Owner, Region};

use crate::connection::{Backend, Connection};
use crate::settings::Settings;
use crate::{Context, Error, Window};

/// The proxy, over the plugin `R`.
pub struct Proxy<R: ?Sized> {
    backend: Arc<Backend<R>>,
}

/// One rank, waiting to connect.
pub struct Listener<R: ?Sized> {
    backend: Arc<Backend<R>>,
    handle: rma::Listener,
    address: Address,
    device: u32,
    owner: Owner,
}

/// One rank's connection to all the others.
pub struct Comm<R: ?Sized> {
    connection: Arc<Connection<R>>,
}

impl<R: Rma + ?Sized + 'static> Proxy<R> {
    /// Starts a proxy. This is when it reads its parameters.
    pub fn start(rma: Arc<R>, host: Host) -> Self {
        let backend = Arc::new(Backend {
            settings: Settings::read(&*host.params),
            optional_calls: rma.optional_calls(),
            host,
            rma,
        });
        Self { backend }
    }

    /// Starts to listen on a network device.
    pub fn listen(&self, device: u32) -> Result<Listener<R>, Error> {
        let rma = Arc::clone(&self.backend.rma);
        let (handle, address) = rma.listen(device).map_err(Failed::to("listen"))?;
        let owner = Owner::new(move || {
            rma.close_listener(handle)
                .map_err(Failed::to("stop listening"))
        });
        Ok(Listener {
            backend: Arc::clone(&self.backend),
            handle,
            address,
            device,
            owner,
        })
    }
}

impl<R: Rma + ?Sized + 'static> Listener<R> {
    /// What the other ranks need in order to connect.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Connects to all of `addresses`, of which number `rank` is our own.
    pub fn connect(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Comm<R>, Error> {
        let ranks = addresses.len();
        if rank as usize >= ranks {
            return Err(Error::Rank { rank, ranks });
        }
        let rma = Arc::clone(&self.backend.rma);
        let properties = rma
            .properties(self.device)
            .map_err(Failed::to("read the device's properties"))?;
        let coll = rma
            .connect(self.handle, addresses, rank, abort)
            .map_err(Failed::to("connect"))?;
        let owner = Owner::new(move || rma.close_coll(coll).map_err(Failed::to("disconnect")));
        let backend = Arc::clone(&self.backend);
        Ok(Comm {
            connection: Arc::new(Connection {
                backend,
                coll,
                ranks,
                properties,
                owner,
            }),
        })
    }

    /// Stops listening. Connections live on.
    pub fn close(self) -> Result<(), Error> {
        Ok(self.owner.close()?)
    }
}

impl<R: Rma + ?Sized + 'static> Comm<R> {
    /// Registers memory, on every rank at once (P2, P3).
    pub fn register(&self, region: Region, flags: MrFlags) -> Result<Window, Error> {
        Window::register(&self.connection, region, flags)
    }

    /// Creates contexts, on every rank at once (P4). A configuration that is out of
    /// range is refused before anything is acquired, and no failure leaves anything
    /// behind (G8).
    pub fn create_context(&self, config: &Config) -> Result<Context<R>, Error> {
        Context::create(&self.connection, config)
    }

    /// Disconnects now or, if windows or contexts remain, when the last of them goes.
    pub fn close(self) -> Result<(), Error> {
        match Arc::into_inner(self.connection) {
            Some(connection) => Ok(connection.owner.close()?),
            None => Ok(()),
        }
    }
}
