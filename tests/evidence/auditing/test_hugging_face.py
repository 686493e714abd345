import hashlib
import io
import json
import os
import shutil

import pytest
import sentencepiece
import torch

import treeheap
from treeheap.evidence.auditing.hugging_face import HuggingFaceAdapter, HuggingFaceOptions

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

PAIRS = [("abc", "A B C"), ("def", "D"), ("ghgh", "G H")]


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def t5(transformers, tmp_path_factory):
    """A tiny random T5, its tokenizer and its directory."""
    torch.manual_seed(0)
    tokenizer = transformers.ByT5Tokenizer(extra_ids=0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    model, directory = transformers.T5ForConditionalGeneration(config).eval(), tmp_path_factory.mktemp("t5")
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return model, tokenizer, directory


@pytest.fixture
def t5_directory(t5, tmp_path):
    """A copy that a test may modify."""
    return shutil.copytree(t5[2], tmp_path / "t5")


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def build_multilingual_tokenizer(transformers, family, directory):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "▁", *"abcdefghABCDGH"]
    vocab = {token: index for index, token in enumerate(tokens)}
    if family == "nllb":
        return transformers.NllbTokenizer(vocab=vocab, merges=[])
    if family == "mbart":
        return transformers.MBartTokenizer(vocab=[(token, -1.0) for token in tokens])
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sum(PAIRS, ())), model_writer=model, model_type="char", minloglevel=2
    )
    (directory / "source.model").write_bytes(model.getvalue())
    (directory / "source.json").write_text(json.dumps(vocab))
    return transformers.M2M100Tokenizer(str(directory / "source.json"), str(directory / "source.model"))


def test_audit_nll_equals_the_models_loss(t5, tmp_path):
    model, tokenizer, directory = t5
    result = treeheap.audit(f"hf:{directory}", PAIRS, prefix="say: ", beam=2, report=tmp_path / "report.html")
    batches = [
        tokenizer(f"say: {source}", text_target=target, return_tensors="pt") for source, target in PAIRS
    ]
    total = sum(model(**batch).loss.item() * batch.labels.numel() for batch in batches)
    assert result["nll"] == pytest.approx(total / sum(batch.labels.numel() for batch in batches), rel=1e-5)
    effects = result["interventions"]
    assert list(effects) == ["none", "source_shuffle"] and "stop_mass" in result["left_out"]
    assert effects["none"]["high"] == 0 and effects["source_shuffle"]["kl"]["delta"] > 0
    assert (
        result["model"]["revision"]
        == hashlib.sha256((directory / "model.safetensors").read_bytes()).hexdigest()
    )


def test_audit_records_the_commit_of_a_hub_model(t5, tmp_path, monkeypatch):
    commit = "0123456789abcdef" * 2 + "01234567"
    snapshot = shutil.copytree(t5[2], tmp_path / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **patterns: str(snapshot))
    assert treeheap.audit("hf:owner/model", PAIRS, beam=1)["model"]["revision"] == commit


@pytest.mark.parametrize("named_by", ["default name", "config", "shard index", "adapter"])
def test_audit_never_loads_pickled_weights(t5, t5_directory, monkeypatch, named_by):
    weights = t5[0].state_dict()
    (t5_directory / "model.safetensors").unlink()
    torch.save(
        weights, t5_directory / ("pytorch_model.bin" if named_by == "default name" else "adapter_model.bin")
    )
    if named_by == "config":
        update_json(t5_directory / "config.json", transformers_weights="adapter_model.bin")
    elif named_by == "shard index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "adapter_model.bin")}
        (t5_directory / "model.safetensors.index.json").write_text(json.dumps(index))
    elif named_by == "adapter":
        (t5_directory / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(t5[2])}))
    monkeypatch.setattr(torch, "load", lambda *args, **kwargs: pytest.fail("torch.load was called"))
    with pytest.raises(treeheap.TreeheapError, match="safetensors"):
        treeheap.audit(f"hf:{t5_directory}", PAIRS)


