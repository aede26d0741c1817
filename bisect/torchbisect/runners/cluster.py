"""Probes on a Ray cluster. A node that dies costs only the probes that it was running."""

import logging
import os
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from torchbisect.core.errors import BadInput, BisectError, Fault, Stopped
from torchbisect.core.probe import Candidate, Probe, Run
from torchbisect.core.values import Device, Hardware
from torchbisect.options import Options
from torchbisect.runners import node
from torchbisect.session.services import Services

POLL_SECONDS = 0.1
ANSWER_SECONDS = 120
_describe: Any = ray.remote(node.describe)
_run_probe: Any = ray.remote(node.run_probe)


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    gpus: int


class ClusterRunner:
    def __init__(self, services: Services, device: Device) -> None:
        self._services, self._options = services, _for_nodes(services)
        _connect(services.options.ray or "")
        services.held.callback(ray.shutdown)
        self._nodes, self.machine, self.sandbox = self._alike_nodes(device)
        slots = sum(each.gpus if device == "cuda" else 1 for each in self._nodes)
        self.workers = services.options.jobs if services.options.jobs > 1 else slots
        self._homes: dict[Candidate, Node] = {}
        self._inputs: dict[str, Any] = {}

    def prefetch(self, candidates: Sequence[Candidate]) -> None:
        """Nothing is fetched ahead: which node will run a guess is not known."""

    def run(self, probes: Sequence[Probe]) -> Iterator[tuple[int, Run]]:
        waiting = list(range(len(probes)))
        running: dict[Any, tuple[int, Node]] = {}
        at_once = 1 if any(probe.exclusive for probe in probes) else self.workers
        failure: BisectError | None = None
        try:
            while running or (waiting and not failure):
                if self._services.stop.is_set():
                    raise Stopped
                while waiting and not failure and len(running) < at_once:
                    index = waiting.pop(0)
                    chosen = self._choose(probes[index], Counter(each for _, each in running.values()))
                    running[self._submit(probes[index], chosen)] = index, chosen
                for task in ray.wait(list(running), timeout=POLL_SECONDS)[0]:
                    index, where = running.pop(task)
                    answer = self._collect(task, where, probes[index])
                    if answer is None:
                        waiting.append(index)
                    elif isinstance(answer, BisectError):
                        failure = failure or answer
                    else:
                        yield index, answer
        finally:
            for task in running:
                ray.cancel(task)
        if failure:
            raise failure

    def _collect(self, task: Any, where: Node, probe: Probe) -> Run | BisectError | None:
        """None when the node was lost and the probe should run elsewhere."""
        try:
            answer: tuple[Run, list[node.Parcel]] | BisectError = ray.get(task)
        except RayTaskError as error:
            return Fault(f"A node of the cluster could not run a probe: {error.cause!r}.")
        except RayError:
            if where in self._nodes:
                self._nodes.remove(where)
                self._services.notify("A node of the cluster was lost, so its probes run on the others.")
            if probe.exclusive:
                return Fault("The node that took the timings was lost, and another's would not compare.")
            return None if self._nodes else Fault("Every node of the cluster was lost.")
        if isinstance(answer, BisectError):
            return answer
        node.unpack(self._services, answer[1])
        self._homes[probe.steps[-1].candidate] = where
        return answer[0]

    def _choose(self, probe: Probe, busy: Counter[Node]) -> Node:
        """The idlest node, and of those the one that has the environment. All timings come from one node."""
        if not self._nodes:
            raise Fault("Every node of the cluster was lost.")
        home = self._homes.get(probe.steps[-1].candidate)
        if probe.exclusive:
            return self._nodes[0]
        return min(self._nodes, key=lambda each: (busy[each] / max(each.gpus, 1), each != home))

    def _submit(self, probe: Probe, where: Node) -> Any:
        gpus = 0 if probe.device == "cpu" else where.gpus if probe.every_gpu or probe.exclusive else 1
        task = _run_probe.options(num_cpus=where.cpus if probe.exclusive else 1, num_gpus=gpus, **_on(where))
        for entry in {each.entry for each in probe.inputs} - self._inputs.keys():
            self._inputs[entry] = ray.put(node.archive_of(self._services.cache.root / entry))
        inputs = [self._inputs[each.entry] for each in probe.inputs]
        return task.remote(
            self._options, self._services.fetched, probe, node.pack(self._services, probe), *inputs
        )

    def _alike_nodes(self, device: Device) -> tuple[list[Node], Hardware, str]:
        """The largest group of nodes with the same hardware: a difference between nodes is no boundary."""
        alive = [(each["NodeID"], each["Resources"]) for each in ray.nodes() if each["Alive"]]
        nodes = [
            Node(name, has["CPU"], int(has.get("GPU", 0))) for name, has in alive if has.get("CPU", 0) >= 1
        ]
        nodes = sorted((each for each in nodes if each.gpus or device == "cpu"), key=lambda each: each.id)
        asked = [
            _describe.options(num_cpus=0, **_on(each)).remote(self._options, self._services.fetched)
            for each in nodes
        ]
        groups: dict[tuple[Hardware, str], list[Node]] = {}
        complaint = Fault(f"The cluster has no node with a {'GPU' if device == 'cuda' else 'CPU'} to offer.")
        for each, task in zip(nodes, asked, strict=True):
            try:
                answer = ray.get(task, timeout=ANSWER_SECONDS)
            except RayError:
                answer = Fault("The cluster's nodes do not answer: each needs this version of torchbisect.")
            if isinstance(answer, BisectError):
                complaint = Fault(str(answer))
            else:
                groups.setdefault(answer, []).append(each)
        if not groups:
            raise complaint
        (machine, sandbox), chosen = max(groups.items(), key=lambda group: len(group[1]))
        if len(chosen) < len(nodes):
            self._services.notify(
                f"Only {len(chosen)} of {len(nodes)} nodes are used: the rest differ or are not ready."
            )
        return chosen, machine, sandbox


def _on(where: Node) -> dict[str, Any]:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(where.id, soft=False), "max_retries": 0}


def _for_nodes(services: Services) -> Options:
    options = services.options
    given = services.histories.given.items()
    return options.but(
        ray=None,
        jobs=1,
        cache_dir=None,
        index_url=services.catalog.index_url,
        repo=tuple(
            f"{name}={where if ':' in where else Path(where).expanduser().resolve()}" for name, where in given
        ),
        profile=tuple(path.resolve() for path in options.profile),
    )


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if address != "auto" and not (host and port.isdigit() and int(port) < 2**16):
        raise BadInput(f"--ray cannot be {address!r}: give HOST:PORT, ray://HOST:PORT or auto.")
    try:
        if host:
            # Ray itself retries an address that refuses for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise Fault(f"The Ray cluster at {address} cannot be reached: {reason}.") from None
