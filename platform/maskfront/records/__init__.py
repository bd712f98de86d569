"""The sweep folder, which is the record, and the report that is built from it."""
