// What no rule permits is denied.

@id("anyone-searches")
permit (principal, action == Action::"call", resource == Tool::"desk/search_kb");

@id("security-reviews")
permit (principal in Group::"security", action == Action::"call", resource == Tool::"desk/list_resets");

// The caller's own user must say yes.
@id("helpdesk-resets")
@confirm
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password");

// Someone else, in the group security, must say yes.
@id("admin-resets")
@approval("security")
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password")
when { context.arguments.user like "admin*" };

@id("executive-resets")
@reason("Executive accounts are reset in person.")
forbid (principal, action, resource == Tool::"desk/reset_password")
when { context.arguments.user == "ceo" };
