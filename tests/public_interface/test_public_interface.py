"""The names that programs written against the manual depend on, and the keys of each stored format.

A failure here means that a change breaks users. Add to these tables; remove an entry only together with an
upgrade step in CHANGELOG.md. A new stored key needs a new format version in stored_keys.json.
"""

import hashlib
import inspect
import json
import pkgutil
import struct
from annotationlib import Format
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
import pytest

import treeheap
from treeheap.cli.main import main

COMMAND_FLAGS = {
    "": "--version",
    "demo": "--out --minutes --threads --device --force",
    "corpus": "--columns --encoding --features",
    "info": "--json",
    "lexicon": "--n-best --threshold --out --force",
    "score": "--out --force",
    "serve": """--host --port --source-language --target-language --api-key --allow-host --allow-origin
        --max-characters --max-pending --beam --batch-size --float32 --threads --device""",
    "train": """--out --valid --valid-target --minutes --epochs --model --read --fold --tokenizer --vocab-size
        --max-length --learning-rate --seed --config --from --columns --encoding --threads --device --json
        --features --ensemble --source-language --target-language --no-lexicon --tensorboard""",
    "translate": """--out --beam --n-best --stops --alignments --batch-size --walk --int8 --float32 --encoding
        --threads --device --raw --no-lexicon --glossary --format --force""",
    "evaluate": """--beam --batch-size --walk --int8 --float32 --columns --encoding --threads --device --json
        --errors --features --force""",
    "audit": "--report --out --sample --seed --prefix --beam --columns --encoding --threads --device --json",
    "compare": "--metric --resamples --seed --encoding --json",
    "claim": "--out --runs --data --dry-run --threads --device --json",
    "echo": "--vectors --tokens --dim --depth --routing --picture --seed --json",
    "echo kernels": "--fold --longest --budget --seed --threads --json",
    "echo meet": "--test --fold --steps --depth --probe --seed --columns --encoding --threads --json",
    "echo model": "--longest --budget --length --full --config --out --seed --threads --json",
    "echo routing": "--seed --json",
    "forest decode": "--tree --json",
    "forest encode": "--tree --encoding --json",
    "forest experiment": "--seeds --depth --steps --budget --trace --json",
    "forest fit": """--out --text --min-count --smooth --max-bytes --tolerance --max-trees --seed --trace
        --columns --encoding --json""",
    "forest info": "--list --json",
    "forest query": "--top --normalize --hard --parallel --item --state --encoding --json",
    "forest show": "--tree --depth --width --out",
    "forest walk": "--hard --floor --json",
}

# An import path, then the names of the leading positional parameters; after "*", further keywords.
SIGNATURES = """
treeheap:train corpus out * valid config start_from export model fold epochs dim features tensorboard
treeheap:demo out * minutes
treeheap:read_corpus corpus * columns features encoding
treeheap:info run
treeheap:build_lexicon
treeheap:score run corpus
treeheap:serve runs * host port api_key
treeheap.documents:translate_document
treeheap:load run * threads device int8 model fold
treeheap:evaluate run corpus * beam
treeheap:audit run corpus * report interventions
treeheap:hold
treeheap:compare
treeheap:run_claim file out * runs data
treeheap:Fold
treeheap:Model config vocabulary
treeheap:Model.encode self source
treeheap:Model.start self memory
treeheap:Model.step self memory state previous
treeheap:Translator.translate * beam
treeheap:Translator.n_best * beam
treeheap.evidence.compare:compare
treeheap.evidence.report:write_report path result
treeheap.evidence.measures:measure translator pairs names seed
treeheap.evidence.quality:quality outputs references
treeheap.evidence.metrics:nll log_probs targets
treeheap.evidence.metrics:target_log_probs
treeheap.evidence.metrics:perplexity
treeheap.evidence.metrics:bits_per_byte total_nll texts
treeheap.evidence.metrics:top_k_accuracy scores targets k
treeheap.evidence.metrics:top_k_hits
treeheap.evidence.metrics:entropy log_p
treeheap.evidence.metrics:kl_divergence log_p log_q p
treeheap.evidence.metrics:recovery_fraction clean damaged repaired
treeheap.evidence.metrics:spearman x y
treeheap.evidence.vectors:mse predicted true
treeheap.evidence.vectors:nmse predicted true
treeheap.evidence.vectors:mean_cosine vectors
treeheap.evidence.vectors:info_nce similarities temperature
treeheap.evidence.vectors:margins similarities
treeheap.evidence.vectors:retrieval_at_1 similarities
treeheap.evidence.vectors:cosine_similarities queries keys
treeheap.evidence.vectors:bag_of_words
treeheap.evidence.vectors:random_hash
treeheap.evidence.vectors:flat_embedding
treeheap.evidence.degeneracy:non_empty_fraction
treeheap.evidence.degeneracy:unique_fraction
treeheap.evidence.degeneracy:adjacent_repeat_fraction
treeheap.evidence.degeneracy:loop_fraction
treeheap.evidence.statistics:ratio
treeheap.evidence.statistics:paired_bootstrap a b score * rng
treeheap.evidence.statistics:paired_bootstraps
treeheap.evidence.statistics:seed_bootstrap
treeheap.forest:fit * smooth tolerance max_bytes max_trees seed trace
treeheap.forest:load
treeheap.forest:Table.from_text
treeheap.forest.experiment:measure seed * depth steps examples cases budget trace
treeheap.echo:VectorHeap depth
treeheap.echo:echo_test
treeheap.echo.routing:TrainedRouting * targets
treeheap.echo.experiment:Experiment * structures
treeheap.echo.experiment:measure seed * tokens dim depth vectors routing steps
treeheap.echo.sequences:compare_folds
"""

