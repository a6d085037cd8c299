import numpy as np

from rocterm.model.code import CodeObject, KernelSymbol
from rocterm.model.records import MAX_QUEUES
from rocterm.sources.catalog import MAX_UNKNOWN_KERNELS, SHARED_QUEUE, UNKNOWN_KERNEL, Catalog


def code(symbol, base=0x1000, uri="memory://1"):
    return CodeObject(0, uri, kernels=(KernelSymbol(symbol, descriptor=0x40),), load_base=base)


def names(catalog, *addresses):
    keys = catalog.kernel_keys(np.array(addresses, np.uint64))
    kernels = {kernel.key: kernel.name for kernel in catalog.batch(1).kernels}
    return [kernels.get(key) for key in keys]


def test_a_kernel_is_named_once_and_keeps_its_key():
    catalog = Catalog()
    catalog.load(code("_Z3addPf"))
    assert names(catalog, 0x1040, 0x1040) == ["add(float*)"] * 2
    assert catalog.kernel_key(0x1040) == 0
    assert catalog.batch(2).kernels == ()


def test_both_sources_may_report_one_load():
    catalog = Catalog()
    assert catalog.load(code("a")) == catalog.load(code("a"))
    assert [each.id for each in catalog.batch(1).code_objects] == [1]


def test_a_name_outlives_its_unload_until_the_address_is_reused():
    catalog = Catalog()
    catalog.load(code("first"))
    catalog.unload(0x1000, time=5)
    assert names(catalog, 0x1040) == ["first"]
    catalog.load(code("second"))
    assert names(catalog, 0x1040) == ["second"]


def test_random_addresses_make_few_kernels():
    catalog = Catalog()
    found = names(catalog, *range(1, 10_000), 2**64 - 1)
    assert found[0] == f"{UNKNOWN_KERNEL} at 0x1"
    assert len(set(found)) == MAX_UNKNOWN_KERNELS + 1


def test_a_queue_that_reuses_an_id_is_a_new_queue():
    catalog = Catalog()
    first = catalog.queue(7, gpu=1)
    catalog.queue(7, destroyed=True)
    assert catalog.queue(7).key == first.key + 1
    assert [(each.gpu, each.destroyed) for each in catalog.batch(1).queues] == [(1, True), (None, False)]


def test_queues_past_the_limit_share_a_row_that_says_so():
    catalog = Catalog()
    last = [catalog.queue(number) for number in range(MAX_QUEUES + 10)][-1]
    assert (last.key, last.blind_spot) == (MAX_QUEUES - 1, SHARED_QUEUE)


def test_nothing_is_left_after_an_exec():
    catalog = Catalog()
    catalog.load(code("a"))
    catalog.queue(1)
    catalog.retire(time=9)
    batch = catalog.batch(9)
    assert (batch.code_objects[0].unloaded_at, batch.queues[0].destroyed) == (9, True)
