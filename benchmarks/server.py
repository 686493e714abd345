"""Compare `treeheap serve` with in-process translation: throughput, added latency and overload.

    python benchmarks/server.py RUN SOURCES.txt [--threads 1] [--seconds 20]

Starts its own server on a free loopback port. Leave one core free for the load generator. Linux only.
"""

import argparse
import asyncio
import json
import logging
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import treeheap
from treeheap.server.options import DEFAULT_MAX_PENDING

CLIENT_COUNT = 32
LATENCY_SAMPLE_SIZE = 200
OVERLOAD_FACTOR = 10


class Server(NamedTuple):
    pid: int
    port: int
    source: str
    target: str


class Client:
    """A minimal keep-alive HTTP client, so that the load generator takes little CPU time."""

    def __init__(self, server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._server, self._reader, self._writer = server, reader, writer

    async def translate_text(self, text: str) -> tuple[int, str | None]:
        """Return the status code and the translation."""
        body = json.dumps({"q": text, "source": self._server.source, "target": self._server.target})
        self._writer.write(
            "POST /translate HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await self._reader.readuntil(b"\r\n\r\n")
        content = await self._reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        return int(head.split()[1]), json.loads(content).get("translatedText")


@asynccontextmanager
async def connect_client(server: Server) -> AsyncIterator[Client]:
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    try:
        yield Client(server, reader, writer)
    finally:
        writer.close()


@contextmanager
def start_server(run: Path, threads: int) -> Iterator[Server]:
    command = [sys.executable, "-m", "treeheap", "serve", str(run), "--port", "0", "--threads", str(threads)]
    with subprocess.Popen([*command, "--device", "cpu"], stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if match := re.fullmatch(r"Serving (\S+) to (\S+) at http://127\.0\.0\.1:(\d+)/\n", line):
                    yield Server(process.pid, int(match[3]), match[1], match[2])
                    return
                print(line, end="", file=sys.stderr)
            raise SystemExit("the server did not start")
        finally:
            process.terminate()


def get_resident_megabytes(pid: int) -> int:
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def get_cpu_seconds(pid: int) -> float:
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


async def translate_concurrently(server: Server, lines: list[str]) -> list[str | None]:
    """Send one line per request from `CLIENT_COUNT` clients, each waiting for its response."""
    outputs: list[str | None] = [None] * len(lines)
    indices = iter(range(len(lines)))

    async def run_client() -> None:
        async with connect_client(server) as client:
            for index in indices:
                _, outputs[index] = await client.translate_text(lines[index])

    await asyncio.gather(*(run_client() for _ in range(CLIENT_COUNT)))
    return outputs


async def measure_throughput(
    server: Server, translator: treeheap.Translator, lines: list[str], repeats: int
) -> float:
    """Print the median rates of alternating passes, and return the server's, in lines per second."""
    batch_rates, server_rates = [], []
    batch_cpu_seconds, server_cpu_start = 0.0, get_cpu_seconds(server.pid)
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        expected = translator.translate(lines)
        batch_cpu_seconds += time.process_time() - cpu_start
        middle = time.perf_counter()
        outputs = await translate_concurrently(server, lines)
        batch_rates.append(len(lines) / (middle - start))
        server_rates.append(len(lines) / (time.perf_counter() - middle))
        if outputs != expected:
            raise SystemExit("the server's translations differ from those of `translate`")
    batch_rate, server_rate = statistics.median(batch_rates), statistics.median(server_rates)
    cpu_ratio = batch_cpu_seconds / (get_cpu_seconds(server.pid) - server_cpu_start)
    print(
        f"Throughput: translate {batch_rate:.0f} lines/s, {CLIENT_COUNT} clients {server_rate:.0f} lines/s "
        f"({server_rate / batch_rate:.0%}; {cpu_ratio:.0%} per CPU second), identical text"
    )
    return server_rate


async def measure_latency(server: Server, translator: treeheap.Translator, lines: list[str]) -> None:
    direct_seconds, server_seconds = [], []
    for line in lines:
        start = time.perf_counter()
        translator.translate([line])
        direct_seconds.append(time.perf_counter() - start)
    async with connect_client(server) as client:
        for line in lines:
            start = time.perf_counter()
            await client.translate_text(line)
            server_seconds.append(time.perf_counter() - start)
    added = statistics.median(b - a for a, b in zip(direct_seconds, server_seconds, strict=True))
    direct = statistics.median(direct_seconds)
    print(f"Latency: translate {1000 * direct:.1f} ms, and one client adds {1000 * added:.2f} ms (medians)")


async def measure_overload(server: Server, lines: list[str], capacity: float, seconds: int) -> None:
    """Offer `OVERLOAD_FACTOR` times both the server's rate and its limit on pending requests."""
    client_count = OVERLOAD_FACTOR * DEFAULT_MAX_PENDING
    interval = client_count / (OVERLOAD_FACTOR * capacity)
    texts, statuses, start = cycle(lines), Counter[int](), time.perf_counter()

    async def run_client(index: int) -> None:
        due_time = start + interval * index / client_count
        await asyncio.sleep(due_time - time.perf_counter())
        async with connect_client(server) as client:
            while time.perf_counter() < start + seconds:
                status, _ = await client.translate_text(next(texts))
                statuses[status] += 1
                due_time += interval
                await asyncio.sleep(min(due_time, start + seconds) - time.perf_counter())

    clients = asyncio.gather(*map(run_client, range(client_count)))
    megabytes = [get_resident_megabytes(server.pid)]
    for _ in range(5):
        await asyncio.sleep(seconds / 5)
        megabytes.append(get_resident_megabytes(server.pid))
    await clients
    rate = statuses.total() / seconds
    print(f"Overload: {rate:.0f} requests/s ({rate / capacity:.1f}x capacity), statuses {dict(statuses)}")
    print(f"Resident MB, before and every {seconds / 5:g} s: {megabytes}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("sources", type=Path, help="a UTF-8 text file with one source per line")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5, help="the number of throughput passes")
    parser.add_argument("--seconds", type=int, default=20, help="the duration of the overload; 0 skips it")
    arguments = parser.parse_args()
    logging.getLogger("treeheap").setLevel(logging.ERROR)
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))

    lines = [line.strip() for line in arguments.sources.read_text(encoding="utf-8").splitlines()]
    translator = treeheap.load(arguments.run, threads=arguments.threads, device="cpu")
    with start_server(arguments.run, arguments.threads) as server:
        translator.translate(lines[:CLIENT_COUNT])  # warm up both
        await translate_concurrently(server, lines[:CLIENT_COUNT])
        capacity = await measure_throughput(server, translator, lines, arguments.repeats)
        await measure_latency(server, translator, lines[:LATENCY_SAMPLE_SIZE])
        if arguments.seconds:
            await measure_overload(server, lines, capacity, arguments.seconds)


if __name__ == "__main__":
    asyncio.run(main())
