"""Runs a Ray cluster of two nodes on loopback: prints its address, and kills a node on reading a line."""

import sys
from unittest import mock

import ray._private.node
from ray.cluster_utils import Cluster

if __name__ == "__main__":
    # Even with the dashboard and usage statistics off, Ray's API server asks the clouds' metadata
    # addresses where it is running. Nothing here needs that server.
    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
        cluster = Cluster(enable_token_auth=False)
        cluster.add_node(**node, include_dashboard=False, no_monitor=True)
        doomed = cluster.add_node(**node)
    try:
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(doomed, allow_graceful=False)
    finally:
        cluster.shutdown()
