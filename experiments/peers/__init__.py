"""menpofit and dlib, timed in their own environment. Nothing here imports aamjax or JAX.

    PEERS_PYTHON -m experiments.peers TASK JOB.npz

prints one JSON object. ``experiments.benchmark`` writes the job and reads the answer.
"""
