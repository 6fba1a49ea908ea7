"""How many jobs a cluster can hold, and what share of a GPU each gets."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from tune_hmc.learners.device import GIB
from tune_hmc.search.request import Request
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_yaml

# Few, because Tune reuses a worker process only for an identical request.
SHARES = (0.125, 0.25, 0.5, 1.0)
ASSUMED_GPU_MEMORY = 16.0
LAUNCHER_CONFIG = Path("~/ray_bootstrap_config.yaml")  # the copy of cluster.yaml that `ray up` leaves on the head
GPU_MEMORY_LABEL = "tune-hmc/gpu-memory-gib"
NO_WORKER = (
    "No worker is up; `ray status` shows launches that fail. On AWS, a new account's quota of "
    '"All G and VT Spot Instance Requests" is 0: ask for more under Service Quotas.'
)


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float = 0
    cards_work: bool = True

    def slots(self, cpus: int, gpu_share: float) -> int:
        by_cpu = int(self.cpus // cpus)
        return min(by_cpu, int(self.gpus) * int(1 / gpu_share + 1e-6)) if gpu_share else by_cpu


@dataclass
class Capacity:
    declared: list[Node] = field(default_factory=list)
    """The workers that an autoscaler can start, whether or not they run."""
    alive: list[Node] = field(default_factory=list)
    gpu_memory: float | None = None
    """Of the smallest card, in GiB."""
    max_cpus: int | None = None
    """That all trials together may use."""
    n_gpus_held: float = 0
    """Also those of the nodes that get no jobs."""
    has_exclusive_cards: bool = False

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self.declared + self.alive if node.cpus]

    @property
    def has_gpus(self) -> bool:
        return any(node.gpus and node.cards_work for node in self.nodes)

    def slots(self, cpus: int, gpu_share: float) -> int:
        slots = max(sum(node.slots(cpus, gpu_share) for node in nodes) for nodes in (self.declared, self.alive))
        return min(slots, self.max_cpus // cpus) if self.max_cpus else slots

    def gpu_share(self, peak_bytes: float | None, request: Request) -> float:
        """`peak_bytes` is None for a learner that has no use for a GPU."""
        if peak_bytes is None:
            return 0.0
        if self.has_exclusive_cards and self.has_gpus and request.gpus_per_trial != 0:
            return 1.0
        if request.gpus_per_trial is not None or not self.has_gpus:
            return request.gpus_per_trial or 0.0
        # A share smaller than the cores can fill would only leave memory unused.
        fillable = max(node.slots(request.trial_cpus, 0) / node.gpus for node in self.nodes if node.gpus)
        needed = peak_bytes / ((self.gpu_memory or ASSUMED_GPU_MEMORY) * GIB)
        return next((share for share in SHARES if share >= needed and 2 * share * fillable > 1), 1.0)

    def check(self, cpus: int, gpu_share: float) -> None:
        if not self.slots(cpus, gpu_share):
            largest = max(self.nodes, key=lambda node: (node.gpus, node.cpus))
            raise InputError(
                f"no node can hold a trial of {describe(cpus, gpu_share)}: the largest has {largest.cpus:g} CPUs and "
                f"{largest.gpus:g} GPUs. Lower --cpus-per-trial or --gpus-per-trial, or declare workers that can "
                "still start with --max-workers, --worker-cpus and --worker-gpus."
            )


def describe(cpus: int, gpu_share: float) -> str:
    return f"{cpus} CPU" + (f" and {gpu_share:g} GPU" if gpu_share else "")


def declared_capacity(request: Request) -> Capacity:
    """From the flags, or else from the file that launched this cluster."""
    if request.max_workers or request.worker_cpus or request.worker_gpus is not None:
        if not (request.cluster_address and request.max_workers):
            raise InputError("declaring workers needs --address and --max-workers")
        gpus = int(request.gpu_memory is not None) if request.worker_gpus is None else request.worker_gpus
        worker = Node(request.worker_cpus or 4 * max(1, gpus), gpus)
        return Capacity([worker] * request.max_workers, gpu_memory=request.gpu_memory, max_cpus=request.cpus)
    is_launched = request.cluster_address and LAUNCHER_CONFIG.expanduser().is_file()
    capacity = launcher_capacity(LAUNCHER_CONFIG.expanduser()) if is_launched else Capacity()
    return replace(capacity, gpu_memory=request.gpu_memory or capacity.gpu_memory, max_cpus=request.cpus)


def is_billed_by_aws(request: Request) -> bool:
    path = LAUNCHER_CONFIG.expanduser()
    return bool(request.cluster_address) and path.is_file() and read_yaml(path).get("provider", {}).get("type") == "aws"


def launcher_capacity(path: Path) -> Capacity:
    config = read_yaml(path)
    workers = []
    memories = []
    for name, kind in config.get("available_node_types", {}).items():
        resources = kind.get("resources") or {}
        if name != config.get("head_node_type") and resources.get("CPU"):
            workers += [Node(resources["CPU"], resources.get("GPU", 0))] * kind.get("max_workers", 0)
            memories += [float(memory)] if (memory := kind.get("labels", {}).get(GPU_MEMORY_LABEL)) else []
    return Capacity(workers[: config.get("max_workers")], gpu_memory=min(memories, default=None))
