"""Faults that exports really have: each must fail under its own code, with a shortest input."""

import json

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from tests.checks import errors, finding, warnings
from tests.tokenizer.pairs import added_token, exported_pair

METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}


def replace(pattern, content):
    return {"type": "Replace", "pattern": {"String": pattern}, "content": content}


@pytest.mark.parametrize(
    ("part", "code", "length", "setting"),
    [
        ({"type": "Lowercase"}, "normalization", 1, "Lowercase"),
        ({"type": "NFKC"}, "normalization", 1, "NFKC"),
        (replace("qz``x", '"'), "normalization-sequence", 5, "qz``x"),
        (
            {"type": "Strip", "strip_left": False, "strip_right": True},
            "whitespace-handling",
            1,
            "Strip",
        ),
        (replace("\r\n", "\n"), "whitespace-handling", 2, "Replace"),
    ],
)
def test_an_extra_normalizer_is_named(pair, part, code, length, setting):
    with pair.editing() as file:
        file["normalizer"]["normalizers"].insert(0, part)
    where = finding(pair.check(), code).where
    assert (len(where["text"]), where["stage"]) == (length, "normalizer")
    assert setting in where["setting"]


def test_lost_byte_fallback_shows_both_id_lists(pair, example):
    check = pair.check(exported=str(example / "hf-broken"))
    assert errors(check) == {"byte-fallback"}
    where = finding(check, "byte-fallback").where
    model = SentencePieceProcessor(model_file=pair.settings["sentencepiece"])
    export = Tokenizer.from_file(str(example / "hf-broken/tokenizer.json"))
    assert len(where["text"]) == 1
    assert where["expected"] == model.encode(where["text"])
    assert where["found"] == export.encode(where["text"]).ids
    assert where["setting"] == "byte_fallback: false"


def test_metaspace_loses_the_space_after_a_special_token(pair):
    pair.set("tokenizer.json", normalizer=None, pre_tokenizer=METASPACE)
    check = pair.check()
    assert errors(check) == {"special-token-spacing", "whitespace-handling"}
    assert finding(check, "whitespace-handling").where["text"] == " "
    assert "Metaspace" in finding(check, "special-token-spacing").where["setting"]


@pytest.mark.usefixtures("short_sweep")
def test_a_missing_prefix_space(pair):
    with pair.editing() as file:
        del file["normalizer"]["normalizers"][0]
    assert len(finding(pair.check(), "prefix-space").where["text"]) == 1


@pytest.mark.usefixtures("short_sweep")
def test_a_token_that_swallows_spaces(pair):
    with pair.editing() as file:
        file["added_tokens"][4]["lstrip"] = True
    where = finding(pair.check(), "special-token-spacing").where
    assert (where["text"], where["setting"]) == (" <think>", "<think> with lstrip: true")


def test_the_wrong_class_rebuilds_the_pipeline_under_one_loader(pair):
    pair.set("tokenizer_config.json", tokenizer_class="LlamaTokenizer")
    where = finding(pair.check(), "whitespace-handling").where
    assert where["loaders"] == ["AutoTokenizer"]
    assert "LlamaTokenizer" in where["setting"]


@pytest.mark.usefixtures("short_sweep")
def test_a_fault_that_the_class_covers_up_is_found_in_the_file(tmp_path):
    pair = exported_pair(tmp_path)
    pair.set("tokenizer_config.json", tokenizer_class="LlamaTokenizer")
    with pair.editing() as file:
        file["model"]["byte_fallback"] = False
    assert finding(pair.check(), "byte-fallback").where["loaders"] == ["tokenizer.json"]


@pytest.mark.usefixtures("short_sweep")
def test_an_unasked_bos_is_one_fault(pair):
    with pair.editing() as file:
        processor = file["post_processor"]
        processor["single"].insert(0, {"SpecialToken": {"id": "b", "type_id": 0}})
        processor["special_tokens"] = {"b": {"id": "b", "ids": [1], "tokens": ["<BOS>"]}}
    assert errors(pair.check()) == {"bos-eos"}
    assert errors(pair.check(add_bos=True, chat=None)) == set()


@pytest.mark.usefixtures("short_sweep")
def test_a_missing_eos(pair):
    assert errors(pair.check(add_eos=True)) == {"bos-eos"}


@pytest.mark.usefixtures("short_sweep")
def test_the_raw_contract_differs_from_the_segmented_one(pair):
    check = pair.check(encoding="raw", chat=None)
    assert errors(check) == {"special-token-spacing", "text-becomes-token"}


@pytest.mark.usefixtures("short_sweep")
def test_an_added_word(pair):
    with pair.editing() as file:
        file["added_tokens"].append(added_token("ing", file["model"]["vocab"]["ing"]))
    assert finding(pair.check(), "text-becomes-token").where["text"] == "ing"


