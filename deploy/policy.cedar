permit (principal, action == Action::"call", resource == Tool::"desk/search_kb");
permit (principal, action == Action::"call", resource == Tool::"desk/start_diagnosis");
permit (principal, action == Action::"call", resource == Tool::"desk/run_remediation");

@confirm
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password");

@approval("security")
permit (principal in Group::"helpdesk", action, resource == Tool::"desk/reset_password")
when { context.arguments.user like "admin*" };

@reason("Executive accounts are reset in person.")
forbid (principal, action, resource == Tool::"desk/reset_password")
when { context.arguments.user == "ceo" };

permit (principal in Group::"security", action, resource == Tool::"desk/list_resets");
