"""Readers that turn files into lines and table rows.

Bytes pass through `inputs` (files, pipes and zip members), `compression` and `text` (decoding and lines).
`tables` selects a module of `formats`, which yields rows or records. `headers` finds the header by its
`labels`, `columns` maps columns to roles, and `rows` and `records` extract the selected cells.
"""
