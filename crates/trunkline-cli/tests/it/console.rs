//! The console's link, as `serve` and `console` print it.

use crate::support::{Home, assert_has, http};

#[test]
fn without_auth_each_printed_link_works_once() {
    let home = Home::new();
    let (gateway, url) = home.listen("trunkline serve");
    gateway.says("The console is at ");
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
    let another = home.run(&format!("trunkline console --listen {address}")).exits(0).stdout;
    for link in [gateway.says("\n"), another] {
        assert_has!(http::get(link.trim()).head, "303", "httponly");
        assert_eq!(http::get(link.trim()).status, 401);
    }
}

#[test]
fn with_auth_no_link_is_printed() {
    let home = Home::new();
    home.write("trunkline.toml", "[auth]\ntokens = true");
    let (gateway, url) = home.listen("trunkline serve");
    gateway.says(&format!("The console is at {}\n", url.replace("/mcp", "/console")));
    gateway.says("`operators` under [console]");
    let printed = home.run("trunkline console --json").exits(0).json();
    assert_eq!(
        printed,
        serde_json::json!({ "url": "http://127.0.0.1:8750/console", "one_time": false })
    );
}
