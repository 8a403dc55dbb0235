"""Two processes of a target that make each call together, and answer as one."""

import contextlib
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from opconform.harness.errors import Interrupted
from opconform.harness.judging.observation import Died
from opconform.harness.trials.process import TargetProcess
from opconform.reference.formulas.collectives import RANKS

LOOPBACK = {
    "WORLD_SIZE": str(RANKS),
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}

Reply = dict[str, Any]


class Ranks:
    """Stands in for a TargetProcess. A request names, as "rank", the one whose result is wanted."""

    def __init__(
        self, python: str, load: dict[str, Any], timeout: float, stopped: Callable[[], bool]
    ) -> None:
        self._given_up = threading.Event()
        self._processes = [
            TargetProcess(python, load, timeout, lambda: stopped() or self._given_up.is_set())
            for _ in range(RANKS)
        ]
        self._setup: dict[str, Any] = {}
        self._requests: list[dict[str, Any]] = []
        self._meeting = contextlib.ExitStack()

    @property
    def is_running(self) -> bool:
        return all(process.is_running for process in self._processes)

    def start_worker(self, setup: dict[str, Any]) -> None:
        self.stop_worker()
        self._setup = setup
        folder = self._meeting.enter_context(tempfile.TemporaryDirectory(prefix="opconform-ranks-"))
        # Bound but not listening: no one else is handed the port, and rank 0 can still serve on it.
        reserved = self._meeting.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind((LOOPBACK["MASTER_ADDR"], 0))
        shared = LOOPBACK | {"MASTER_PORT": str(reserved.getsockname()[1]), "OPCONFORM_RANKS": folder}

        def start(rank: int) -> Reply:
            place = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            source = f"import os\nos.environ.update({place!r})\n{setup['source']}"
            self._processes[rank].start_worker(setup | {"source": source})
            return {}

        self._together(start)

    def send(self, requests: list[dict[str, Any]], timeout: float) -> None:
        """They go out one by one, since a call that fails on one rank leaves the other out of step."""
        self._requests = list(requests)

    def replies(self, timeout: float) -> Iterator[Reply]:
        """To the next request: the wanted rank's, or any rank's error. Raises Died if either rank does."""
        request = self._requests.pop(0)
        if not self.is_running:
            self.start_worker(self._setup)

        def ask(rank: int) -> Reply:
            process = self._processes[rank]
            process.send([request], timeout)
            try:
                return {key: value for reply in process.replies(timeout) for key, value in reply.items()}
            except Died as death:
                raise Died(death.death, f"{death.how} on rank {rank}", death.output) from None

        answers = self._together(ask)
        failed = {rank: answer for rank, answer in answers.items() if "error" in answer}
        if failed:
            if len(failed) < RANKS or len({answer["error"]["message"] for answer in failed.values()}) > 1:
                self.stop_worker()
            yield failed[min(failed)]
        else:
            yield answers[request["rank"]] | ({"changed": []} if request["in_place"] else {})

    def stop_worker(self) -> None:
        for process in self._processes:
            process.stop_worker()
        self._meeting.close()

    def close(self) -> None:
        for process in self._processes:
            process.close()
        self._meeting.close()

    def _together(self, step: Callable[[int], Reply]) -> dict[int, Reply]:
        """By rank. Once one has failed, another may wait for it for ever, and is not waited for."""
        with ThreadPoolExecutor(RANKS) as threads:
            futures = [threads.submit(step, rank) for rank in range(RANKS)]
            errors = []
            for future in as_completed(futures):
                if error := future.exception():
                    errors.append(error)
                if error or "error" in future.result():
                    self._given_up.set()
        self._given_up.clear()
        answers = {rank: each.result() for rank, each in enumerate(futures) if not each.exception()}
        if errors:
            self.stop_worker()
            # A death comes first: the other rank's error only says that its peer is gone.
            for error in errors:
                if not isinstance(error, Interrupted):
                    raise error
            if not any("error" in answer for answer in answers.values()):
                raise Interrupted
        return answers
