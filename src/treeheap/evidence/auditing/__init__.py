"""The internals of `treeheap.audit`, `treeheap.hold` and `treeheap.evidence.measures.measure`."""