def test_text_that_spells_a_byte_piece(pair):
    with pair.editing() as file:
        file["model"]["ignore_merges"] = True
    assert finding(pair.check(), "text-becomes-token").where["text"].startswith("\n<0x")


def test_a_merge_order_that_shows_only_beside_a_fourth_piece(pair):
    with pair.editing() as file:
        merges = file["model"]["merges"]
        merges.remove(["l", "es"])
        merges.insert(178, ["l", "es"])
    check = pair.check()
    assert (errors(check), warnings(check)) == ({"segmentation"}, {"merge-order"})
    assert "iles" in finding(check, "segmentation").where["text"]


@pytest.mark.usefixtures("short_sweep")
def test_dropout_and_truncation_are_found_whatever_the_inputs(pair):
    cut = {"direction": "Right", "max_length": 10**6, "strategy": "LongestFirst", "stride": 0}
    with pair.editing() as file:
        file["model"]["dropout"], file["truncation"] = 1e-6, cut
    assert errors(pair.check()) == {"merge-dropout", "truncation-differs"}


@pytest.mark.usefixtures("short_sweep")
def test_a_pair_template_that_loses_the_second_text(pair):
    with pair.editing() as file:
        file["post_processor"]["pair"][1]["Sequence"]["id"] = "A"
    assert errors(pair.check()) == {"text-pair"}


@pytest.mark.usefixtures("short_sweep")
def test_two_pieces_swapped(pair):
    with pair.editing() as file:
        vocabulary = file["model"]["vocab"]
        vocabulary["a"], vocabulary["e"] = vocabulary["e"], vocabulary["a"]
    assert errors(pair.check()) == {"piece-mismatch"}


@pytest.mark.usefixtures("short_sweep")
def test_a_decoder_without_byte_fallback(pair):
    with pair.editing() as file:
        file["decoder"]["decoders"].remove({"type": "ByteFallback"})
    assert errors(pair.check()) == {"decode-text"}


@pytest.mark.usefixtures("short_sweep")
def test_a_decoder_that_keeps_the_prefix_space(pair):
    with pair.editing() as file:
        file["decoder"]["decoders"].pop()
    assert errors(pair.check()) == {"decode-whitespace"}


@pytest.mark.usefixtures("short_sweep")
def test_an_exception_is_a_finding(pair):
    with pair.editing() as file:
        file["model"] |= {"byte_fallback": False, "unk_token": "<none>"}
    assert "<none>" in finding(pair.check(), "tokenizer-raises").message


@pytest.fixture
def unigram(tmp_path):
    return exported_pair(tmp_path, model_type="unigram", byte_fallback=False, vocab_size=300)


def test_t5s_class_turns_unknown_characters_into_eos(unigram):
    unigram.set("tokenizer_config.json", tokenizer_class="T5Tokenizer", extra_ids=0)
    where = finding(unigram.check(add_eos=True), "unknown-character").where
    assert (where["expected"][-1], where["found"][-1]) == (0, 2)
    assert "unk_id: 2" in where["setting"]


def test_cleaning_up_spaces(unigram):
    unigram.set("tokenizer_config.json", clean_up_tokenization_spaces=True)
    check = unigram.check()
    assert errors(check) == {"decode-cleanup"}
    assert finding(check, "decode-cleanup").where["loaders"] == ["AutoTokenizer"]


def test_one_changed_score_is_no_tie(unigram):
    with unigram.editing() as file:
        file["model"]["vocab"][20][1] -= 30
    assert errors(unigram.check()) == {"piece-score", "segmentation"}


def test_an_allowed_fault_does_not_cover_another(pair):
    with pair.editing() as file:
        file["normalizer"]["normalizers"].insert(0, {"type": "NFKC"})
        file["model"]["merges"] = [m for m in file["model"]["merges"] if "".join(m) != "▁ship"]
    allow = dict.fromkeys(
        ["normalization", "normalization-sequence", "whitespace-handling"], "NFKC"
    )
    check = pair.check(allow=allow)
    assert "segmentation" in errors(check)
    assert "normalization" in warnings(check)


def test_invisible_characters_are_escaped_in_the_table(pair):
    with pair.editing() as file:
        file["normalizer"]["normalizers"].insert(0, replace("\u200b", ""))
    table = pair.run()["tokenizers/x"].result.exhibits[0]
    cause, text, training, export, *_ = table.rows[0]
    assert (cause, text, export) == ("normalization", r'"\u200b"', "[]")
    assert '"<0xE2>" "<0x80>" "<0x8B>"' in training
    assert "\u200b" not in json.dumps(table.rows, ensure_ascii=False)
