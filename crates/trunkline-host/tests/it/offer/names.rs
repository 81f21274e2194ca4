use serde_json::json;
use trunkline::Outcome;
use trunkline::wire::Raw;
use trunkline_host::{Offer, Provider};

use super::{assert_safe_everywhere, object, tool};

fn offer_of(names: &[&str]) -> Offer {
    let tools: Vec<_> = names.iter().map(|name| tool(name, object(json!({})))).collect();
    let offer = Offer::new(&tools, Provider::OpenAi);
    assert_safe_everywhere(&offer);
    offer
}

#[test]
fn every_name_is_offered_and_leads_back_to_its_tool() {
    let (long_a, long_b) = ("x".repeat(100) + "a", "x".repeat(100) + "b");
    let mut names =
        ["a.b", "a/b", "a_b", "get-it", "3d", "-x", "天气", "天空", "", &long_a, &long_b];
    let offer = offer_of(&names);
    let mut found: Vec<_> =
        offer.specs().iter().map(|spec| offer.tool(&spec.name).unwrap().name()).collect();
    found.sort();
    names.sort();
    assert_eq!(found, names);
    for unchanged in ["a_b", "get-it"] {
        assert_eq!(offer.tool(unchanged).unwrap().name(), unchanged);
    }
}

#[test]
fn neither_order_nor_neighbours_change_what_is_offered() {
    assert_eq!(offer_of(&["b", "a.b", "a_b"]).specs(), offer_of(&["a_b", "b", "a.b"]).specs());
    assert!(offer_of(&["a_b", "a.b"]).specs().contains(&offer_of(&["a.b"]).specs()[0]));
}

#[test]
fn one_offered_name_never_stands_for_two_tools() {
    let adapted = offer_of(&["a.b"]).specs()[0].name.clone();
    let offer = offer_of(&["a.b", &adapted]);
    assert_eq!(offer.tool(&adapted).unwrap().name(), adapted);
    assert_eq!(offer.left_out()[0].tool, "a.b");

    assert_eq!(offer_of(&["twice", "twice"]).specs().len(), 1);
    let rivals = [tool("twice", object(json!({}))), tool("twice", object(json!({ "a": {} })))];
    let offer = Offer::new(&rivals, Provider::OpenAi);
    assert_eq!(offer.specs(), []);
    assert!(offer.left_out()[0].reason.contains("listed more than once"));
}

#[test]
fn a_tool_with_nothing_but_a_name_is_described_by_it() {
    let bare = Raw::from(json!({ "name": "ping" })).object().unwrap().into();
    let offer = Offer::new(&[bare], Provider::Gemini);
    assert_eq!(offer.specs()[0].description, "ping");
    assert_eq!(offer.specs()[0].parameters, object(json!({})));
}

#[test]
fn an_unknown_tool_is_answered_with_the_next_step() {
    let refusal = |offered: &[&str], name: &str| {
        let error = offer_of(offered).arguments(name, "{}").unwrap_err();
        assert_eq!(error.outcome(), Outcome::UnknownTool);
        error.message().to_owned()
    };
    assert_eq!(
        refusal(&["add_comment", "create_issue"], "create_isue"),
        r#"there is no tool named "create_isue". The nearest name is "create_issue""#
    );
    assert!(refusal(&["add"], "zzz").ends_with("Use one of the tools that you were offered"));
    assert!(refusal(&[], "add").ends_with("No tools are offered"));
    assert!(refusal(&["add"], &"z".repeat(100_000)).len() < 300);
}
