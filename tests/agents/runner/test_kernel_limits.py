from forgebot_agents.runner.kernel_limits import KernelLimits


def test_only_a_limit_that_is_set_and_newly_hit_is_named(tmp_path):
    def write(**files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(f"{text}\n")

    write(memory_max=200 * 2**20, memory_events="max 7\noom 1\noom_kill 1")
    write(pids_max="max", pids_events="max 0")
    limits = KernelLimits(tmp_path)
    write(memory_events="max 90\noom 1\noom_kill 1", pids_events="max 1")
    assert limits.passed() is None
    write(pids_max=60)
    assert limits.passed() == "60 processes"
    write(memory_events="max 90\noom 2\noom_kill 2")
    assert limits.passed() == "200 MiB of memory"
    assert KernelLimits(None).passed() is None
