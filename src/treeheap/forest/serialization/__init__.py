"""The forest file format, which docs/forest.md specifies.

`container` handles the header, names and checksum, `heads` converts heads to integer arrays, and `packing`
converts integer arrays to bytes.
"""
