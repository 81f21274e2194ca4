//! A limit on the steps of one job. It is the same on every machine and thread, so that a peer's
//! input passes it always or never.

use std::cell::Cell;

/// The steps that are counted here before [`spend`](super::spend) is told of them.
const BATCH: usize = 1024;

pub(crate) struct Budget {
    limit: usize,
    spent: Cell<usize>,
    reported: Cell<usize>,
    /// Zero once the job must stop.
    next_report: Cell<usize>,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        let next_report = BATCH.min(limit).max(1).into();
        Self { limit, spent: 0.into(), reported: 0.into(), next_report }
    }

    /// False from the moment that the limit is passed, or the job is interrupted.
    #[inline]
    pub(crate) fn spend(&self, steps: usize) -> bool {
        self.spent.set(self.spent.get().saturating_add(steps));
        self.spent.get() < self.next_report.get() || self.report()
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn spent(&self) -> usize {
        self.spent.get()
    }

    /// Stops the job, as passing the limit does.
    pub(crate) fn stop(&self) {
        self.next_report.set(0);
    }

    /// If so, none of the job's answers can be trusted.
    pub(crate) fn is_stopped(&self) -> bool {
        self.next_report.get() == 0
    }

    #[cold]
    fn report(&self) -> bool {
        let spent = self.spent.get();
        let may_go_on = super::spend(spent - self.reported.replace(spent)).is_ok()
            && spent < self.limit
            && !self.is_stopped();
        self.next_report.set(if may_go_on { self.limit.min(spent + BATCH) } else { 0 });
        may_go_on
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.report();
    }
}
