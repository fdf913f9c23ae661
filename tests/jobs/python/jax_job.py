"""Profiles five steps of JAX on the CPU: jax_job.py FOLDER."""

import sys

import jax
import jax.numpy as jnp


def loss(weights, x):
    hidden, _ = jax.lax.scan(lambda hidden, layer: (jnp.tanh(hidden @ layer), None), x, weights)
    return (jax.nn.softmax(hidden) ** 2).mean()


@jax.jit
def update(weights, x):
    return weights - 0.1 * jax.grad(loss)(weights, x)


x = jnp.ones((64, 128))
weights = update(jnp.ones((3, 128, 128)) / 100, x).block_until_ready()
with jax.profiler.trace(sys.argv[1], create_perfetto_trace=True):
    for step in range(5):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            weights = update(weights, x).block_until_ready()
