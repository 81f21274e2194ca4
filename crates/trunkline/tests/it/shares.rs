//! A limit that principals share.

use trunkline::endpoint::Principal;
use trunkline::{Exceeded, Share, Shares};

fn take_all(shares: &Shares, principal: &Principal) -> Vec<Share> {
    std::iter::from_fn(|| shares.take(principal, 1).ok()).collect()
}

#[test]
fn each_greedy_principal_leaves_some_for_the_next() {
    let shares = Shares::new(256);
    let users = (0..6).map(|number| Principal::new(format!("user{number}"), []));
    let held: Vec<_> = users.map(|user| take_all(&shares, &user)).collect();
    assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [224, 10, 7, 5, 3, 2]);
    drop(held);
    assert_eq!(take_all(&shares, &Principal::new("user5", [])).len(), 224);
}

#[test]
fn the_local_principal_may_take_it_all() {
    let shares = Shares::new(256);
    let held = take_all(&shares, &Principal::local());
    assert_eq!(held.len(), 256);
    assert_eq!(shares.take(&Principal::new("ann", []), 1).err(), Some(Exceeded::Limit));
}

#[test]
fn one_person_is_one_principal_whatever_their_groups() {
    let shares = Shares::new(2);
    let _held = shares.take(&Principal::new("ann", []), 1).unwrap();
    let again = shares.take(&Principal::new("ann", ["staff".into()]), 1);
    assert_eq!(again.err(), Some(Exceeded::Share));
}
