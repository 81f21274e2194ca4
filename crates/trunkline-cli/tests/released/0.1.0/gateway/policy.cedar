@id("staff-finds")
permit (principal in Group::"staff", action, resource == Tool::"notes/find");

@id("staff-erases") @approval("security")
permit (principal in Group::"staff", action, resource == Tool::"notes/erase");
