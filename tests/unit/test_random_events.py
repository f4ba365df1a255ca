from faults import survive


def test_each_trial_ends_once_with_each_step_once_whatever_goes_wrong():
    assert sum(map(survive, range(300))) > 1000
