//! The proxy behind the GIN seam, where an error becomes a warning and a status.

use ginproof_seams::gin::{self, Config, DeviceHandle, Properties};
use ginproof_seams::rma::{AbortFlag, Address, Mr, MrFlags, Rma};
use ginproof_seams::{Region, Status};

use crate::{Comm, Context, Error, Listener, Proxy, Window};

/// A status can't carry the message, so the conversion logs it.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        tracing::warn!("{error}");
        error.status()
    }
}

impl<R: Rma + ?Sized + 'static> gin::Gin for Proxy<R> {
    fn properties(&self) -> Result<Properties, Status> {
        let (strong_signals, va_signals) = (true, true);
        Ok(Properties::new(strong_signals, va_signals))
    }

    fn listen(&self, device: u32) -> Result<Box<dyn gin::Listener>, Status> {
        Ok(Box::new(Proxy::listen(self, device)?))
    }
}

impl<R: Rma + ?Sized + 'static> gin::Listener for Listener<R> {
    fn address(&self) -> Address {
        Listener::address(self)
    }

    fn connect(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: AbortFlag,
    ) -> Result<Box<dyn gin::Comm>, Status> {
        Ok(Box::new(Listener::connect(self, addresses, rank, abort)?))
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        Listener::close(*self).map_err(Status::from)
    }
}

impl<R: Rma + ?Sized + 'static> gin::Comm for Comm<R> {
    fn register(&self, region: Region, flags: MrFlags) -> Result<Box<dyn gin::Window>, Status> {
        Ok(Box::new(Comm::register(self, region, flags)?))
    }

    fn create_context(&self, config: &Config) -> Result<Box<dyn gin::Context>, Status> {
        Ok(Box::new(Comm::create_context(self, config)?))
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        Comm::close(*self).map_err(Status::from)
    }
}

impl gin::Window for Window {
    fn handle(&self) -> Mr {
        Window::handle(self)
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        Window::close(*self).map_err(Status::from)
    }
}

impl<R: Rma + ?Sized + 'static> gin::Context for Context<R> {
    fn device_handle(&self) -> DeviceHandle {
        Context::device_handle(self)
    }

    /// The context logs its failure itself, once, however often it is polled.
    fn progress(&mut self) -> Result<(), Status> {
        Context::progress(self).map_err(Error::status)
    }

    fn last_error(&self) -> Result<bool, Status> {
        Context::last_error(self).map_err(Status::from)
    }

    fn error_watch(&self) -> gin::ErrorWatch {
        let watch = Context::error_watch(self);
        Box::new(move || watch().map_err(Status::from))
    }

    fn close(self: Box<Self>) -> Result<(), Status> {
        Context::close(*self).map_err(Status::from)
    }
}