CONFIG_KEYS = """model read fold match dim feed_forward heads encoder_layers decoder_layers tokenizer
    vocab_size max_length epochs minutes patience batch_tokens learning_rate warmup weight_decay dropout
    consistency piece_dropout label_smoothing repair seed"""

# Key paths in JSON. "a.b,c" abbreviates "a.b a.c", and a list stands for its elements.
QUALITY_KEYS = "bleu bleu_signature chrf chrf_signature exact top_k_exact symbol_error_rate"
EVALUATE_KEYS = f"{QUALITY_KEYS} nll sentences sources seen_in_training parameters beam"
AUDIT_KEYS = """format format_version treeheap model.name,kind,revision,parameters,checkpoint_bytes sentences
    data.corpus_pairs,sources,too_long,seen_in_training,seed,sha256 nll perplexity bits_per_byte top_1 top_5
    entropy bleu chrf exact top_k_exact symbol_error_rate beam
    generation.non_empty,unique,adjacent_repeats,loops,cut_off
    interventions.none,source_shuffle,root_zero,root_shuffle,details_zero_1,details_shuffle_2,child_swap
    interventions.wrong_address,subheap_similar,subheap_dissimilar,noisy
    interventions.root_zero.delta,low,high,kl,random,random.kl,beyond_random,sentences
    depth_spearman.details_zero,details_shuffle dissimilar_minus_similar.delta,low,high stop_mass read_entropy
    bounded_walk.k,delta,low,high,kl,visited closure_mse closure_nmse
    repair.clean_nll,damaged_nll,repaired_nll,damaged_mse,repaired_mse,nll_recovery,mse_recovery
    repair.wrong_address_ratio,damage.delta,repaired_minus_clean.delta
    retrieval.root.retrieval,margin,info_nce,mean_cosine retrieval.root_minus_bag_of_words,collapsed
    cost.train_seconds,train_tokens_per_second,train_steps_per_second,decode_tokens_per_second,audit_seconds
    cost.peak_memory_bytes,peak_gpu_bytes,device,threads curves samples walks left_out"""
EVIDENCE_KEYS = """format format_version claim prediction seeds claim_sha256 registered verdict
    checks.small.check,verdict,by_seed,mean,spread,low,high measures.tree.nll.by_seed measures.tree.nll.mean
    measures.tree.nll.spread measures.tree.nll.cases data.train.pairs,sha256 trained_before_registration
    environments results.tree-1.seen_in_training,parameters,seconds"""
ECHO_KEYS = """structures.hash_map,attention,heap structures.heap.exact,identical,unseen_answered hash_map
    heap.leaves_used,occupancy,assertions,prefix_collisions,node_hashes,unseen"""
