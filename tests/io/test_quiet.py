import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from napari_fcm.io.quiet import quietly


def test_threads_leave_the_filters_as_they_were():
    def work(number):
        with quietly():
            time.sleep(0.005 * number)
            warnings.warn("hidden", stacklevel=1)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        before = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(1, 5)))
        assert warnings.filters == before
