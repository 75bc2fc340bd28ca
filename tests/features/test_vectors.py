import gzip
import re
import shutil
import zipfile

import numpy as np
import pytest
from support import CASES_DIRECTORY, build_record, run_cli

import spanlab
from spanlab.features.vector_files import find_vectors
from spanlab.features.words import build_lexicon

TEXT = (CASES_DIRECTORY / "edge-case-vectors.txt").read_bytes()
WORDS = ["the", ". . .", "at\xa0home", '"', "null", "1932"]
VALUES = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9], [1.0, 1.1, 1.2], [1.3, 1.4, 1.5], [1.6, 1.7, 0.01]]


def look_up_vectors(path, words):
    return find_vectors(str(path)).open().look_up_words(build_lexicon(words))


@pytest.mark.parametrize("file_format", ["plain", "windows", "header", "tab", "two spaces", "gz", "zip", "spacy"])
def test_every_format_gives_same_vectors(file_format, tmp_path):
    path = tmp_path / f"vectors.{file_format}"
    if file_format == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("inner.txt", TEXT)
    elif file_format == "spacy":
        import spacy

        nlp = spacy.blank("en")
        for word, values in zip(WORDS, VALUES, strict=True):
            nlp.vocab.set_vector(word, np.array(values, np.float32))
        nlp.to_disk(path)
    else:
        windows = b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n\r\n")
        contents = {"plain": TEXT, "windows": windows, "header": b"6 3\n" + TEXT, "gz": gzip.compress(TEXT)}
        for name, separator in (("tab", b"\t"), ("two spaces", b"  ")):
            contents[name] = re.sub(rb" (?=(\S+ ){2}\S+\n)", separator, TEXT)  # after the word only
        path.write_bytes(contents[file_format])
    np.testing.assert_allclose(
        look_up_vectors(path, [*WORDS, "THE", "unknown"]), [*VALUES, VALUES[0], [0, 0, 0]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no vectors"),
        (TEXT + b"cut 0.1", "line 7: expected a word and 3 numbers"),
        (TEXT + b"long 0.1 0.2 0.3 0.4", "line 7: expected a word and 3 numbers"),
        (TEXT + b"bad 0.1 x 0.3", "lines 1 to 7"),
        (TEXT + b"bad 0.1 nan 0.3", "not finite"),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_invalid_vector_file_is_refused(content, message, tmp_path):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(spanlab.InputError, match=message):
        look_up_vectors(tmp_path / "vectors.txt", ["the"])


def test_saved_model_has_its_own_copy_of_the_whole_vector_table(get_tiny_model_args, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANLAB_CACHE", str(tmp_path / "cache"))
    run_cli(
        "train",
        *get_tiny_model_args("qanet"),
        "trainer.steps=1",
        f"vectors={CASES_DIRECTORY / 'edge-case-vectors.txt'}",
        f"out={tmp_path / 'run'}",
    )
    (cached,) = (tmp_path / "cache").rglob("vectors.f16")
    cached.write_bytes(bytes(cached.stat().st_size))
    unseen = spanlab.load(tmp_path / "run").model.task.featurizer.vocabulary.look_up_words(build_lexicon(["null"]))
    np.testing.assert_allclose(unseen, [VALUES[4]], atol=1e-3)


@pytest.mark.parametrize("filename", ["vectors.f16", "words.npy", "vectors.json"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_corrupted_conversion_is_rebuilt(filename, is_truncated):
    path = find_vectors(str(CASES_DIRECTORY / "edge-case-vectors.txt")).open().table.with_name(filename)
    content = path.read_bytes()
    path.write_bytes(content[:3] if is_truncated else content[:-20] + bytes(20))
    np.testing.assert_allclose(look_up_vectors(CASES_DIRECTORY / "edge-case-vectors.txt", WORDS), VALUES, atol=1e-3)


def test_saved_model_with_other_vectors_is_refused(get_trained_run, tmp_path):
    directory = shutil.copytree(
        get_trained_run("qanet", f"vectors={CASES_DIRECTORY / 'edge-case-vectors.txt'}") / "model", tmp_path / "model"
    )
    (directory / "vectors.f16").write_bytes(bytes((directory / "vectors.f16").stat().st_size))
    with pytest.raises(spanlab.InputError, match=r"vectors\.f16 is corrupted"):
        spanlab.load(directory)


def test_coverage_is_printed_and_almost_none_is_refused(
    get_tiny_model_args, write_json_file, tmp_path, capsys, run_cli_expecting_error
):
    data, path = write_json_file([build_record("Who is", "the bee", "the")]), tmp_path / "vectors.txt"
    arguments = [*get_tiny_model_args("qanet"), f"vectors={path}", f"data.train={data}", f"data.dev={data}"]
    path.write_bytes(TEXT)
    run_cli("prepare", *arguments)
    assert "25.0% of the training tokens have a word vector" in capsys.readouterr().out
    path.write_text("Biene 0.1 0.2\n")
    assert "only 0.0% of the training tokens" in run_cli_expecting_error("train", *arguments)
