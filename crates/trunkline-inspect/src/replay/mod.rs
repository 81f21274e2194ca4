//! A trace put to use again: served in place of its server, or sent to a server and compared.
//!
//! Either way it is first read into a [`Recording`], which holds calls in the current revision's
//! form, whichever revision was spoken.

mod compare;
mod links;
mod matching;
mod modernise;
mod pairing;
mod path;
mod player;
mod recording;
mod resend;

pub use compare::Difference;
pub use path::Path;
pub use player::Player;
pub use recording::{Recording, Summary};
pub use resend::{Repeat, Resent, Verdict};
