import psutil
import pytest

from aamjax.runtime import limits


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000",
                          "job/memory.max": "{}", "job/step/memory.max": "max"}),
        ("3:cpu,cpuacct:/docker/1\n2:memory:/docker/1",
         {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000",
          "memory/memory.limit_in_bytes": "{}"}),
    ],
)  # fmt: skip
def test_a_containers_limits_are_followed(tmp_path, monkeypatch, membership, files):
    (tmp_path / "own").write_text(membership)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(psutil.Process().memory_info().rss + 10**8))
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(limits, "_runnable", lambda: 64)
    assert limits.cores() == 2
    assert limits.free_memory() == pytest.approx(10**8, rel=0.3)


def test_a_slurm_jobs_limits_are_followed(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1")
    assert (limits.cores(), limits.free_memory()) == (1, 0)
