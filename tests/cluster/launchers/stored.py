"""Starts SeaweedFS, fills a bucket, runs plan.yaml from and to it, and prints what came of that."""

import json
import os
import subprocess
import sys
import time

import pyarrow.dataset
from pyarrow import fs

import stagewise

os.mkdir("store")
serve = [
    "weed",
    "server",
    "-s3",
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-dir=store",
    "-master.volumeSizeLimitMB=64",
]
with subprocess.Popen(
    [*serve, "-master.telemetry=false"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
) as server:
    try:
        store = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
        for _ in range(90):
            try:
                store.create_dir("bucket/texts")
                break
            except OSError:
                time.sleep(1)
        for source, target in (
            (sys.argv[1], "models/step-1"),
            ("adapter", "adapter"),
            ("texts.jsonl", "texts/a.jsonl"),
        ):
            fs.copy_files(os.path.abspath(source), f"bucket/{target}", destination_filesystem=store)
        sweep = stagewise.run("plan.yaml", out="s3://bucket/run")
        print(sweep.notes)
        outcome = {
            "states": sweep.details["states"],
            "again": stagewise.status("s3://bucket/run").details["states"],
        }
        with store.open_output_stream("bucket/adapter/adapter_model.safetensors") as stream:
            stream.write(b"other weights")
        outcome["changed"] = stagewise.run("plan.yaml", out="s3://bucket/run", dry_run=True).details["states"]
        outcome["samples"] = pyarrow.dataset.dataset("bucket/run/samples", filesystem=store).count_rows()
        for file in store.get_file_info(fs.FileSelector("bucket/run", recursive=True)):
            if file.is_file:
                os.makedirs("copy", exist_ok=True)
                fs.copy_files(file.path, os.path.abspath(f"copy/{file.base_name}"), source_filesystem=store)
        print(json.dumps(outcome))
    finally:
        server.kill()
