//! Lets the serving threads go before offloaded jobs when there are too few cores for both.

/// A thread can't get its priority back, so the job has one of its own.
#[cfg(target_os = "linux")]
pub(super) fn run_lower<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    /// A ninth of a serving thread's weight. With less, other programs could starve the job.
    const NICENESS: i32 = 10;

    let (runtime, mut job) = (tokio::runtime::Handle::current(), Some(job));
    let ran = std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("trunkline-work".into());
        let thread = builder.spawn_scoped(scope, || {
            let (_entered, _if_allowed) = (runtime.enter(), rustix::process::nice(NICENESS));
            job.take().map(|job| job())
        });
        thread.ok()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // If no thread could be started, the job is still here.
    ran.or_else(|| job.map(|job| job())).unwrap_or_else(|| unreachable!("the job runs once"))
}

/// Elsewhere the priority belongs to the whole process.
#[cfg(not(target_os = "linux"))]
pub(super) fn run_lower<T>(job: impl FnOnce() -> T) -> T {
    job()
}
