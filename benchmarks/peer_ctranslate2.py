"""A worker that times CTranslate2 in int8. `decoding.py` runs it in the peers' Python environment.

The first JSON line on stdin describes the model. Each later line is a request, answered in seconds.
Weights are random and output lengths are forced, which does not change the computation.
"""

import json
import sys
import tempfile
import time

import ctranslate2
import numpy as np
import sentencepiece
from ctranslate2.specs import TransformerSpec


def build_model(directory, tokens, encoder_layers, decoder_layers, dim, feed_forward):
    rng = np.random.default_rng(0)

    def initialize_linear(layer, outputs, inputs):
        layer.weight = rng.normal(0, 0.05, (outputs, inputs)).astype("f")
        layer.bias = np.zeros(outputs, "f")

    def initialize_norm(norm):
        norm.gamma, norm.beta = np.ones(dim, "f"), np.zeros(dim, "f")

    spec = TransformerSpec.from_config((encoder_layers, decoder_layers), 4)
    embedding = rng.normal(0, 0.05, (len(tokens), dim)).astype("f")
    spec.encoder.embeddings[0].weight = embedding
    spec.decoder.embeddings.weight = embedding
    spec.decoder.projection.weight = embedding
    for stack in (spec.encoder, spec.decoder):
        initialize_norm(stack.layer_norm)
        for layer in stack.layer:
            # Each attention block, with the output width of its linear layers in multiples of `dim`.
            blocks = [(layer.self_attention, (3, 1))]
            if stack is spec.decoder:
                blocks.append((layer.attention, (1, 2, 1)))
            for attention, widths in blocks:
                initialize_norm(attention.layer_norm)
                for linear, width in zip(attention.linear, widths, strict=True):
                    initialize_linear(linear, width * dim, dim)
            initialize_norm(layer.ffn.layer_norm)
            initialize_linear(layer.ffn.linear_0, feed_forward, dim)
            initialize_linear(layer.ffn.linear_1, dim, feed_forward)
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    spec.validate()
    spec.optimize("int8")
    spec.save(directory)


def encode_text(processor, text):
    return [*processor.encode(" " + text, out_type=str), "</s>"]


def get_length_limits(length):
    return {"min_decoding_length": length, "max_decoding_length": length, "max_input_length": 0}


def time_batches(model, processor, batches, beam):
    """Return the seconds to translate `batches`, each a list of texts and an output length."""
    start_time, pending = time.perf_counter(), []
    for texts, length in batches:
        sources = [encode_text(processor, text) for text in texts]
        limits = get_length_limits(length)
        pending += model.translate_batch(sources, beam_size=beam, asynchronous=True, **limits)
        if len(texts) == 1:
            pending[-1].result()
    for result in pending:
        "".join(result.result().hypotheses[0]).replace("▁", " ")  # detokenization is timed too
    return time.perf_counter() - start_time


def time_tokens(model, processor, text, length):
    """Return the seconds from the start of greedy decoding to each output token."""
    start_time, seconds = time.perf_counter(), []

    def record_time(_step):
        seconds.append(time.perf_counter() - start_time)

    sources = [encode_text(processor, text)]
    model.translate_batch(sources, beam_size=1, callback=record_time, **get_length_limits(length))
    return seconds


def main():
    setup = json.loads(sys.stdin.readline())
    processor = sentencepiece.SentencePieceProcessor(model_proto=bytes.fromhex(setup["sentencepiece"]))
    tokens = list(
        dict.fromkeys(["<unk>", "<s>", "</s>", *processor.id_to_piece(list(range(len(processor))))])
    )
    tokens += [f"<unused{n}>" for n in range(setup["vocab_size"] - len(tokens))]
    with tempfile.TemporaryDirectory() as directory:
        build_model(directory, tokens, *setup["shape"])
        # CTranslate2's documentation recommends parallel batches for throughput.
        model = ctranslate2.Translator(
            directory, compute_type="int8", inter_threads=setup["threads"], intra_threads=1
        )
    for line in sys.stdin:
        request = json.loads(line)
        measure = time_batches if "batches" in request else time_tokens
        print(json.dumps(measure(model, processor, **request)), flush=True)


if __name__ == "__main__":
    main()
