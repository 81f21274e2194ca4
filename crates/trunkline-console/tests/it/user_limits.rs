//! What one user of the console can make it hold.

use tokio::io::AsyncReadExt;

use crate::browser::Browser;
use crate::fixture::{Fixture, TOKENS};

#[tokio::test]
async fn a_user_has_a_limited_number_of_live_pages() {
    let fixture = Fixture::new(TOKENS).await;
    let (ann, bob) = (fixture.person("ann", &[]).await, fixture.person("bob", &[]).await);
    let mut open = Vec::new();
    for (user, status) in [(&ann, b"200"); 32].into_iter().chain([(&ann, b"429"), (&bob, b"200")]) {
        let (mut stream, mut start) = (user.open("GET", "/console/events", "", "").await, [0; 12]);
        stream.read_exact(&mut start).await.unwrap();
        assert_eq!(&start[9..], status);
        open.push(stream);
    }
}

#[tokio::test]
async fn a_user_can_not_fill_the_store_with_sessions() {
    let fixture = Fixture::new(TOKENS).await;
    let token = fixture.token("ann", &[]).await;
    for _ in 0..100 {
        Browser::at(&fixture.address).sign_in(&token).await.is(303);
    }
    fixture.anonymous().sign_in(&token).await.is(429).says("100 times within an hour");
    fixture.person("bob", &[]).await.get("/console/catalog").await.is(200);
}

#[tokio::test]
async fn a_form_or_an_address_has_a_limited_number_of_fields() {
    let fixture = Fixture::new(TOKENS).await;
    let mut ann = fixture.person("ann", &[]).await;
    let fields = |count: usize| String::from_iter((0..count).map(|it| format!("{it}&")));
    ann.send("POST", "/console/sign-out", "", &fields(10_001)).await.is(413).says("10000 fields");
    ann.get(&format!("/console/catalog?{}", fields(1001))).await.is(413).says("1000 fields");
    fixture.anonymous().send("POST", "/console/sign-in", "", &fields(17)).await.is(413);
    ann.get(&format!("/console/catalog?{}", fields(1000))).await.is(200);
}
