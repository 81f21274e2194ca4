//! `trunkline logout`: revoking and forgetting what `login` stored.

use super::login::{Protected, ok};
use crate::failure::Failure;
use crate::report::Format;
use crate::settings::State;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline logout https://mcp.example.com/mcp")]
pub(crate) struct Logout {
    #[command(flatten)]
    server: Protected,
    #[command(flatten)]
    format: Format,
}

impl Logout {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let (addresses, oauth) = self.server.client(Default::default(), state)?;
        let logging_out = async {
            let mut had_login = false;
            for address in &addresses {
                had_login |= oauth.logout(address).await?;
                // A logout by URL is the only way to end the login of a renamed or moved entry.
                let others = oauth.accounts(address).await?;
                if self.server.is_url() {
                    for account in others {
                        had_login |= oauth.clone().account(&account).logout(address).await?;
                    }
                } else if !others.is_empty() {
                    terminal::note(&format!(
                        "Other logins to {address} remain. `trunkline logout URL` ends them all."
                    ));
                }
            }
            Ok(had_login)
        };
        self.format.report(
            logging_out.await,
            |had_login| ok().with("removed", *had_login),
            |had_login| if *had_login { "Logged out." } else { "There was no login." }.into(),
        )
    }
}
