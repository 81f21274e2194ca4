-- By a thousand years, so that no test depends on the date.
UPDATE tokens SET expires = expires + 31557600000000;
UPDATE approvals SET expires = expires + 31557600000000;
UPDATE sessions SET expires = expires + 31557600000000;
