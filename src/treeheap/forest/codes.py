"""The prefix-free code in which an item's codeword is its path from the root."""

from collections import Counter
from typing import TypedDict

import numpy as np

from treeheap.errors import InputError
from treeheap.forest.tree import BinaryTree, Tree


class CodeLengths(TypedDict):
    """Bits per item for one sequence."""

    mean_length: float  # in the forest's code
    huffman: float  # in a Huffman code built for the sequence
    entropy: float


def encode_item(tree: BinaryTree, item: int) -> str:
    """Return the codeword of `item`. A single-item tree uses "0", so that repetitions remain countable."""
    return tree.get_path(item) or "0"


def decode_bits(tree: BinaryTree, bits: str) -> list[int]:
    """Return the items that `bits` encodes, ignoring whitespace.

    Raises:
        InputError: `bits` has an invalid character or ends inside a codeword.
    """
    valid_bits = "01" if tree.child_pairs else "0"
    items = []
    node = tree.root
    for position, bit in enumerate("".join(bits.split()), 1):
        if bit not in valid_bits:
            raise InputError(
                f"bit {position:,} is {bit!r}, which occurs in no code; pass the output of encode"
            )
        if tree.child_pairs:
            node = tree.get_children(node)[int(bit)]
        if tree.is_leaf(node):
            items.append(node)
            node = tree.root
    if node != tree.root:
        raise InputError(
            "the bits end inside a code; they are truncated, or were encoded with another forest or tree"
        )
    return items


def count_echo_errors(tree: BinaryTree) -> int:
    """Return the number of items whose codeword does not decode to the same item."""
    return sum(decode_bits(tree, encode_item(tree, item)) != [item] for item in range(tree.item_count))


def compute_code_lengths(sequence: list[int], bit_count: int) -> CodeLengths:
    """Compare an encoding of `sequence` in `bit_count` bits with a Huffman code and with the entropy."""
    if not sequence:
        return CodeLengths(mean_length=0.0, huffman=0.0, entropy=0.0)
    probabilities = np.array(list(Counter(sequence).values())) / len(sequence)
    item_count = len(probabilities)
    # The binarization of a tree whose items are all children of the root is the Huffman tree.
    flat_tree = Tree(np.full(item_count + 1, item_count), item_count)
    huffman_lengths = np.maximum(BinaryTree(flat_tree, probabilities).compute_leaf_depths(), 1)
    return CodeLengths(
        mean_length=bit_count / len(sequence),
        huffman=float(probabilities @ huffman_lengths),
        entropy=float(probabilities @ np.log2(1 / probabilities)),
    )
