//! Who is let in, and keeping other sites out.

mod cookie;
pub(crate) mod link;
pub(crate) mod repeats;
pub(crate) mod shield;
pub(crate) mod sign_in;
mod submission;
pub(crate) mod visitor;

pub(crate) use submission::{Submitted, in_time};
pub(crate) use visitor::{Operator, Visitor};
