import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow
import pyarrow.parquet
import pytest
from support import SAMPLE_DIRECTORY, build_record, get_tiny_encoder, read_json_file

from spanlab import InputError
from spanlab.data.splits import DataConfig, resolve_split

TRAIN_PATH = str(SAMPLE_DIRECTORY / "squad-train.json")


def test_train_alone_holds_out_whole_passages():
    train, dev = (resolve_split(DataConfig(train=TRAIN_PATH), split).read().examples for split in ("train", "dev"))
    assert (len(train), len(dev)) == (224, 28)
    assert not {example.context for example in train} & {example.context for example in dev}


@pytest.mark.parametrize("large_index", range(6))
def test_holdout_never_takes_a_passage_with_most_questions(large_index, write_json_file):
    counts = [95 if index == large_index else 1 for index in range(6)]
    records = [build_record(context=f"Ida {index}") for index, count in enumerate(counts) for _ in range(count)]
    config = DataConfig(train=str(write_json_file(records)))
    train_count, dev_count = (len(resolve_split(config, split).read().examples) for split in ("train", "dev"))
    assert dev_count in (4, 5) and train_count + dev_count == 100


def test_holdout_takes_the_smaller_of_two_large_passages(write_json_file):
    config = DataConfig(
        train=str(write_json_file([build_record(context="Ida 1")] * 7 + [build_record(context="Ida 2")] * 3))
    )
    assert len(resolve_split(config, "dev").read().examples) == 3


def test_limit_selects_deterministic_sample_not_prefix():
    complete, small, large = (
        resolve_split(DataConfig(dev=TRAIN_PATH, dev_limit=n), "dev").read().examples for n in (None, 10, 20)
    )
    assert len(small) == 10 and set(small) < set(large)
    assert small != complete[:10]


@pytest.mark.parametrize("config", [DataConfig(dev=TRAIN_PATH), DataConfig(name="squad_sample", dev=TRAIN_PATH)])
def test_user_file_is_never_combined_with_sample(config):
    with pytest.raises(InputError, match="no train data|never paired"):
        resolve_split(config, "train")


@pytest.fixture
def hub():
    """A mock of the Hugging Face hub on loopback: its URL, its files, and the requested paths.

    While the files have an entry "cut", each connection drops after that many bytes. "commit" is main's commit.
    """
    files, requested_paths = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested_paths.append(self.path)
            content = files.get(self.path, b"")
            is_gated = self.path.startswith("/owner/gated/")
            self.send_response(200 if content else 403 if is_gated else 404)
            if is_gated or self.path.startswith("/owner/absent/"):
                self.send_header("X-Error-Code", "GatedRepo" if is_gated else "RepoNotFound")
            revision = self.path.partition("/resolve/")[2].partition("/")[0]
            self.send_header("X-Repo-Commit", files.get("commit", "0" * 40) if revision == "main" else revision)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b"")[: files.get("cut")])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", files, requested_paths
        server.shutdown()


def test_interrupted_or_corrupted_download_is_repeated(hub, tmp_path):
    base_url, files, _ = hub
    content = files["/owner/name/resolve/main/file.bin"] = bytes(range(256)) * 100
    environment = os.environ | {"HF_ENDPOINT": base_url, "SPANLAB_CACHE": str(tmp_path)}
    script = "import time; time.sleep = lambda _: None; from spanlab.io.hub import download_file; "
    script += "download_file('owner/name', 'file.bin', 'model', 'a file')"
    path = tmp_path / "downloads/owner/name/file.bin"

    def run_download():
        return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)

    files["cut"] = 1000
    assert "InputError: cannot download" in run_download().stderr and not path.exists()
    del files["cut"]
    assert run_download().returncode == 0 and path.read_bytes() == content
    path.write_bytes(content[:1000])
    assert run_download().returncode == 0 and path.read_bytes() == content


