//! The process's limit on file descriptors.

#[cfg(unix)]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The soft limit.
pub(super) fn descriptor_limit() -> usize {
    #[cfg(unix)]
    if let Some(soft) = getrlimit(Resource::Nofile).current {
        return soft.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// Raises the soft limit towards the hard one, and returns it.
pub(super) fn raise_descriptor_limit() -> usize {
    // No system takes "unlimited": these are the most that Linux and macOS allow by default.
    #[cfg(unix)]
    for max in [1 << 20, 10_240] {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(max, |hard| hard.min(max));
        if current.is_some_and(|soft| soft < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
        }
    }
    descriptor_limit()
}
