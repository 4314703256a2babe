"""The loading of a job on a worker's device, and again on another GPU if the first one fails."""

import socket
import threading
from functools import partial

from distributed import Worker

from mdflow.backends.cuda.driver import Gpu, compiler_fault, find_gpus, is_gpu_taken, use_gpu
from mdflow.execution.cluster.gpus import Claim, claim_gpu
from mdflow.model.errors import RunError
from mdflow.pipeline.runner import JobRunner, WorkerJob


class GpuFailure(RunError):
    """The report of a worker that has given up a GPU. The task may succeed on another GPU."""

    def __init__(self, gpu: str, cause: str, worker: str, has_moved: bool) -> None:
        super().__init__(gpu, cause, worker, has_moved)
        self.gpu = gpu
        """The name of the GPU and of its host."""
        self.cause = cause
        self.worker = worker
        """The worker's address."""
        self.has_moved = has_moved
        """Whether the worker has found another GPU, and so can still take tasks."""

    def __str__(self) -> str:
        return f"{self.gpu} cannot be used, because {self.cause}"

    @property
    def warning(self) -> str:
        """The message for the user if other GPUs can do the work."""
        return f"going on without {self.gpu}, because {self.cause}"


class JobLoader:
    """The holder of a job's runner on one worker, which loads it when a task first needs it. Threads may share it."""

    def __init__(self, job: WorkerJob, host_memory: int, worker: Worker | None, *, is_lazy: bool = False) -> None:
        """Prepare to load the job. `worker` is None if Dask runs the tasks in local threads.

        A worker whose GPU fails moves only to a GPU without workers, since the client can give its tasks to the others.
        The tasks of a lazy job have to be done where they are, so its workers move to any GPU.
        """
        self._job, self._host_memory, self._worker, self._is_lazy = job, host_memory, worker, is_lazy
        self._lock = threading.RLock()
        self._runner: JobRunner | None = None
        self._claim: Claim | None = None
        self._failures: dict[Gpu, GpuFailure] = {}

    def switch_to(self, job: WorkerJob) -> None:
        """Serve the run's next job from now on. It is loaded anew only if more than its frames differ."""
        with self._lock:
            self._job = job
            if self._runner and not self._runner.take_over(job):
                self._runner = None

    def load(self) -> JobRunner:
        """Return the job's runner, and make its GPU current in this thread.

        This method and the runner raise `GpuFailure` if the GPU is full or cannot be used for another reason.
        """
        with self._lock:
            if self._job.device == "cpu":
                self._runner = self._runner or JobRunner(self._job, self._host_memory)
                return self._runner
            if not (self._claim or self._failures):
                self._claim = self._claim_untried_gpu(may_share=True)
            if not self._claim:
                last = [*self._failures.values()][-1]
                raise GpuFailure(*last.args)
            gpu, sharers = self._claim
            if not self._runner and (fault := compiler_fault(gpu)):
                raise self._give_up(gpu, fault)
            try:
                use_gpu(gpu)
                self._runner = self._runner or self._load_on(gpu, sharers)
            except Exception as error:
                if isinstance(error, GpuFailure) or not is_gpu_taken(error):
                    raise
                cause = f"it is full, or another program has it for itself ({str(error).strip().rstrip('.')})"
                raise self._give_up(gpu, cause) from None
            return self._runner

    def _load_on(self, gpu: Gpu, sharers: int) -> JobRunner:
        if self._worker:  # Its own thread frees the job in the end, which must not make it open another GPU.
            self._worker.loop.add_callback(use_gpu, gpu)
        return JobRunner(self._job, self._host_memory, sharers, partial(self._give_up, gpu))

    def _give_up(self, gpu: Gpu, cause: str) -> GpuFailure:
        """Stop using a GPU, move to another if possible, and return the error for the task that has found the fault."""
        with self._lock:
            if gpu not in self._failures:
                # The tasks of a span pass on arrays in the GPU's memory, which another GPU could not read.
                can_move = not (self._runner and self._job.span_frames)
                self._runner = None
                self._claim = self._claim_untried_gpu(may_share=self._is_lazy, failed=gpu) if can_move else None
                address = self._worker.address if self._worker else ""
                name = f"{gpu} on {socket.gethostname()}"
                self._failures[gpu] = GpuFailure(name, cause, address, bool(self._claim))
            return GpuFailure(*self._failures[gpu].args)

    def _claim_untried_gpu(self, may_share: bool, failed: Gpu | None = None) -> Claim | None:
        gpus = [gpu for gpu in find_gpus() if gpu != failed and gpu not in self._failures]
        if self._worker:
            return claim_gpu(self._worker, gpus, may_share=may_share)
        return Claim(gpus[0], 1) if gpus else None
