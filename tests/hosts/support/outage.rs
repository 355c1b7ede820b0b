//! A client that polls the API, and a workload, while something is done to the cluster.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::Lab;

impl Lab {
    /// Gives what `work` gives, and fails unless a pod on `node` has run throughout.
    pub fn without_a_restart<T>(&self, node: &str, work: impl FnOnce() -> T) -> T {
        let pod = self.start_pod(node, "exec sleep 3600");
        let containers = || self.get(&["pod", &pod])["status"]["containerStatuses"].take();
        let (before, result) = (containers(), work());
        assert_eq!(containers(), before);
        self.delete_probe(&pod);
        result
    }

    /// Gives what `work` gives, and fails if any request of a client that polls the API went unanswered.
    /// Like client-go, it repeats at once a read whose connection is cut.
    pub fn without_an_outage<T>(&self, endpoint: &str, work: impl FnOnce() -> T) -> T {
        let done = AtomicBool::new(false);
        let ask = format!("curl -fsSk --max-time 10 https://{endpoint}/version");
        thread::scope(|scope| {
            let client = scope.spawn(|| {
                let (mut answered, mut failures) = (0, Vec::new());
                while !done.load(Ordering::Relaxed) {
                    match self.try_jump(&format!("{ask} || {ask}")).result() {
                        Ok(_) => answered += 1,
                        Err(why) => failures.push(why),
                    }
                    thread::sleep(Duration::from_millis(500));
                }
                (answered, failures)
            });
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            done.store(true, Ordering::Relaxed);
            let (answered, failures) = client.join().unwrap();
            let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            assert!(answered > 5 && failures.is_empty(), "{answered} answers, and:\n{}", failures.join("\n"));
            result
        })
    }
}
