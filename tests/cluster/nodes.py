"""Start a Ray head and two worker nodes, print how to reach them, and keep them until standard input closes.

Each line of input adds a node, as an autoscaler would.

A process of its own, because Ray takes its settings from the environment at import and hands that on to its nodes.
"""

import json
import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    small = {"num_gpus": 0, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    dashboard, agent = map(int, sys.argv[1:3])
    cluster = Cluster()
    try:
        cluster.add_node(
            num_cpus=0,
            include_dashboard=True,
            dashboard_host="127.0.0.1",
            dashboard_port=dashboard,
            dashboard_agent_listen_port=agent,
            _system_config={"health_check_period_ms": 1000, "health_check_initial_delay_ms": 1000},
            **small,
        )
        workers = [cluster.add_node(num_cpus=1, dashboard_agent_listen_port=0, **small) for _ in range(2)]
        raylets = [node.all_processes["raylet"][0].process.pid for node in workers]
        print("nodes", json.dumps({"address": cluster.address, "raylets": raylets}), flush=True)
        for _ in sys.stdin:
            cluster.add_node(num_cpus=1, dashboard_agent_listen_port=0, **small)
    finally:
        cluster.shutdown()
