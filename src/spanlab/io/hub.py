"""Files from the Hugging Face hub, fetched once into the cache."""

from pathlib import Path

from spanlab.errors import InputError, summarize_exception
from spanlab.io.files import write_text
from spanlab.io.hashing import get_checksum_path, has_valid_checksum, write_checksum
from spanlab.io.paths import get_cache_directory

# The commit of each hub repository or file that a run uses. Loaders honor existing entries and add missing ones.
HubCommits = dict[str, str]


def download_file(
    repository: str, filename: str, repository_type: str, alternative: str, commits: HubCommits | None = None
) -> Path:
    """`repository_type` is "dataset" or "model". On failure, the message recommends the setting `alternative`."""
    commits = {} if commits is None else commits
    key, directory, revision = f"{repository}/{filename}", get_cache_directory("downloads") / repository, None
    if key in commits and not (
        _read_commit(directory / filename) == commits[key] and has_valid_checksum(directory / filename)
    ):
        revision = commits[key]
        directory = directory.with_name(f"{directory.name}@{revision}")
    path = directory / filename
    if not has_valid_checksum(path):
        try:
            _fetch_file(repository, filename, repository_type, revision, directory)
        except Exception as error:  # the client passes on its HTTP library's errors, which share no base with its own
            cause = describe_hub_refusal(error) or f"{summarize_exception(error):.160}"
            raise InputError(
                f"cannot download {filename} from the hub's {repository}: {cause}. Instead, pass {alternative}"
            ) from error
    if commit := _read_commit(path):
        commits[key] = commit
    return path


def describe_hub_refusal(error: BaseException | None) -> str | None:
    """The cause, if the hub responded and refused the request. transformers wraps these errors in its own."""
    from huggingface_hub import errors

    causes = {
        errors.GatedRepoError: "the repository is gated: accept its terms on the hub, then run `hf auth login`",
        errors.RevisionNotFoundError: "the repository no longer has the commit that run.json records",
        errors.RepositoryNotFoundError: "the hub has no such repository, or it is private and needs `hf auth login`",
        errors.RemoteEntryNotFoundError: "the repository lacks a required file",
    }
    while error is not None:
        for error_type, cause in causes.items():
            if isinstance(error, error_type):
                return cause
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403):
            return f"the hub denied access with HTTP {error.response.status_code}: check the name and `hf auth login`"
        error = error.__cause__ or error.__context__
    return None


def _fetch_file(repository: str, filename: str, repository_type: str, revision: str | None, directory: Path) -> None:
    from huggingface_hub import hf_hub_download

    path = directory / filename
    if get_checksum_path(path).exists():  # complete once, and corrupted since
        path.unlink(missing_ok=True)
    metadata = hf_hub_download(
        repository, filename, repo_type=repository_type, revision=revision, local_dir=directory, dry_run=True
    )
    hf_hub_download(repository, filename, repo_type=repository_type, revision=revision, local_dir=directory)
    write_text(path.with_name(f"{path.name}.commit"), metadata.commit_hash)
    write_checksum(path)


def _read_commit(path: Path) -> str | None:
    commit_path = path.with_name(f"{path.name}.commit")
    return commit_path.read_text() if commit_path.is_file() else None
