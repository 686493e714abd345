"""Download the benchmark data sets from their publishers, each into a subdirectory of --out.

Existing files are never replaced. docs/benchmarks.md credits the data sets and describes their splits.
"""

import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

import click
from scipy.cluster.hierarchy import DisjointSet

from treeheap.data.split import hash_source
from treeheap.readers.text import read_lines
from treeheap.storage.files import write_file

GITHUB = "https://raw.githubusercontent.com"
SPLITS = ("train", "dev", "test")
G2P_LANGUAGES = ("arm", "bul", "fre", "geo", "gre", "hin", "hun", "ice", "kor", "lit")
INFLECTION_LANGUAGES = ("arabic", "finnish", "german", "navajo", "russian", "turkish")
INFLECTION_PATHS = {
    "medium": "all/task1/{}-train-medium",
    "high": "all/task1/{}-train-high",
    "dev": "all/task1/{}-dev",
    "test": "answers/task1/{}-uncovered-test",
}
NORMALIZATION_CORPORA = {"german": "german-ridges", "slovene": "slovene-goo300k-bohoric"}
TATOEBA_BUCKET_COUNT = 28  # one bucket each for validation and test
DOWNLOAD_ERRORS = (OSError, ValueError, KeyError, EOFError, HTTPException, zipfile.BadZipFile, zlib.error)


def download_file(url: str) -> bytes:
    with urlopen(Request(url, headers={"User-Agent": "treeheap"}), timeout=60) as response:
        return response.read()


def decompress_content(name: str, content: bytes) -> bytes:
    return gzip.decompress(content) if name.endswith(".gz") else content


@dataclass(frozen=True)
class SplitDataset:
    """A data set that its publisher has already split.

    Attributes:
        url: The default base URL.
        remote_paths: Maps each local file name to its path below the base URL.
        sha256: The hash of the decompressed files in order, as used for the results in the docs.
    """

    url: str
    remote_paths: Mapping[str, str]
    sha256: str

    @property
    def file_names(self) -> list[str]:
        return list(self.remote_paths)

    def download_files(self, url: str) -> dict[str, bytes]:
        files = {}
        digest = hashlib.sha256()
        for name, remote_path in self.remote_paths.items():
            content = download_file(f"{url.rstrip('/')}/{remote_path}")
            digest.update(decompress_content(remote_path, content))
            needs_compression = name.endswith(".gz") and not remote_path.endswith(".gz")
            files[name] = gzip.compress(content, mtime=0) if needs_compression else content
        if digest.hexdigest() != self.sha256:
            click.echo(f"The checksum of {url} differs from that of the data used in the docs.", err=True)
        return files


class TatoebaDataset:
    """Tatoeba's English-Chinese pairs, which are published as one list and split here."""

    url = "https://www.manythings.org/anki/cmn-eng.zip"
    file_names = tuple(f"{split}.en-zh.tsv" for split in ("valid", "test", "train"))

    def download_files(self, url: str) -> dict[str, bytes]:
        with zipfile.ZipFile(io.BytesIO(download_file(url))) as archive:
            rows = [row for row in read_lines(io.BytesIO(archive.read("cmn.txt"))) if row.strip()]
        if not rows or any(row.count("\t") != 2 for row in rows):
            raise ValueError("cmn.txt must have three columns: English, Chinese and the attribution")
        contents = ["".join(f"{row}\n" for row in split).encode() for split in split_tatoeba_rows(rows)]
        return dict(zip(self.file_names, contents, strict=True))


def split_tatoeba_rows(rows: list[str]) -> list[list[str]]:
    """Return the validation, test and training rows.

    Rows that share a sentence, ignoring case and spacing, form a group, whose lowest hash selects the split.
    """
    row_hashes = [[hash_source(sentence) for sentence in row.split("\t")[:2]] for row in rows]
    groups = DisjointSet(sentence_hash for hashes in row_hashes for sentence_hash in hashes)
    for hashes in row_hashes:
        groups.merge(*hashes)
    bucket_by_group = {groups[lowest]: lowest % TATOEBA_BUCKET_COUNT for lowest in map(min, groups.subsets())}
    splits: list[list[str]] = [[], [], []]
    for row, (english_hash, _) in zip(rows, row_hashes, strict=True):
        splits[min(bucket_by_group[groups[english_hash]], 2)].append(row)
    return splits


