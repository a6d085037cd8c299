from rocterm.process.handle import Process
from rocterm.sources.bypass import BYPASSES, BypassLookout
from rocterm.sources.catalog import Catalog
from rocterm.sources.watch import WatchSource


def test_kernels_on_a_queue_that_no_engine_knows_are_missed_and_the_runtimes_own_packets_are_not(
    start_target,
):
    target = start_target()
    target.launch("alpha")
    target.sync()
    with Process(target.pid) as process:
        catalog = Catalog()
        lookout = BypassLookout(WatchSource(process, catalog), catalog)
        lookout.look()
        target.load(memory=True)  # which sends packets down the runtime's own queue
        target.launch("gamma", count=30)
        target.sync()
        assert [lookout.look().missed for _ in range(3)] == [0, 30, 0]
    assert [queue.blind_spot for queue in catalog.queues if queue.blind_spot] == [BYPASSES]
