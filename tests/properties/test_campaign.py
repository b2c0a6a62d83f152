"""A slice of the fault campaign."""

from benchmarks.campaign import campaign


async def test_random_faults_cause_no_wrong_shape_repeated_effect_passed_budget_hang_or_stray_process():
    report = await campaign(range(22))
    assert report.violations == []
    assert report.endings["done"]
    assert all(report.faults[part] for part in ("provider", "tool", "disk"))
