"""`spanlab prepare`"""

from collections.abc import Sequence

from spanlab.api.training import run_prepare_request
from spanlab.cli.launch import launch_command


def main(arguments: Sequence[str]) -> None:
    launch_command("train", run_prepare_request, arguments, allows_sweeps=False)
