//! Replays a trace: serves it in place of its server, or sends it to a server and compares.
//!
//! Either way it is first read into a [`Recording`], which holds calls in the current revision's
//! form, whichever revision was spoken.

mod compare;
mod json_path;
mod legacy;
mod links;
mod matching;
mod normalise;
mod pairing;
mod player;
mod recording;
mod resend;

pub use compare::Difference;
pub use json_path::JsonPath;
pub use player::Player;
pub use recording::{Recording, Summary};
pub use resend::{Resent, Verdict};
