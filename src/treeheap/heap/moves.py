"""The moves of the location prior, shared by its kernels. Importing this module does not import PyTorch."""

MIN_OFFSET, MAX_OFFSET = -2, 4  # in leaves, from the previous stop
OFFSET_COUNT = MAX_OFFSET - MIN_OFFSET + 1
RESTART = OFFSET_COUNT  # the index of the restart, which follows the offsets
MOVE_COUNT = OFFSET_COUNT + 1
# Added to the normalizer, which underflows if the prior excludes every matching node. A mass that is below
# it before normalizing gets no gradient, because that gradient can overflow.
MIN_TOTAL = 1e-30
