import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from tests.checks import errors, finding
from tests.tokenizer.pairs import EXAMPLE, exported_pair

CHAT = {"user": "<u>", "assistant": "<a>", "end_of_turn": "</s>", "system": "<sys>"}
FAIRSEQ = {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}


def test_the_example_passes_the_whole_sweep(pair):
    check = pair.check(exhaustive=True)
    assert (check.status, check.findings) == ("pass", ())
    assert check.metrics["piece_coverage"] == check.metrics["code_point_coverage"] == 1
    assert check.metrics["differing_inputs"] == 0
    assert check.metrics["conversations"] > 500


def test_the_example_is_made_with_the_same_bytes_anywhere(example, tmp_path):
    EXAMPLE["make"](tmp_path)
    files = [file.relative_to(example) for file in example.rglob("*.*")]
    assert len(files) == 10
    assert all((tmp_path / file).read_bytes() == (example / file).read_bytes() for file in files)


def test_any_text_gets_the_ids_of_sentencepiece_itself(example):
    model = SentencePieceProcessor(model_file=str(example / "train/tokenizer.model"))
    export = Tokenizer.from_file(str(example / "hf/tokenizer.json"))
    parts = st.sampled_from([" ", "  ", "\n", "the", "ing", "▁", "<0x41>"]) | st.text(max_size=3)

    @settings(max_examples=200)
    @given(st.lists(parts, max_size=12).map("".join))
    def agrees(text):
        assert export.encode(text).ids == model.encode(text)
        assert export.decode(model.encode(text)) == model.decode(model.encode(text))

    agrees()


def test_a_conversation_is_roles_and_contents(example):
    model = SentencePieceProcessor(model_file=str(example / "train/tokenizer.model"))
    turns = [("user", " hi\n"), ("assistant", "the sea"), ("user", "")]
    ids = AutoTokenizer.from_pretrained(example / "hf").apply_chat_template(
        [{"role": role, "content": content} for role, content in turns], add_generation_prompt=True
    )["input_ids"]
    assert ids == [6, *model.encode(" hi\n"), 7, *model.encode("the sea"), 2, 6, 7]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="no-sidecar"),
        pytest.param({"add_dummy_prefix": False}, id="no-prefix"),
        pytest.param({"remove_extra_whitespaces": True}, id="spaces-collapsed"),
        pytest.param({"byte_fallback": False}, id="no-bytes"),
        pytest.param({"split_digits": True, "split_by_whitespace": False}, id="across-words"),
        pytest.param({"user_defined_symbols": ["\n", "\n\n", "<b>", "a|b", "ing"]}, id="symbols"),
        pytest.param({"control_symbols": ["<mask>"], "sidecar": {"<unk>": 0}}, id="unlisted"),
        pytest.param({"sidecar": {"<UNK>": 0, "<BOS>": 1, "<EOS>": 2, "<PAD>": 500}}, id="renamed"),
        pytest.param({"sidecar": {"</s>": 2, "\n": 13}}, id="newline-as-byte"),
        pytest.param({"sidecar": FAIRSEQ, "contract": {"id_offset": 1}}, id="fairseq"),
        pytest.param({"contract": {"add_bos": True, "add_eos": True}}, id="framed"),
        pytest.param(
            {
                "user_defined_symbols": ["<u>", "<a>", "<sys>"],
                "contract": {"chat": CHAT, "add_bos": True},
            },
            id="chat",
        ),
        pytest.param({"model_type": "unigram"}, id="unigram"),
    ],
)
def test_other_lossless_models_are_exported_without_a_difference(tmp_path, options):
    check = exported_pair(tmp_path, **options).check()
    assert (check.status, errors(check)) == ("pass", set())


def test_a_raw_export_has_the_right_ids_but_its_file_cannot_skip_special_tokens(tmp_path):
    pair = exported_pair(tmp_path, contract={"encoding": "raw"}, user_defined_symbols=["<u>"])
    check = pair.check()
    assert errors(check) == {"decode-special"}
    assert {e.where["loader"] for e in finding(check, "decode-special").examples} == {
        "tokenizer.json"
    }


def test_an_nfkc_model_differs_only_on_sequences_of_characters(tmp_path):
    options = {"normalization_rule_name": "nmt_nfkc", "remove_extra_whitespaces": True}
    pair = exported_pair(tmp_path, model_type="unigram", **options)
    assert errors(pair.check()) == {"normalization-sequence"}
