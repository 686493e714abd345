"""Tree arithmetic on tensors: addresses, FOLD and UNFOLD, the walk and the scan."""
