"""menpofit, dlib and a ResNet, in their own environments. Nothing here imports aamjax or JAX.

    PEERS_PYTHON -m experiments.peers TASK JOB.npz

prints one JSON object. An experiment writes the job and reads the answer.
"""