ECHO_MEASURES = """hash_map.exact,unseen_answered,exact_in_leaves_buckets,exact_in_tokens_buckets
    hash_map.exact_in_hundredfold_buckets,buckets_per_token
    attention.exact,unseen_answered,diagonal_mass_start,diagonal_mass
    heap.exact,unseen_answered,unseen_same_leaf,same_leaf_twice,leaf_holds_token,occupancy,leaves_used
    heap.leaves_at_most_tokens median_routing.purity untrained_routing.purity trained_routing.purity"""
FOREST_ARMS = "forest tables recall shared shuffled untrained clear_nodes shuffle_nodes swap_subheaps"
FOREST_MEASURES = """trained_query unseen_state article_composition unseen_composition visits bytes
    empty_state article_states trained_query_error"""
AUDIT_MEASURES = """nll top_1 top_5 entropy kl.root_zero nll.root_zero.random nll.damaged nll.repaired
    repair_mse repair_mse.damaged repair_mse.wrong_address nll.walk_4 visited.walk_4 retrieval.root
    retrieval.bag_of_words"""
CLAIM = """
version = 1
claim = "The NLL is small."
prediction = "It is below 100."
seeds = [1, 2]
beam = 1
data = { train = "pairs.tsv", valid = "test.tsv", test = "test.tsv", folder = ".", columns = "1,2" }
settings = { epochs = 1, dim = 16, encoder_layers = 1, decoder_layers = 1 }
arms = { tree = {} }
checks = { small = "tree.nll < 100" }
"""

STORED_KEYS = json.loads(Path(__file__).with_name("stored_keys.json").read_bytes())
# Objects whose keys are data, such as the names of a claim's checks, and not part of the format.
MAPPINGS = {
    "treeheap-run": {"requested", "progress.sums", "files"},
    "treeheap-audit": {"interventions", "left_out"},
    "treeheap-evidence": {"checks", "measures", "data", "results", "results.*.settings"},
}


def expand_keys(specification):
    keys = set()
    for group in specification.split():
        first, *siblings = group.split(",")
        prefix = first[: first.rfind(".") + 1]
        keys |= {first, *(prefix + sibling for sibling in siblings)}
    return keys


def collect_keys(value, mappings=(), parent=""):
    """Return all key paths in a JSON value, with "*" for each key of the objects named in `mappings`."""
    keys = set()
    if isinstance(value, list):
        for element in value:
            keys |= collect_keys(element, mappings, parent)
    elif isinstance(value, dict):
        for name, child in value.items():
            key = f"{parent}.{'*' if parent in mappings else name}".removeprefix(".")
            keys |= {key} | collect_keys(child, mappings, key)
    return keys


def assert_has_keys(value, specification):
    assert expand_keys(specification) - collect_keys(value) == set()


def assert_keys_match_format_version(stored):
    expected = STORED_KEYS[stored["format"]][str(stored["format_version"])]
    assert sorted(collect_keys(stored, MAPPINGS[stored["format"]])) == expected


