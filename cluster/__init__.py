"""Everything that uses Ray: connecting, actor pools, autoscaling, Ray Data and Ray tasks."""
