"""A teacher's translations of a student's training sources.

They are saved in chunks, so that an interrupted distillation repeats at most one. The chunks contain the
training text, so they are kept in the user's cache directory, and do not travel with the run.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import msgspec
from tqdm import tqdm

from treeheap.data.corpus import Pair
from treeheap.errors import InputError
from treeheap.inference.options import DecodingOptions
from treeheap.inference.translator import Translator
from treeheap.storage.cache import get_cache_directory
from treeheap.storage.files import write_file
from treeheap.storage.manifests import compute_checksum

logger = logging.getLogger(__name__)

SOURCES_PER_CHUNK = 2048
_CACHE_NAME = "teacher-outputs"
_OPTIONS = DecodingOptions(n_best=1, confidence=False)


class _Chunk(msgspec.Struct):
    checksum: str  # of the sources and `outputs`
    outputs: list[str]  # empty where the teacher gave no complete output


class TeacherOutputs:
    """Translates sources with `teacher`, and caches the outputs under `key`, which identifies both."""

    def __init__(self, teacher: Translator, key: str) -> None:
        self._teacher = teacher
        self._directory = get_cache_directory(_CACHE_NAME) / key
        self._is_cache_writable = True

    def iterate_pairs(self, sources: Iterable[str], source_count: int) -> Iterator[Pair]:
        """Yield each source with its output, unless that is blank or truncated.

        Raises:
            InputError: No source has a usable output.
        """
        logger.info(f"Translating {source_count:,} sources with {self._teacher.run.directory}")
        pair_count = 0
        with tqdm(desc="Teacher", total=source_count, unit="source", leave=False, disable=None) as bar:
            for index, chunk in enumerate(batched(sources, SOURCES_PER_CHUNK, strict=False)):
                outputs = self._load_or_translate(chunk, self._directory / f"{index}.json")
                pairs = [(source, output) for source, output in zip(chunk, outputs, strict=True) if output]
                pair_count += len(pairs)
                bar.update(len(chunk))
                yield from pairs
        if not pair_count:
            raise InputError("all outputs of `teacher` are blank or truncated; train it further")
        if dropped_count := source_count - pair_count:
            logger.warning(
                f"dropped {dropped_count:,} of {source_count:,} sources that are too long for the teacher, "
                "or whose output is blank or truncated"
            )

    def remove_cache(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def _load_or_translate(self, sources: Sequence[str], path: Path) -> list[str]:
        try:
            chunk = msgspec.json.decode(path.read_bytes(), type=_Chunk)
            if chunk.checksum == compute_checksum([sources, chunk.outputs]):
                return chunk.outputs
        except OSError, msgspec.DecodeError, UnicodeDecodeError:
            pass  # a missing or corrupt chunk is translated again
        best = (result.translations[0] for result in self._teacher.translate_lines(sources, _OPTIONS))
        outputs = [translation.text.strip() if translation.complete else "" for translation in best]
        self._save_chunk(_Chunk(compute_checksum([sources, outputs]), outputs), path)
        return outputs

    def _save_chunk(self, chunk: _Chunk, path: Path) -> None:
        if not self._is_cache_writable:
            return
        try:
            get_cache_directory(_CACHE_NAME, create=True)
            write_file(path, msgspec.json.encode(chunk))
        except OSError as error:
            self._is_cache_writable = False
            logger.warning(f"cannot cache the teacher's outputs ({error}), so resuming will translate again")
