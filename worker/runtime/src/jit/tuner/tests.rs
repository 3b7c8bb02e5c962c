use super::*;

/// A tuner whose likeliest code has run twice, on 2²⁵ cells each time.
fn after(seconds: [f64; 2]) -> Tuner {
    let mut tuner = Tuner::new(String::new(), (), vec!["likeliest".into(), "rival".into()]);
    tuner.patience = Patience::Watchful;
    let cells = f64::from(1 << 25);
    for time in seconds {
        assert!(!tuner.has_outlasted_patience());
        tuner.heat += 1 << 25;
        tuner.candidates[0].started += 1;
        assert!(tuner.awaits_times());
        tuner.record(0, time / cells, cells);
        assert!(!tuner.awaits_times());
    }
    tuner
}

#[test]
fn slow_code_ends_the_patience_after_two_launches() {
    assert!(after([0.08, 0.078]).has_outlasted_patience());
}

#[test]
fn watched_code_waits_for_the_time_of_the_level_below() {
    let mut tuner = after([0.08, 0.078]);
    tuner.phase = Phase::Tuning;
    assert!(tuner.awaits_times());
    tuner.compare_with(Some(Below { time: 1e-11, hope: 1e-11 }));
    assert!(!tuner.awaits_times());
}

#[test]
fn code_is_losing_until_one_candidate_keeps_up() {
    let mut tuner = after([0.08, 0.078]);
    assert!(!tuner.is_losing());
    tuner.compare_with(Some(Below { time: 1e-11, hope: 1e-11 }));
    assert!(tuner.is_losing());
    tuner.record(1, 1e-11, 1e9);
    assert!(!tuner.is_losing());
}

#[test]
fn code_gives_way_to_a_level_below_that_may_yet_win() {
    let mut tuner = after([0.08, 0.078]);
    tuner.record(1, 8e-12, 1e9);
    tuner.compare_with(Some(Below { time: 1e-11, hope: 5e-12 }));
    assert!(tuner.is_losing());
    tuner.compare_with(Some(Below { time: 9e-12, hope: 9e-12 }));
    assert!(!tuner.is_losing());
}

#[test]
fn a_brief_launch_is_not_given_up_for_its_early_trials() {
    let mut tuner = Tuner::new(String::new(), (), vec!["steady".into(), "unlucky".into()]);
    for (candidate, seconds) in [(0, 3e-5), (0, 3e-5), (1, 9e-4), (1, 9e-4)] {
        tuner.record(candidate, seconds / 1e6, 1e6);
    }
    assert!(!tuner.candidates[1].has_lost);
    [1e-4; 3].into_iter().for_each(|seconds| tuner.record(1, seconds / 1e6, 1e6));
    assert!(tuner.candidates[1].has_lost);
}

#[test]
fn slow_loading_does_not_end_the_patience() {
    assert!(!after([0.08, 1e-4]).has_outlasted_patience());
}

#[test]
fn two_trials_that_agree_are_enough_to_lose_on_a_gpu() {
    let losers = |trusts_steady_times| {
        let names = ["best", "close", "beaten", "unsteady"].map(String::from);
        let mut tuner =
            Tuner { trusts_steady_times, ..Tuner::new(String::new(), (), names.into()) };
        for (candidate, times) in
            [[1.0, 1.0], [1.1, 1.1], [1.2, 1.21], [1.4, 1.2]].iter().enumerate()
        {
            times.iter().for_each(|time| tuner.record(candidate, time * 1e-9, 1e6));
        }
        Vec::from_iter(tuner.candidates.iter().map(|it| it.has_lost))
    };
    assert_eq!([losers(true), losers(false)], [[false, false, true, false], [false; 4]]);
}
