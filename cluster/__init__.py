"""Everything that uses Ray: connecting, actor pools, autoscaling, Ray Data and Ray tasks.

`actor_pool` sends requests to actors, and `actor_replacement` replaces a replica or a sandbox that is lost.
"""