DATASETS: dict[str, SplitDataset | TatoebaDataset] = {
    "multi30k": SplitDataset(
        f"{GITHUB}/multi30k/dataset/master/data/task1/raw",
        {
            f"{split}.{language}.gz": f"{split}.{language}.gz"
            for split in ("train", "val", "test_2016_flickr")
            for language in ("en", "de")
        },
        "f362111d266b423c44cb3137d8ad5bf690ff533f54c3973e4c3176340baa2330",
    ),
    "tatoeba": TatoebaDataset(),
    "g2p": SplitDataset(
        f"{GITHUB}/sigmorphon/2020/master/task1/data",
        {
            f"{language}.{split}.tsv": f"{split}/{language}_{split}.tsv"
            for language in G2P_LANGUAGES
            for split in SPLITS
        },
        "bbaa1676ab48a86e755f04de0cc4b2b4cde83ead56d9927bdeef9aa4f09e93d4",
    ),
    "inflection": SplitDataset(
        f"{GITHUB}/sigmorphon/conll2017/master",
        {
            f"{language}.{split}.tsv": template.format(language)
            for language in INFLECTION_LANGUAGES
            for split, template in INFLECTION_PATHS.items()
        },
        "89b496f43c3c867db23c580f5df6e2f8b22b6cabb2c6c8a4e69688a5e2930e3e",
    ),
    "normalization": SplitDataset(
        f"{GITHUB}/coastalcph/histnorm/master/datasets/historical",
        {
            f"{language}.{split}.tsv": f"{language}/{corpus}.{split}.txt"
            for language, corpus in NORMALIZATION_CORPORA.items()
            for split in SPLITS
        },
        "e96c66cfc5f1b1ff45d7400cbc93b2761691281d749ec256a3473ba3148dc234",
    ),
    "french": SplitDataset(
        f"{GITHUB}/FreEM-corpora/FreEMnorm/master/data",
        {f"{split}.{side}.gz": f"{split}/{split}.{side}" for split in SPLITS for side in ("src", "trg")},
        "0ce54a424f7fe8f59d06ec1eb8f7f229ddbaee888a7f072a753d8527551f647d",
    ),
}


def fetch_dataset(name: str, url: str, directory: Path) -> None:
    """Download the missing files of a data set. Existing files stay, because evidence stores their hashes."""
    dataset = DATASETS[name]
    missing_names = [file_name for file_name in dataset.file_names if not (directory / file_name).exists()]
    if not missing_names:
        click.echo(f"{directory} is complete; skipped")
        return
    try:
        files = dataset.download_files(url)
        for file_name in files.keys() - missing_names:
            existing = (directory / file_name).read_bytes()
            if decompress_content(file_name, existing) != decompress_content(file_name, files[file_name]):
                raise click.ClickException(
                    f"{directory / file_name} differs from the download; move it, or use another --out"
                )
    except DOWNLOAD_ERRORS as error:
        raise click.ClickException(f"cannot use {url}: {error}; retry, or pass --{name}-url") from None
    for file_name in missing_names:
        write_file(directory / file_name, files[file_name])
    click.echo(f"{directory}: wrote {len(missing_names)} files")


def add_url_options(function):
    for name, dataset in reversed(DATASETS.items()):
        help_text = f"A mirror of {dataset.url}; file:// URLs work."
        function = click.option(f"--{name}-url", name, default=dataset.url, help=help_text)(function)
    return function


@click.command(help=__doc__)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="data", show_default=True)
@click.option("--only", type=click.Choice(list(DATASETS)), multiple=True, help="Fetch this one; repeatable.")
@add_url_options
def main(out: Path, only: tuple[str, ...], **urls: str) -> None:
    has_failed = False
    for name in only or DATASETS:
        try:
            fetch_dataset(name, urls[name], out / name)
        except click.ClickException as error:  # the other data sets may still be available
            error.show()
            has_failed = True
    if has_failed:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
