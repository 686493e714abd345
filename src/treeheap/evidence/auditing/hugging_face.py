"""A `ModelAdapter` for Hugging Face sequence-to-sequence models."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from treeheap.config.schema import DEFAULT_BEAM
from treeheap.data.corpus import CorpusLike, Pair, read_corpus
from treeheap.errors import ConfigError, format_unknown_name
from treeheap.evidence.auditing.adapters import DEFAULT_MAX_TOKENS
from treeheap.evidence.auditing.dataset import batch_by_length
from treeheap.evidence.auditing.hugging_face_loading import SCHEME, load_checkpoint
from treeheap.evidence.auditing.registry import ModelTraits
from treeheap.evidence.auditing.results import ModelDescription
from treeheap.evidence.preprocessing import TokenizedPair
from treeheap.evidence.vectors import TokenSequences
from treeheap.evidence.writing_systems import is_word_list
from treeheap.inference.results import Translation
from treeheap.runs.records import Progress
from treeheap.runtime.devices import select_device

LOGITS_PER_BATCH = 2**23
SEARCH_BATCH_TOKENS = 2048  # source tokens times the beam width
IGNORED_LABEL = -100  # the label that transformers treats as padding
# The generation settings that define the format of a model's output. All others tune the search, such as
# `min_length`, `forced_eos_token_id` and the penalties; they are reset, so all models get one search.
OUTPUT_FORMAT_SETTINGS = (
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
    "decoder_start_token_id",
    "forced_bos_token_id",
    "bad_words_ids",
)


class HuggingFaceOptions(NamedTuple):
    prefix: str = ""  # prepended to each source
    source_language: str | None = None  # for a multilingual model, in the tokenizer's own codes
    target_language: str | None = None


class HuggingFaceMemory(NamedTuple):
    encoder_outputs: Any
    attention_mask: Tensor


class HuggingFaceAdapter:
    """Wraps the model that `load_checkpoint(name)` returns.

    Raises:
        TreeheapError: If the model cannot be loaded, or the languages in `options` do not suit it.
    """

    traits = ModelTraits()
    default_beam = DEFAULT_BEAM
    supports_threads = False
    progress: Progress | None = None

    def __init__(
        self, name: str, options: HuggingFaceOptions, threads: int | None, device: str | None
    ) -> None:
        self.device = select_device(device, threads)
        self._name = SCHEME + name
        self._model, self._tokenizer, self._revision = load_checkpoint(name)
        self._model.to(self.device).eval()
        self.batch_tokens = max(LOGITS_PER_BATCH // len(self._tokenizer), 1)
        position_count = getattr(self._model.config, "max_position_embeddings", None) or DEFAULT_MAX_TOKENS

        stored_config = self._model.generation_config
        settings = {key: getattr(stored_config, key, None) for key in OUTPUT_FORMAT_SETTINGS}
        # The target's language code is an input of the decoder, so it is not scored.
        self._label_prefix: list[int] = []
        self._label_suffix: list[int] = []
        self._options = self._set_languages(options)
        if self._options.target_language:
            language_id = self._get_language_ids()[self._options.target_language]
            if self._tokenizer(text_target="").input_ids[0] == language_id:  # NLLB, M2M-100, mBART-50
                self._label_prefix = [language_id]
                settings["forced_bos_token_id"] = language_id
            else:  # mBART moves the last label to the start of the decoder input
                self._label_suffix = [language_id]
                settings["decoder_start_token_id"] = language_id
        self._generation_settings = {key: value for key, value in settings.items() if value is not None}
        self._model.generation_config = type(stored_config)(**self._generation_settings)
        label_overhead = len(self._label_prefix + self._label_suffix)
        self.max_tokens = (
            min(self._tokenizer.model_max_length, position_count, DEFAULT_MAX_TOKENS) - label_overhead
        )

    def _get_language_ids(self) -> dict[str, int]:
        """Return the token id of each language code of a multilingual tokenizer."""
        tokenizer = self._tokenizer
        if language_ids := getattr(tokenizer, "lang_code_to_id", None):
            return language_ids
        return {token: index for token, index in tokenizer.get_added_vocab().items() if token[0].isalpha()}

    def _set_languages(self, options: HuggingFaceOptions) -> HuggingFaceOptions:
        """Configure the tokenizer, and return `options` with the languages that are in effect."""
        tokenizer = self._tokenizer
        source, target = options.source_language, options.target_language
        if not hasattr(tokenizer, "src_lang"):
            if source or target:
                raise ConfigError(
                    f"{self._name} takes no language codes; omit `source_language` and `target_language`"
                )
            return options
        if tokenizer.tgt_lang:  # saved for one language pair; otherwise `src_lang` is only a class default
            source, target = source or tokenizer.src_lang, target or tokenizer.tgt_lang
        codes = list(self._get_language_ids())
        if not source or not target:
            raise ConfigError(
                f"{self._name} is multilingual; pass `source_language` and `target_language`, "
                f"with codes such as {', '.join(codes[:3])}"
            )
        for code in (source, target):
            if code not in codes:
                raise ConfigError(format_unknown_name("language code", code, codes))
        if getattr(tokenizer, "legacy_behaviour", False):  # NLLB was trained with the code as a prefix
            tokenizer.legacy_behaviour = False
        tokenizer.src_lang, tokenizer.tgt_lang = source, target
        return options._replace(source_language=source, target_language=target)

    def describe_model(self) -> ModelDescription:
        parameters = list(self._model.parameters())
        return ModelDescription(
            name=self._name,
            kind=self._model.config.model_type,
            revision=self._revision,
            parameters=sum(parameter.numel() for parameter in parameters),
            checkpoint_bytes=sum(parameter.nbytes for parameter in parameters),
            prefix=self._options.prefix,
            source_language=self._options.source_language,
            target_language=self._options.target_language,
            generation_config=self._generation_settings,
        )

    def read_corpus(
        self, corpus: CorpusLike, columns: str | None, features: str | int | None, encoding: str | None
    ) -> Iterator[Pair]:
        return read_corpus(
            corpus, columns=columns, features=features, encoding=encoding, infer_features=False
        )

    def is_word_level(self, sources: Sequence[str]) -> bool:
        return is_word_list(sources)

    def count_training_overlap(self, sources: Sequence[str]) -> int | None:
        return None

    def tokenize_pair(self, source: str, target: str) -> TokenizedPair:
        labels = self._tokenizer(text_target=target, verbose=False).input_ids
        target_ids = labels[len(self._label_prefix) : len(labels) - len(self._label_suffix)]
        return self._tokenize_source(source), list(target_ids)

    def encode(self, sources: TokenSequences) -> HuggingFaceMemory:
        ids = self._pad(sources)
        mask = (ids != IGNORED_LABEL).long()
        ids = ids.masked_fill(mask == 0, self._tokenizer.pad_token_id or 0)
        return HuggingFaceMemory(self._model.get_encoder()(input_ids=ids, attention_mask=mask), mask)

    def run_teacher_forcing(self, memory: HuggingFaceMemory, targets: TokenSequences) -> Tensor:
        labels = self._pad([[*self._label_prefix, *ids, *self._label_suffix] for ids in targets])
        logits = self._model(**memory._asdict(), labels=labels, use_cache=False).logits
        return logits[:, len(self._label_prefix) :]

    def compute_log_probs(self, hidden: Tensor) -> Tensor:
        return hidden.log_softmax(-1)

    @torch.no_grad()
    def generate(self, texts: Sequence[str], beam: int) -> list[list[Translation]]:
        """Return each text's n-best list from the search of transformers. The scores are 0."""
        sources = [self._tokenize_source(text) for text in texts]
        special_ids = set(self._tokenizer.all_special_ids)
        output_start = 1 + len(self._label_prefix)  # after the decoder's start token and language code
        results: list[list[Translation]] = [[] for _ in texts]
        lengths = np.array([len(ids) for ids in sources])
        batches = list(batch_by_length(lengths, max_tokens=SEARCH_BATCH_TOKENS // beam))
        for rows in tqdm(batches, unit="batch", disable=None, leave=False):
            ids = self._pad([sources[row] for row in rows])
            outputs = self._model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                num_beams=beam,
                num_return_sequences=beam,
                do_sample=False,
                max_length=min(3 * ids.shape[1] + 16, self.max_tokens),
            )
            for row, output in zip(rows.repeat(beam), outputs[:, output_start:].tolist(), strict=True):
                text = self._tokenizer.decode(output, skip_special_tokens=True)
                content_ids = [token for token in output if token not in special_ids]
                is_complete = self._tokenizer.eos_token_id in output
                results[row].append(Translation(text, 0.0, 0.0, content_ids, is_complete))
        return results

    def _tokenize_source(self, text: str) -> list[int]:
        return list(self._tokenizer(self._options.prefix + text.strip(), verbose=False).input_ids)

    def _pad(self, sequences: TokenSequences) -> Tensor:
        tensors = [torch.tensor(ids) for ids in sequences]
        return pad_sequence(tensors, batch_first=True, padding_value=IGNORED_LABEL).to(self.device)
