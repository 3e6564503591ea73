"""Runs a batch script as a job of two nodes, which are real Ray nodes here. Prints how plan.yaml ends."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

import stagewise

# The second node is late. Each step notes its process, so that it can be ended as Slurm would.
SRUN = """
echo $$ >>steps
while [[ $1 == --* ]]; do
    case $1 in
    --nodelist=node1) ;;
    --exclude=node1) sleep 10 && joining=(python "$JOINING") ;;
    --nodelist=* | --exclude=*) exit 1 ;;
    esac
    shift
done
exec "${joining[@]}" "$@" --num-cpus=1 --num-gpus=1 --object-store-memory=100000000 >>steps.log 2>&1
"""

os.mkdir("bin")
for name, body in ("srun", SRUN), ("hostname", "echo 127.0.0.1"):
    Path("bin", name).write_text(f"#!/usr/bin/env bash\n{body}")
    Path("bin", name).chmod(0o755)
job = {"SLURM_JOB_NUM_NODES": "2", "SLURMD_NODENAME": "node1", "RAY_TMPDIR": tempfile.mkdtemp()}
job["JOINING"] = str(Path(__file__).with_name("joining.py"))
job["PATH"] = f"{os.path.abspath('bin')}:{os.environ['PATH']}"
try:
    subprocess.run(["bash", sys.argv[1], "plan.yaml"], env=os.environ | job, check=True, timeout=600)
finally:
    for step in filter(psutil.pid_exists, map(int, Path("steps").read_text().split())):
        for process in [psutil.Process(step), *psutil.Process(step).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
print(json.dumps(stagewise.status("run").details["states"]))
