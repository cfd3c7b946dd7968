//! Making a failing list of steps short.

/// Leaves out steps for as long as the rest `still_fails`, until no one step can go.
pub fn shrink<T: Clone>(mut steps: Vec<T>, mut still_fails: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let mut span = steps.len();
    while span > 0 {
        let (before, mut start) = (steps.len(), 0);
        while start < steps.len() {
            let mut fewer = steps.clone();
            fewer.drain(start..steps.len().min(start + span));
            match still_fails(&fewer) {
                true => steps = fewer,
                false => start += span,
            }
        }
        if span > 1 || steps.len() == before {
            span /= 2;
        }
    }
    steps
}
