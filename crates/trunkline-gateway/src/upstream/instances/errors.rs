//! What callers and the operator are told when a server fails.

use trunkline::{Error, Outcome};

use super::failover::is_unavailable;
use super::{InstanceState, Instances};

impl Instances {
    /// The error as the operator may see it.
    pub(crate) fn redact(&self, error: &Error) -> Error {
        self.config.redact_error(error)
    }

    /// All that a caller is told of a server that isn't connected.
    pub(crate) fn down_error(&self) -> Error {
        if let Some(advice) = self.login_advice() {
            return Error::new(Outcome::Auth, advice);
        }
        let message = format!(
            "Server {:?} is down, so nothing was sent to it. The gateway's log says why. \
             Try again later.",
            self.name()
        );
        Error::new(Outcome::Transport, message)
    }

    /// What a retry is told when the instance that parked its call is down.
    pub(super) fn lost_parked_call_error(&self) -> Error {
        Error::invalid_params(format!(
            "Invalid requestState: no call is waiting for it, since server {:?} has stopped. The \
             call may have done part of its work. Start it again without the state.",
            self.name()
        ))
    }

    /// What to tell a caller, if the server is down only because it needs a login.
    pub(crate) fn login_advice(&self) -> Option<String> {
        let name = self.name();
        let command = self.config.login_command_for_callers();
        let needs_login = |instance: &InstanceState| {
            matches!(instance, InstanceState::Down(error) | InstanceState::Restarting(error)
                if self.config.needs_login(error))
        };
        self.health.borrow().instances.iter().all(needs_login).then(|| {
            format!("Server {name:?} needs a login. Whoever runs the gateway must run `{command}`.")
        })
    }

    /// A failure of the connection, without the command, exit status or address behind it.
    pub(in crate::upstream) fn for_callers(&self, error: &Error) -> Error {
        let name = self.name();
        let has_private_details =
            error.details().any(|(label, _)| matches!(label, "command" | "url"));
        if is_unavailable(error) {
            let message = format!(
                "Server {name:?} is stopping or overloaded, and didn't run this request. \
                 Try again later."
            );
            return Error::new(Outcome::Transport, message);
        } else if error.code().is_some() {
            return error.clone();
        } else if !has_private_details {
            return Error::new(error.outcome(), error.message());
        }
        // The supervisor reports the loss of its own connection, but not that of a principal's.
        let error = self.redact(error);
        tracing::info!("{error:#}");
        let what = match error.outcome() {
            Outcome::Transport => return self.down_error(),
            Outcome::OutcomeUnknown => "was lost before it answered",
            // It names the scopes that the login lacks.
            _ if self.config.needs_login(&error) => {
                return self.config.login_error_for_callers(&error);
            }
            Outcome::Auth => "refused the gateway's credential",
            _ => "gave no usable answer",
        };
        Error::new(error.outcome(), format!("Server {name:?} {what}. The gateway's log says why."))
    }
}
