//! The policies of the guarded gateway. The caller is `ada`, in the group `adders`.

/// The deciding rule permits `add` while `a` is less than this.
pub(super) const LIMIT_OF_A: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) enum Policy {
    /// Ten rules that each give a group everything, so that no decision depends on arguments.
    ByGroup,
    /// A company's rules, of which the last decides, and reads an argument.
    ByArguments { rules: usize },
}

impl Policy {
    pub(super) fn text(self, servers: usize) -> String {
        let rules: Vec<String> = match self {
            Self::ByGroup => {
                let resource =
                    if servers == 1 { r#"resource in Server::"demo""# } else { "resource" };
                let groups = (1..10).map(|team| format!("team-{team}")).chain(["adders".into()]);
                groups.map(|group| permit(&group, resource)).collect()
            }
            Self::ByArguments { rules } => {
                (1..rules).map(other_rule).chain([add_below("adders", LIMIT_OF_A)]).collect()
            }
        };
        rules.join(";\n") + ";\n"
    }
}

const ADD: &str = r#"resource == Tool::"demo/add""#;

/// One of the rules that don't decide. Of 1,000, a hundred are for other groups on the same tool. Ten
/// more apply to this caller and read an argument, so each call must evaluate them.
fn other_rule(number: usize) -> String {
    let (team, server) = (format!("team-{}", number % 97), format!("server-{}", number % 41));
    let tool = format!(r#"resource == Tool::"{server}/tool_{number}""#);
    let whole_server = format!(r#"resource in Server::"{server}""#);
    match number % 10 {
        0 if number % 100 == 50 => format!(
            r#"forbid (principal, action, {ADD}) when {{ context.arguments.b == decimal("{number}.5") }}"#
        ),
        1 => add_below(&team, number as u64 * 100),
        2 => permit("adders", &tool),
        3 => {
            permit("adders", &format!(r#"resource == Tool::"demo/tool_{number}""#))
                + r#" when { context.arguments.path like "/srv/shared/*" }"#
        }
        4 => format!("@confirm {}", permit(&team, &tool)),
        5 => {
            format!(r#"@approval("security") {}"#, permit(&team, &tool))
                + " when { context.arguments.count > 100 }"
        }
        6 => permit(&team, &whole_server) + r#" when { resource.name like "search_*" }"#,
        7 => format!(r#"permit (principal == User::"user-{number}", action, {whole_server})"#),
        // Nothing in its scope says that this one can't apply.
        8 => format!(
            r#"forbid (principal, action, resource) when {{ resource.server == "{server}" && resource.name like "purge_{number}*" }}"#
        ),
        _ => permit(&team, &tool),
    }
}

fn add_below(group: &str, limit: u64) -> String {
    permit(group, ADD)
        + &format!(r#" when {{ context.arguments.a.lessThan(decimal("{limit}.0")) }}"#)
}

fn permit(group: &str, resource: &str) -> String {
    format!(r#"permit (principal in Group::"{group}", action, {resource})"#)
}
