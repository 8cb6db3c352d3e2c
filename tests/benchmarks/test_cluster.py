"""A local load into PostgreSQL beside the same load on one and on two workers of a local cluster.

The workers share this machine's cores with the server, so this shows what a cluster costs and how
little is left for the client, and not what more machines gain.
"""

import statistics
from pathlib import Path

import psutil

from tests.benchmarks.loading.tables import markdown
from tests.benchmarks.timing import Contender
from tests.support.cluster import LocalCluster
from tests.support.commands import COMMAND
from tests.support.servers import run_sql
from tunelab import api

ROWS, ROUNDS = 1_000_000, 3
CONTENT = "SELECT count(*), sum(hashtext(orders::text)::bigint) FROM orders"


def cpu_seconds(cluster):
    processes = [cluster.scheduler, *cluster.workers.values()]
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def test_workers_beside_a_local_load(benchmark, postgres_url, capsys):
    api.generate("orders", ROWS, "orders.csv")
    api.load("orders.csv", postgres_url, "orders")
    expected = run_sql(postgres_url, CONTENT)
    assert expected[0][0] == ROWS
    load = [*COMMAND, "load", "orders.csv", "--target", postgres_url, "--table", "orders"]
    with LocalCluster(workers=2) as cluster:
        on_cluster = [*load, "--scheduler", cluster.address, "--set"]
        contenders = {
            "local": Contender(load),
            "local, 2 writers": Contender([*load, "--set", "writers=2"]),
            "1 worker": Contender([*on_cluster, "workers=1"]),
            "2 workers": Contender([*on_cluster, "workers=2"]),
        }
        cluster_cpu = {name: [] for name in contenders}

        def one_round():
            for name, contender in contenders.items():
                run_sql(postgres_url, "TRUNCATE orders", "CHECKPOINT")
                before = cpu_seconds(cluster)
                contender.run()
                cluster_cpu[name].append(cpu_seconds(cluster) - before if "work" in name else 0)
                assert run_sql(postgres_url, CONTENT) == expected

        benchmark.pedantic(one_round, rounds=ROUNDS)
    Path("orders.csv").unlink()
    local = contenders["local"]
    ratios = {
        name: (
            local.median / each.median,
            each.median_cpu / local.median_cpu,
            (each.median_cpu + statistics.median(cluster_cpu[name])) / local.median_cpu,
        )
        for name, each in contenders.items()
    }
    benchmark.extra_info.update(ratios)
    rows = [
        [name, f"{contenders[name].median:.2f}", *(f"{ratio:.2f}x" for ratio in figures)]
        for name, figures in ratios.items()
    ]
    headings = [f"{ROWS:,} rows", "seconds", "speed", "client CPU", "CPU with the cluster's"]
    with capsys.disabled():
        print("\n" + markdown(headings, rows))
