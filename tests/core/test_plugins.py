"""All that a plug-in's answer rests on is an input of its step."""

import compileall
import os
import sys

import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

from tests.core.steps import reason, run_both
from tests.files import install_metadata
from tests.workflow.project import ROOT, SENTENCES


@pytest.fixture(autouse=True)
def own_imports(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.startswith(("users_", "shipworthy_plugin"))]:
        del sys.modules[name]


def run_plugin(folder, body, then=lambda: None):
    (folder / "plugin.py").write_text(f"def go():\n    {body}\n")

    def work(job):
        job.plugin("plugin.py:go")()
        then()

    return run_both(work)[0]


@pytest.mark.parametrize("home", ["mine", ".ci", "results/made", "../prefix/src"])
def test_its_neighbours_are_inputs_and_get_no_bytecode(folder, home, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(folder.parent / "prefix"))
    (folder / home).mkdir(parents=True)
    (folder / home / "plugin.py").write_text("from users_neighbour import VALUE")
    (folder / home / "users_neighbour.py").write_text("VALUE = None")
    run_both(lambda job: job.plugin(f"{home}/plugin.py:VALUE"))
    assert sorted(os.listdir(folder / home)) == ["plugin.py", "users_neighbour.py"]
    assert reason() is None
    (folder / home / "users_neighbour.py").write_text("VALUE = 1")
    assert reason().endswith("/users_neighbour.py changed")


@pytest.mark.parametrize("place", ["src", "../training"])
def test_so_is_the_users_package_that_python_loads_from_bytecode(folder, place):
    module = (folder / place / "users_package/model.py").resolve()
    module.parent.mkdir(parents=True)
    module.write_text("SCALE = 1")
    compileall.compile_dir(module.parent, quiet=1)
    sys.path.append(str(module.parents[1]))
    run_plugin(folder, "from users_package.model import SCALE")
    assert reason() is None
    module.write_text("SCALE = 2")
    assert reason().endswith("users_package/model.py changed")


@pytest.mark.parametrize("name", ["prices.txt", "../prices.txt"])
def test_so_is_a_file_that_it_reads(folder, name):
    (folder / name).write_text("1")
    run_plugin(folder, f"open('{name}').close()")
    assert reason() is None
    (folder / name).write_text("3")
    assert reason().endswith("prices.txt changed")


def weights(path, version):
    save_file({"weight": np.full(2, version)}, path)


def pieces(path, version):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES), model_writer=file, vocab_size=40 + version
        )


def pipeline(path, version):
    Tokenizer(models.WordLevel({"a": version}, unk_token="a")).save(str(path))


@pytest.mark.parametrize(
    ("write", "body"),
    [
        (weights, "from safetensors.numpy import load_file; load_file('file')"),
        (weights, "from safetensors import safe_open; safe_open(filename='file', framework='np')"),
        (pieces, "import sentencepiece as s; s.SentencePieceProcessor(model_file='file')"),
        (pieces, "import sentencepiece as s; s.SentencePieceProcessor().load_from_file('file')"),
        (
            pipeline,
            "from tokenizers import Tokenizer; Tokenizer.from_file('file').from_file('file')",
        ),
    ],
)
def test_so_is_one_that_compiled_code_reads_for_it(folder, write, body):
    write(folder / "file", 1)
    assert run_plugin(folder, body).cause is None
    assert reason() is None
    write(folder / "file", 2)
    assert reason() == "file changed"


@pytest.mark.parametrize("name", ["answers.db", "file:answ%65rs.db?mode=ro"])
def test_so_is_a_database(folder, name):
    connect = "import sqlite3; sqlite3.connect('answers.db', isolation_level=None)"
    exec(f"{connect}.execute('create table answers (value)')")
    reader = f"import sqlite3; sqlite3.connect('{name}', uri=True)"
    run_plugin(folder, f"{reader}.execute('select * from answers')")
    assert reason() is None
    exec(f"{connect}.execute('insert into answers values (1)')")
    assert reason() == "answers.db changed"


@pytest.mark.parametrize(
    "body",
    [
        "import sqlite3; sqlite3.connect('state').execute('create table log (line)')",
        "open('state').close(); open('next', 'w').close(); import os; os.replace('next', 'state')",
        "import os; os.system('sleep 0.1; touch made'); open('made').close(); os.remove('made')",
    ],
)
def test_its_own_writes_are_no_change_under_its_feet(folder, body):
    (folder / "state").touch()
    assert run_plugin(folder, body).cause is None
    assert reason() is None


def test_a_file_that_changes_after_it_was_read_gives_no_result(folder):
    (folder / "prices.txt").write_text("1")
    replace = "echo 22 > prices.txt"
    record = run_plugin(folder, "open('prices.txt').close()", then=lambda: os.system(replace))
    assert record.cause == "prices.txt changed while the step a/measure read it."


def test_a_file_that_it_looked_for_in_vain_counts_once_it_appears(folder):
    body = "import contextlib\n    with contextlib.suppress(OSError): open('overrides.json')"
    run_plugin(folder, body)
    assert reason() is None
    (folder / "overrides.json").write_text("{}")
    assert reason() == "overrides.json changed"


def test_its_scratch_files_and_those_of_libraries_and_the_system_are_none(folder):
    (folder / ".cache").mkdir()
    (folder / ".cache/entry").touch()
    record = run_plugin(
        folder,
        "import os, pathlib, colorsys; pathlib.Path('scratch').write_text('2');"
        "os.system('sleep 0.1; touch ../temporary'); paths = ['scratch', '../temporary',"
        "'.cache/entry', '/etc/hosts', os.devnull, colorsys.__file__];"
        "[open(path).close() for path in paths]",
    )
    assert record.cause is None
    # The tests' own modules count, as a caller's would.
    ours = f"{ROOT / 'tests'}/"
    assert {name for name in record.inputs if not name.startswith(ours)} == {"in.txt", "plugin.py"}


def test_an_upgrade_of_a_library_that_only_it_imports_counts(folder):
    record = run_plugin(folder, "import xxhash")
    assert reason() is None
    sys.path.insert(0, str(install_metadata(folder / "site", "xxhash", "99.0").parent))
    assert reason() == f"xxhash changed from {record.versions['xxhash']} to 99.0"
