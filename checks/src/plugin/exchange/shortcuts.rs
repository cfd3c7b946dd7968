//! An exchange over the three windows that most cases need, in one call.

use ginproof_seams::rma::MrFlags;

use super::{Exchange, Resources};
use crate::plugin::buffer::Buffer;
use crate::plugin::connection::Connection;
use crate::plugin::error::Result;
use crate::plugin::plan::{DESTINATION, Plan, SIGNALS, SOURCE};
use crate::plugin::rank::Rank;

impl Plan {
    /// The memory of its three windows, by their ids.
    pub fn allocate(&self, rank: &Rank) -> Result<[Buffer; 3]> {
        let extent = self.extent();
        Ok([
            rank.buffer(8 * extent.words)?.numbered(SIGNALS),
            rank.buffer(extent.source)?.numbered(SOURCE),
            rank.buffer(extent.destination)?.numbered(DESTINATION),
        ])
    }
}

impl Resources {
    /// Registers what [`Plan::allocate`] gave.
    pub fn register(
        rank: &Rank,
        conn: Connection,
        plan: &Plan,
        memory: &[Buffer; 3],
    ) -> Result<Self> {
        let mut resources = Self::default();
        resources.sets.insert(0, conn.set);
        for (id, name, flags) in [
            (SOURCE, "the source window", MrFlags::NONE),
            (DESTINATION, "the destination window", MrFlags::NONE),
            (SIGNALS, "the signal window", plan.signal_flags),
        ] {
            let window = rank.register(conn, name, memory[id].clone(), flags)?;
            resources.windows.insert(id, window);
            resources.areas.push(memory[id].with_guards());
        }
        Ok(resources)
    }
}

impl<'a> Exchange<'a> {
    /// Allocates, registers and fills the windows, on every rank.
    pub fn prepare(rank: &Rank<'a>, conn: Connection<'a>, plan: Plan) -> Result<Self> {
        let resources = Resources::register(rank, conn, &plan, &plan.allocate(rank)?)?;
        Self::new(rank, conn, resources, plan)
    }
}

impl Rank<'_> {
    pub fn exchange_and_close(&self, conn: Connection, plan: Plan) -> Result {
        self.exchange_on(conn, &plan, &plan.allocate(self)?)?;
        conn.close()
    }

    /// Carries out `plan` on `conn`, and leaves nothing registered.
    pub fn exchange_on(&self, conn: Connection, plan: &Plan, memory: &[Buffer; 3]) -> Result {
        let resources = Resources::register(self, conn, plan, memory)?;
        let mut exchange = Exchange::new(self, conn, resources, plan.clone())?;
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
        (0..4).try_for_each(|_| self.exchange_on(conn, &plan, &plan.allocate(self)?))?;
        conn.close()
    }
}