def write_pairs(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    return path


def add_leaf_noise(heap, kit):
    leaves = heap.levels[0]
    assert len(kit.generators) == len(leaves)
    assert kit.borrow("root", 0, 1).shape[-1] == kit.borrow("detail", 1, 1).shape[-1] == leaves.shape[-1]
    heap = kit.with_details(heap, {1: heap.details[0]})
    heap = kit.with_root(heap, heap.levels[-1][:, 0])
    return kit.with_leaves(heap, leaves + 0.5 * kit.noise(leaves))


@pytest.fixture(scope="module")
def translator(run):
    return treeheap.load(run, threads=1, device="cpu", int8=True)


@pytest.fixture(scope="module")
def audit_result(run, unseen_pairs):
    return treeheap.audit(run, unseen_pairs[:12], report=None, interventions={"noisy": add_leaf_noise})


@pytest.mark.parametrize("command_path", COMMAND_FLAGS)
def test_command_accepts_documented_flags(command_path):
    command = main
    for name in command_path.split():
        command = command.get_command(click.Context(command), name)
    flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert set(COMMAND_FLAGS[command_path].split()) - flags == set()


@pytest.mark.parametrize("line", SIGNATURES.strip().splitlines(), ids=lambda line: line.split()[0])
def test_function_accepts_documented_parameters(line):
    head, _, keywords = line.partition("*")
    import_path, *positional = head.split()
    signature = inspect.signature(pkgutil.resolve_name(import_path), annotation_format=Format.STRING)
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind_partial(*positional, **dict.fromkeys(keywords.split()))


def test_treeheap_error_is_a_value_error():
    assert issubclass(treeheap.TreeheapError, ValueError)


def test_config_has_documented_keys():
    assert_has_keys(asdict(treeheap.Config()), CONFIG_KEYS)


def test_train_returns_documented_summary(pairs, tiny, tmp_path):
    summary = treeheap.train(pairs[:20], tmp_path / "run", epochs=1, export=False, **tiny)
    assert_has_keys(summary, "run parameters seconds steps tokens_per_second valid_nll ended")


def test_translator_has_documented_attributes(translator):
    assert isinstance(translator, treeheap.Translator)
    assert translator.translate(["bead"], beam=5) == ["B E A D"]
    text, score, log_probability, ids, complete = best = translator.n_best(["bead"], beam=3)[0][0]
    assert (best.text, best.score, best.log_probability) == (text, score, log_probability)
    assert (best.ids, best.complete, best.warnings) == (ids, complete, ())
    assert 0 <= best.confidence <= 1
    assert {type(token_id) for token_id in translator.tokenizer.encode("bead")} == {int}
    assert translator.tokenizer.target.decode(translator.tokenizer.target.encode("B E")) == "B E"
    assert isinstance(translator.model, treeheap.Model)


def test_translate_command_writes_documented_keys(invoke_cli, run, tmp_path):
    source, stops, alignments = tmp_path / "source.txt", tmp_path / "stops.jsonl", tmp_path / "links.txt"
    source.write_text("bead\n")
    result = invoke_cli("translate", run, source, "--n-best", 2, "--stops", stops, "--alignments", alignments)
    assert_has_keys(json.loads(result.stdout), "text score log_probability complete")
    assert_has_keys(json.loads(stops.read_bytes()), "format_version source stops.piece,stop,mass,source")
    assert [len(link.split("-")) for link in alignments.read_text().split()] == [2] * 4


def test_corpus_command_prints_documented_keys(invoke_cli, tmp_path):
    result = invoke_cli("corpus", write_pairs(tmp_path / "pairs.tsv", [("bead", "B E A D")]))
    assert json.loads(result.stdout) == {"source": "bead", "target": "B E A D"}


def test_evaluate_returns_documented_keys(translator):
    assert_has_keys(treeheap.evaluate(translator, [("bead", "B E A D")], beam=2), EVALUATE_KEYS)


def test_compare_returns_documented_keys(tmp_path):
    (tmp_path / "text.txt").write_text("a dog runs on the beach\na cat sleeps on the sofa\n")
    result = treeheap.compare(*[tmp_path / "text.txt"] * 3)
    assert_has_keys(result, "bleu.a,b,delta,low,high,p,signature chrf.p,signature sentences resamples seed")


def test_quality_and_statistics_return_documented_fields():
    from treeheap.evidence.quality import METRICS, quality
    from treeheap.evidence.statistics import paired_bootstrap

    assert_has_keys(quality([["K AE T"]], [["K AE T"]]), QUALITY_KEYS)
    for name in ("bleu", "chrf", "exact", "symbol_error_rate"):
        count, score = METRICS[name]
        a, b = count([["a dog", "a cat"], ["the dog", "the cat"]], [["the dog"], ["one cat"]])
        difference = paired_bootstrap(a, b, score, rng=np.random.default_rng(0))
        assert {"a", "b", "delta", "low", "high", "p"} <= set(dir(difference))


def test_audit_returns_documented_keys(audit_result):
    assert_has_keys(audit_result, AUDIT_KEYS)


def test_audit_keys_match_format_version(audit_result):
    assert_keys_match_format_version(audit_result)


def test_measure_accepts_documented_names(translator, unseen_pairs):
    from treeheap.evidence.measures import measure

    tables = measure(translator, unseen_pairs[:4], AUDIT_MEASURES.split(), 1)
    assert {tables[name].shape for name in AUDIT_MEASURES.split()} == {(4, 2)}


def test_hold_has_documented_methods(run):
    heap = treeheap.hold(run, "badge")
    assert (len(heap.pieces), heap.height) == (6, 3)
    assert heap.span(1, 1) and (0, 2) in heap.addresses
    edited = heap.with_node(0, 2, heap.node(0, 2)).with_root(heap.root).with_detail(1, 1, heap.detail(1, 1))
    assert edited.translate() == heap.translate(beam=1) == "B A D G E"
    assert heap.apply("details_zero_1").repaired().nll("B A D G E") > 0
    assert isinstance(heap.apply("root_shuffle", others=["cafe"]).translate(beam=1), str)
    assert (len(heap.stops()), heap.mass().ndim) == (heap.mass().shape[0], 4)
    assert "<svg" in heap.draw(piece=2)


def test_run_directory_has_documented_files(run):
    manifest = json.loads((run / "run.json").read_bytes())
    assert_has_keys(manifest, "config requested corpus progress.curves files checksum")
    for pattern in ("tokenizer-*.json", "weights-*.safetensors", "encode-*.onnx", "step-*.onnx"):
        assert len(list(run.glob(pattern))) == 1
    assert_has_keys(json.loads(next(run.glob("tokenizer-*")).read_bytes()), "splitters pieces target_size")


def test_run_keys_match_format_version(run):
    assert_keys_match_format_version(json.loads((run / "run.json").read_bytes()))


def test_evidence_keys_match_documentation_and_format_version(pairs, tmp_path):
    write_pairs(tmp_path / "pairs.tsv", pairs[:20])
    write_pairs(tmp_path / "test.tsv", pairs[20:24])
    (tmp_path / "claim.toml").write_text(CLAIM)
    result = treeheap.run_claim(tmp_path / "claim.toml", tmp_path / "out", runs=tmp_path / "runs")
    assert_has_keys(result, EVIDENCE_KEYS)
    with np.load(tmp_path / "out/cases/tree-1.npz") as cases:
        assert cases["tree.nll"].shape == (4, 2)
    assert_keys_match_format_version(json.loads((tmp_path / "out/evidence.json").read_bytes()))


def test_forest_has_documented_methods_and_header(tmp_path):
    from treeheap.forest import fit, load

    rows = [("food", "rice", 0.5), ("food", "mango", 0.6), ("fruit", "mango", 0.6)]
    fit(rows, tolerance=0.001, max_bytes=1000, max_trees=1, seed=1).save(tmp_path / "food.forest")
    content = (tmp_path / "food.forest").read_bytes()
    assert struct.unpack_from("<8sI", content) == (b"THFOREST", 1)
    assert content[-16:] == hashlib.sha256(content[:-16]).digest()[:16]

    forest = load(tmp_path / "food.forest")
    assert forest.query("food", "fruit") == forest.query("food", top=1) == {"mango": 0.6}
    assert forest.query("fruit", state={"rice": 2, "mango": 3}, normalize=True) == {"mango": 1.0}
    assert forest.query(["food", "fruit"], operator="min", hard=False) == {"mango": 0.6}
    assert forest.top("food", 2) == [("mango", 0.6), ("rice", 0.5)]
    assert forest.walk("food") and forest.tree_of("food") == 0
    assert "<svg" in forest.draw("food", form="svg")
    assert forest.decode(forest.encode(["rice"])) == forest.decode(forest.code("rice")) == ["rice"]
    assert forest.code_lengths(["rice"]) and forest.info()
    assert (list(forest.queries), list(forest.items)) == (["food", "fruit"], ["mango", "rice"])


def test_forest_experiment_returns_documented_measures():
    from treeheap.forest.experiment import measure

    expected = {f"{arm}.{name}" for arm in FOREST_ARMS.split() for name in FOREST_MEASURES.split()}
    assert (expected | {"forest.echo", "forest.code_length"}) - set(measure(0, steps=1, cases=4)) == set()


def test_echo_has_documented_methods_and_keys():
    from treeheap.echo import VectorHeap, echo_test
    from treeheap.echo.experiment import Experiment, measure

    vectors, heap = np.random.default_rng(0).normal(size=(100, 8)), VectorHeap(depth=4)
    heap.store(vectors)
    assert (len(heap.route(vectors[:3])), len(heap.levels[1].hashes)) == (3, 2)
    assert len(heap.members()[0b0110]) in (6, 7)
    assert_has_keys(echo_test(VectorHeap(depth=2), vectors).summary(), "exact identical")
    report = Experiment(structures={"mine": VectorHeap(depth=2)}, steps=0).report()
    assert_has_keys(report, f"{ECHO_KEYS} structures.mine")
    assert expand_keys(ECHO_MEASURES) - set(measure(0, tokens=20, depth=2, steps=0)) == set()
