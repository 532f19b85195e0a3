import os
import re


def request(project):
    """The megabytes and minutes that a dry run shows for reading the corpus."""
    block = project.run("-n").output.partition("rule read_corpus:")[2]
    return tuple(int(re.search(rf"\b{name}=(\d+)", block)[1]) for name in ("mem_mb", "runtime"))


def test_memory_and_time_requests_follow_the_size_of_the_input(project):
    """The rule asks for 600 MB and 10 minutes, and 1,024 MB and 30 minutes more a gigabyte."""
    assert request(project) == (601, 11)
    os.truncate(project / "a.jsonl", 2 * 2**30)
    assert request(project) == (2648, 70)
