"""What a plugin needs to know of SQL that users write: tables' names, filters and function calls."""
