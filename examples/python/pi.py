"""Estimates pi with an allreduce of a NumPy array.

tutti run -n 4 python pi.py
"""

import numpy as np

import tutti

POINTS = 100_000

world = tutti.Communicator.from_launcher()
points = np.random.default_rng(world.rank).random((POINTS, 2))
share_in_circle = np.array((np.square(points).sum(axis=1) < 1).mean())
world.allreduce(share_in_circle, op="avg")
if world.rank == 0:
    print(f"pi is about {4 * share_in_circle:.2f}, by {world.last_call().schedule}")
