//! `trunkline read`: prints one resource.

use trunkline::model::ResourceContents;
use trunkline::wire::{Object, Request};

use crate::arguments::RequestArgs;
use crate::failure::Failure;
use crate::report;
use crate::settings::State;
use crate::target::Target;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline read <URI> [OPTIONS] <TARGET>"))]
#[command(after_help = "Example:
  trunkline read demo://greeting -- trunkline sample demo")]
pub(crate) struct Read {
    /// The resource, as `list resources` shows it
    uri: String,
    #[command(flatten)]
    common: RequestArgs,
}

impl Read {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let request = Request::read_resource(&self.uri);
        self.common.send(request, state, text).await
    }
}

fn text(result: &Object) -> String {
    match &result.objects::<ResourceContents>("contents")[..] {
        [only] => report::contents(only),
        several => several.iter().map(report::labelled_contents).collect::<Vec<_>>().join("\n\n"),
    }
}
