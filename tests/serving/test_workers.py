import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import psutil

from tests.jobs import until
from tlstream import save


def test_workers_answer_on_one_port_add_up_their_counts_and_end_with_a_killed_server(launch, stamped, tmp_path):
    save(stamped(1), tmp_path)
    server, client = launch(tmp_path, "--workers", "2")

    def workers():
        children = psutil.Process(server.pid).children()
        return [child for child in children if any(c.laddr.port == client.port for c in child.net_connections())]

    both = until(lambda: len(found := workers()) == 2 and found)
    # Each is held in turn, for less than the time after which it would be replaced, so that the other must answer.
    for held in both:
        held.suspend()
        with ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(lambda _: client("/predict", [{"x": 1}]).json, range(20)))
        held.resume()
        assert {reply["predictions"][0]["prediction"] for reply in replies} == {"high 1"}
    assert re.search(rb"^tlstream_predicted_rows_total 40\.0$", client("/metrics").body, re.MULTILINE)

    def is_renewed():
        kept.request("GET", "/metrics")
        with kept.getresponse() as reply:
            return reply.read() and reply.will_close

    # Otherwise connections that one worker accepted together would leave the other idle.
    with closing(HTTPConnection("127.0.0.1", client.port)) as kept:
        until(is_renewed, seconds=20)
    server.send_signal(signal.SIGKILL)
    until(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in both))
