"""Where the work runs: Ray, replicas, engines and sandbox actors."""
