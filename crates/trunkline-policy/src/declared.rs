//! Which arguments a tool's schema declares. A server may ignore the others.

use serde_json::Value;
use trunkline::schema::Shape;
use trunkline::wire::Object;

/// Whether the schema declares `key`. A nested object with no `properties` takes any member, but a
/// tool with none takes no arguments.
pub(super) fn declares(shape: &Shape<'_>, key: &str, is_outermost: bool) -> bool {
    let is_described = || {
        let says_something = |it: &&Value| it.as_object().is_some_and(|it| !it.is_empty());
        shape.member(key).written().iter().any(says_something)
    };
    shape.declares(key)
        || match (is_outermost, shape.declared().next().is_some()) {
            (true, true) => false,
            (false, false) => true,
            _ => is_described(),
        }
}

/// Whether only some branches of a union declare `key`, and the server may take `sent` for another.
pub(super) fn is_of_another_branch(shape: &Shape<'_>, key: &str, sent: &Object) -> bool {
    shape.subschemas().len() > 1
        && shape.unions().any(|branches| {
            let is_in_a_branch = |schema: &Value| {
                branches.iter().flat_map(Shape::subschemas).any(|it| std::ptr::eq(*it, schema))
            };
            let mut declaring =
                shape.subschemas().iter().filter(|it| !it["properties"][key].is_null());
            shape.declares(key)
                && declaring.all(|schema| is_in_a_branch(schema))
                && branches.iter().any(|branch| !branch.declares(key) && may_take(branch, sent))
        })
}

/// Whether `sent` may fit this branch of a union, judging by its required and its constant members.
fn may_take(branch: &Shape<'_>, sent: &Object) -> bool {
    let needs = branch.each("required").filter_map(Value::as_array).flatten();
    let has_its_value = |key: &str| {
        let (member, value) = (branch.member(key), sent.get(key).and_then(|it| it.text()));
        let listed = member.each("enum").filter_map(Value::as_array).flatten();
        let mut values = listed.chain(member.each("const")).peekable();
        values.peek().is_none() || value.is_none_or(|value| values.any(|it| *it == *value))
    };
    // What a union inside the branch needs isn't needed by all of it.
    (branch.unions().next().is_some()
        || needs.filter_map(Value::as_str).all(|key| sent.get(key).is_some()))
        && sent.iter().any(|(key, _)| branch.declares(key))
        && branch.declared().all(has_its_value)
}
