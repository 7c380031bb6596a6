"""Run one peer task, given as ``peer:task``, and print its result."""

import importlib
import json
import sys

import numpy as np

if __name__ == "__main__":
    module, task = sys.argv[1].split(":")
    run = getattr(importlib.import_module(f"experiments.peers.{module}_tasks"), task)
    print(json.dumps(run(dict(np.load(sys.argv[2])))))