def test_audit_loads_sharded_safetensors(t5, t5_directory):
    (t5_directory / "model.safetensors").unlink()
    t5[0].save_pretrained(t5_directory, max_shard_size="10KB")
    assert len(list(t5_directory.glob("*.safetensors"))) > 1
    sharded, whole = (treeheap.audit(f"hf:{path}", PAIRS, beam=1) for path in (t5_directory, t5[2]))
    assert sharded["nll"] == whole["nll"]


def test_audit_rejects_truncated_weights_and_quantized_models(t5_directory):
    os.truncate(t5_directory / "model.safetensors", 5000)
    with pytest.raises(treeheap.TreeheapError, match="cannot load"):
        treeheap.audit(f"hf:{t5_directory}", PAIRS)
    update_json(t5_directory / "config.json", quantization_config={"quant_method": "fp8"})
    with pytest.raises(treeheap.TreeheapError, match="quantized"):
        treeheap.audit(f"hf:{t5_directory}", PAIRS)


def test_audit_ignores_the_kernels_and_search_settings_that_a_model_stores(t5, t5_directory):
    update_json(t5_directory / "config.json", attn_implementation="owner/kernel")
    settings = {"max_new_tokens": 2, "min_length": 2, "forced_eos_token_id": 1, "no_repeat_ngram_size": 1}
    update_json(t5_directory / "generation_config.json", **settings)
    modified, original = (treeheap.audit(f"hf:{path}", PAIRS, beam=2) for path in (t5_directory, t5[2]))
    assert (modified["samples"], modified["generation"]) == (original["samples"], original["generation"])
    expected_settings = {"eos_token_id": 1, "pad_token_id": 0, "decoder_start_token_id": 0}
    assert modified["model"]["generation_config"] == expected_settings


@pytest.mark.parametrize(
    ("family", "source_code", "target_code"),
    [("nllb", "fra_Latn", "deu_Latn"), ("m2m_100", "fr", "de"), ("mbart", "fr_XX", "de_DE")],
)
def test_audit_conditions_a_multilingual_model_on_its_language_codes(
    transformers, tmp_path, monkeypatch, family, source_code, target_code
):
    torch.manual_seed(0)
    tokenizer = build_multilingual_tokenizer(transformers, family, tmp_path)
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.5}
    sizes |= {"vocab_size": 300, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.MBartConfig(**sizes) if family == "mbart" else transformers.M2M100Config(**sizes)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    name, languages = f"hf:{tmp_path}", {"source_language": source_code, "target_language": target_code}
    with pytest.raises(treeheap.TreeheapError, match="pass `source_language` and `target_language`"):
        treeheap.audit(name, PAIRS)
    with pytest.raises(treeheap.TreeheapError, match="unknown language code 'german'"):
        treeheap.audit(name, PAIRS, **languages | {"target_language": "german"})
    result = treeheap.audit(name, PAIRS, beam=1, **languages)

    tokenizer.src_lang = source_code
    target_id = tokenizer.convert_tokens_to_ids("__de__" if family == "m2m_100" else target_code)
    prompt = [target_id] if family == "mbart" else [tokenizer.eos_token_id, target_id]
    log_probs = []
    for source, target in PAIRS:
        ids = [*tokenizer(target, add_special_tokens=False).input_ids, tokenizer.eos_token_id]
        decoder_input = torch.tensor([prompt + ids[:-1]])
        logits = model(**tokenizer(source, return_tensors="pt"), decoder_input_ids=decoder_input).logits
        log_probs += logits[0, -len(ids) :].log_softmax(-1)[range(len(ids)), ids].tolist()
    assert result["nll"] == pytest.approx(-sum(log_probs) / len(log_probs), rel=1e-4)
    assert languages.items() <= result["model"].items()

    generated, generate = [], type(model).generate

    def record_output(*args, **kwargs):
        generated.append(generate(*args, **kwargs))
        return generated[-1]

    monkeypatch.setattr(type(model), "generate", record_output)
    HuggingFaceAdapter(str(tmp_path), HuggingFaceOptions(**languages), None, "cpu").generate(["abc"], 1)
    assert generated[0][0, : len(prompt)].tolist() == prompt


def test_audit_rejects_language_codes_for_a_model_without_them(t5):
    with pytest.raises(treeheap.TreeheapError, match="takes no language codes"):
        treeheap.audit(f"hf:{t5[2]}", PAIRS, target_language="de")
