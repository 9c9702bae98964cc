//! Work that needs a thread of its own, or a runtime.

/// Runs `work` where it holds up nothing else.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // It fails only as the runtime shuts down.
    let Ok(done) = tokio::task::spawn_blocking(work).await else { return std::future::pending().await };
    done
}

/// Waits for `work` on a new thread, which has no runtime and takes any change to itself with it.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// For a thread that has no runtime.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work))
}
