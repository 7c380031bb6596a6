import threading

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from aamjax.batching import Batched, in_threads, padded_batches


@pytest.mark.parametrize("count", [1, 5])
def test_a_batch_is_the_function_applied_to_each_row(count):
    rows = np.float32(np.arange(3 * count).reshape(count, 3))
    assert_allclose(Batched(lambda a, row: a * row.sum(), shared=1)(2.0, rows), 2 * rows.sum(1))


def test_threads_share_one_compilation_and_keep_their_order():
    chex.clear_trace_counter()
    double = Batched(chex.assert_max_traces(lambda x: 2 * x, n=1), shared=0)
    results = in_threads(lambda i: double(np.full(2, i, np.float32))[0], range(40))
    assert [int(x) for x in results] == list(range(0, 80, 2))


def test_threads_have_their_callers_precision():
    with jax.enable_x64():
        assert {x.dtype.name for x in in_threads(jnp.zeros, [1, 2])} == {"float64"}


def test_batched_lapack_calls_in_threads_do_not_deadlock():
    solve, done = Batched(lambda a: jnp.linalg.cholesky(a @ a.T), shared=0), []
    batch = np.tile(np.eye(96, dtype=np.float32), (64, 1, 1))
    worker = threading.Thread(
        target=lambda: done.extend(in_threads(lambda _: solve(batch).shape, range(200))),
        daemon=True,
    )
    worker.start()
    worker.join(120)
    assert len(done) == 200


def test_the_last_batch_is_padded():
    (_, first), (last, count) = padded_batches(np.arange(6), 4)
    assert (first, count, last.tolist()) == (4, 2, [4, 5, 4, 5])
