"""Files and where they are kept: atomic writes, text decoding, object stores and their leases."""
