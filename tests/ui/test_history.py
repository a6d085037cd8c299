import pytest

from rocterm.model.batch import Batch
from rocterm.model.job import JobFrame
from rocterm.model.target import Depth
from rocterm.model.units import SECOND
from rocterm.ui import cells
from rocterm.ui.stage import Stager
from tests.support.batches import T0, dispatches, frame_of, opening


@pytest.mark.parametrize("depth", [Depth.FILE, Depth.TRACE])
def test_a_queue_looks_idle_only_while_no_kernel_runs(depth):
    long_kernel = dispatches([T0 + SECOND // 2], 5 * SECOND)
    frame = frame_of(opening(depth=depth), Batch(T0 + 10 * SECOND, long_kernel))
    (scene,) = Stager().stage(JobFrame((frame,))).scenes
    assert [cells.history(scene, [queue], 10).text for queue in (0, 1)] == ["▁▁▁▁▁▆····", "·" * 10]
