"""Tables, files, the roles of columns, and sources of rows."""