def test_prepare_downloads_once_and_training_then_needs_no_network(hub, get_tiny_model_args, tmp_path):
    base_url, files, requested_paths = hub
    records = [build_record(id=title, title=title) for title in ("Normans", "Oxygen", "Warsaw")]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), stream := pyarrow.BufferOutputStream())
    with zipfile.ZipFile(glove := io.BytesIO(), "w") as archive:
        archive.writestr("glove.840B.300d.txt", "Ida 1 0\nbees 0 1\n")
    environment = os.environ | {"HF_ENDPOINT": base_url, "SPANLAB_CACHE": str(tmp_path / "cache")}

    def run_command(*arguments):
        command = [sys.executable, "-m", "spanlab", *arguments, *get_tiny_model_args("qanet"), "data=squad2_paper"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    offline_process = run_command("train")
    assert (
        offline_process.returncode == 1
        and "pass your own files as data.train=FILE" in offline_process.stderr.splitlines()[-1]
    )

    for split in ("train", "validation"):
        name = f"/datasets/rajpurkar/squad_v2/resolve/main/squad_v2/{split}-00000-of-00001.parquet"
        files[name] = stream.getvalue().to_pybytes() if split == "train" else files[name.replace(split, "train")]
    files["/stanfordnlp/glove/resolve/main/glove.840B.300d.zip"] = glove.getvalue()
    assert "Prepared 3 training and 2 dev questions" in run_command("prepare").stdout

    requested_paths.clear()
    cached = sorted((tmp_path / "cache").rglob("*"))
    assert run_command("train", "trainer.steps=2", f"out={tmp_path / 'run'}").returncode == 0
    assert requested_paths == [] and sorted((tmp_path / "cache").rglob("*")) == cached
    assert list(read_json_file(tmp_path / "run/predictions.json")) == ["Normans", "Warsaw"]
    assert json.loads((tmp_path / "run/model/vectors.json").read_text()) == {"rows": 3, "width": 2}


def run_against_hub(base_url, tmp_path, *arguments):
    directories = {"SPANLAB_CACHE": str(tmp_path / "cache/spanlab"), "HF_HOME": str(tmp_path / "cache/hub")}
    environment = os.environ | directories | {"HF_ENDPOINT": base_url}
    command = [sys.executable, "-m", "spanlab", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("name", "cause"), [("gated", "is gated"), ("absent", "no such repository")])
def test_hub_refusal_is_not_reported_as_network_error(name, cause, hub, tmp_path):
    process = run_against_hub(hub[0], tmp_path, "evaluate", f"checkpoint=owner/{name}")
    assert process.returncode == 1 and cause in process.stderr and "network" not in process.stderr


def test_resume_uses_the_recorded_hub_commits(hub, get_tiny_model_args, tmp_path):
    base_url, files, requested_paths = hub
    contents = {
        f"/owner/encoder/resolve/main/{path.name}": path.read_bytes()
        for path in get_tiny_encoder(get_tiny_model_args).iterdir()
    }
    for split in ("train", "validation"):
        path = f"/datasets/rajpurkar/squad/resolve/main/plain_text/{split}-00000-of-00001.parquet"
        contents[path] = json.dumps([build_record(id=split)]).encode()
    files.update(contents)
    arguments = [*get_tiny_model_args("reader"), "model.encoder=owner/encoder", "data=squad1", "trainer.steps=1"]
    process = run_against_hub(base_url, tmp_path, "train", *arguments, f"out={tmp_path / 'run'}")
    assert process.returncode == 0, process.stderr
    commits = read_json_file(tmp_path / "run/run.json")["hub_commits"]
    assert list(commits.values()) == ["0" * 40] * 3 and "owner/encoder" in commits

    run_against_hub(base_url, tmp_path, "evaluate", "checkpoint=owner/encoder", f"out={tmp_path / 'evaluation'}")
    assert read_json_file(tmp_path / "evaluation/run.json")["hub_commits"] == {"owner/encoder": "0" * 40}

    files.update({path.replace("/main/", f"/{'0' * 40}/"): content for path, content in contents.items()})
    files.update(dict.fromkeys(contents, b"another commit's content"), commit="1" * 40)
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "run/metrics.json").unlink()
    requested_paths.clear()
    process = run_against_hub(base_url, tmp_path, "train", f"resume={tmp_path / 'run'}")
    assert process.returncode == 0, process.stderr
    assert read_json_file(tmp_path / "run/run.json")["hub_commits"] == commits


def test_paper_dev_and_test_sets_partition_the_official_dev_file(real_data_directory, monkeypatch):
    monkeypatch.setattr("spanlab.data.splits.download_file", lambda *_: real_data_directory / "squad/dev-v2.0.json")
    dev, test = (
        resolve_split(DataConfig(name), "dev").read().examples for name in ("squad2_paper", "squad2_paper_test")
    )
    assert (len(dev), len(test), len({example.id for example in dev + test})) == (6078, 5795, 11_873)
