"""Loading a Hugging Face model without running its code or unpickling its files."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError

from treeheap.errors import InputError, MissingDependencyError

SCHEME = "hf:"
DOWNLOAD_PATTERNS = ["*.json", "*.safetensors", "*.model", "*.spm", "*.txt"]
WEIGHTS_NAME, INDEX_NAME = "model.safetensors", "model.safetensors.index.json"


class Checkpoint(NamedTuple):
    model: Any  # the types belong to an optional dependency
    tokenizer: Any
    revision: str  # the Hub commit, or the SHA-256 of a local directory's weights


def load_checkpoint(name: str) -> Checkpoint:
    """Load the sequence-to-sequence model in the directory `name`, or download the one that the Hub calls so.

    Raises:
        MissingDependencyError: If transformers is not installed.
        InputError: If the model is missing or damaged, or needs anything but safetensors weights.
    """
    # The second variable stops transformers from asking a web service to convert pickled weights.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DISABLE_SAFETENSORS_CONVERSION="1")
    try:
        from huggingface_hub import snapshot_download
        from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer
    except ImportError:
        raise MissingDependencyError(
            f'{SCHEME}{name} needs the extra hf; in treeheap\'s directory, run: pip install ".[hf]"'
        ) from None
    directory = Path(name).expanduser()
    is_local = directory.is_dir()
    try:
        if not is_local:
            directory = Path(snapshot_download(name, allow_patterns=DOWNLOAD_PATTERNS, ignore_patterns="*/*"))
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False, local_files_only=True)
        weight_files = _list_weight_files(directory, config)
        model = AutoModelForSeq2SeqLM.from_pretrained(
            directory,
            config=config,
            trust_remote_code=False,
            local_files_only=True,
            use_safetensors=True,
            dtype=torch.float32,
            # Otherwise the config may name a kernel, which transformers downloads from the Hub and runs.
            attn_implementation="eager",
            experts_implementation="eager",
        )
        tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False, local_files_only=True)
    except (OSError, ValueError, KeyError, ImportError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load {SCHEME}{name}; it must be a sequence-to-sequence model with safetensors "
            f"weights and no custom code. {cause}"
        ) from None
    return Checkpoint(model, tokenizer, _hash_files(weight_files) if is_local else directory.name)


def _list_weight_files(directory: Path, config: Any) -> list[Path]:
    """Return the files that transformers will load, or raise ValueError if one could run code.

    `use_safetensors=True` does not cover a file that the config, a shard index or an adapter names.
    """
    if (directory / "adapter_config.json").exists():
        raise ValueError("It is a PEFT adapter; merge it into its base model first.")
    if any(
        getattr(part, "quantization_config", None) for part in (config, config.get_text_config(decoder=True))
    ):
        raise ValueError("It is quantized, and quantizers may download kernels; use the unquantized model.")
    default_name = WEIGHTS_NAME
    if not (directory / WEIGHTS_NAME).is_file() and (directory / INDEX_NAME).is_file():
        default_name = INDEX_NAME
    entry_name = str(getattr(config, "transformers_weights", None) or default_name)
    names = [entry_name]
    if entry_name.endswith(".safetensors.index.json"):
        weight_map = json.loads((directory / entry_name).read_bytes())["weight_map"]
        names = sorted(set(map(str, weight_map.values())))
    for name in names:
        if not name.endswith(".safetensors"):
            raise ValueError(f"It names the weights file {name!r}.")
    return [directory / name for name in names]


def _hash_files(paths: list[Path]) -> str:
    """Return the SHA-256 of the concatenated files."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
    return digest.hexdigest()
