"""Submits plan.yaml to a new head, removes its inputs, and prints how the sweep ends."""

import json
import os
import tempfile
import time
from pathlib import Path

import ray
from ray.job_submission import JobSubmissionClient

import stagewise

# Otherwise the job would look for the last head that was started on this machine.
os.environ["RAY_TMPDIR"] = tempfile.mkdtemp()
url = "http://" + ray.init("local", include_dashboard=True, log_to_driver=False).dashboard_url
job = stagewise.run("plan.yaml", detach=True, address=url, out=os.path.abspath("run")).details["job"]
for file in [*Path().glob("*.jsonl"), *Path().glob("*.py")]:
    file.unlink()
client = JobSubmissionClient(url)
while not client.get_job_status(job).is_terminal():
    time.sleep(1)
print(client.get_job_logs(job))
print(json.dumps(stagewise.status("run").details["states"]))
