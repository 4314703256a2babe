"""From a batch's place in its files to its variables, in one turn on the device."""

from functools import partial

import numpy as np

from mdflow.analyses.base import Batch
from mdflow.analyses.pressure.rounding_bias import with_measured_bias
from mdflow.backends.protocol import Backend
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import Sums
from mdflow.physics.partition.summation import Summation, make_evaluator
from mdflow.pipeline.plan import Plan
from mdflow.pipeline.stages import Made, Results, Stages


class Pipeline:
    """A plan on a device. Threads may share it."""

    @np.errstate(all="ignore")
    def __init__(self, backend: Backend, plan: Plan) -> None:
        plan = with_measured_bias(plan, partial(Pipeline, backend))
        self._backend, self._plan, self._stages = backend, plan, Stages(backend, plan)
        self._summers = {summation.name: make_evaluator(backend, summation) for summation in plan.summations}
        self._constrainers = [each.constrainer(backend, None) for each in plan.analyses if each.uses_constraints]

    def __call__(self, index: FrameIndex, frames: Frames | None = None) -> Results:
        """Evaluate these frames, which are read unless they are given."""
        frames = frames or self._plan.read(index, self._backend)
        with np.errstate(all="ignore"), self._backend.stream():
            made = self._evaluate(self._stages.prepare(frames, index))
        return self._stages.results(made, index)

    def _evaluate(self, batch: Batch) -> Made:
        batch.summer = self._sum
        self._stages.complete(batch)
        batch.outputs |= {piece.name: piece.values for constrain in self._constrainers for piece in constrain(batch)}
        return self._stages.finish(batch)

    def _sum(self, summation: Summation, batch: Batch) -> Sums:
        return self._summers[summation.name](self._stages.view(summation, batch))
