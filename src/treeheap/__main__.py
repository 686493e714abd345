"""`python -m treeheap` is the `treeheap` command."""

from treeheap.cli.main import main

main()
