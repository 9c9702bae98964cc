//! Bounds the time until a response begins. A stream that has begun runs for as long as it likes.

use std::time::Duration;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use tonic::Status;

use super::Protocol;

/// Longer than the longest blocking query, which is ten minutes.
const MAX_TIME_TO_RESPOND: Duration = Duration::from_secs(11 * 60);

pub async fn enforce(request: Request, next: Next) -> Response {
    let protocol = Protocol::of(request.headers());
    let limit = match request.headers().get("grpc-timeout").map(|value| parse_timeout(value.to_str().ok()?)) {
        None => MAX_TIME_TO_RESPOND,
        Some(Some(asked)) => asked.min(MAX_TIME_TO_RESPOND),
        Some(None) => return protocol.refuse(StatusCode::BAD_REQUEST, Status::invalid_argument("bad grpc-timeout")),
    };
    tokio::time::timeout(limit, next.run(request)).await.unwrap_or_else(|_| {
        protocol.refuse(StatusCode::GATEWAY_TIMEOUT, Status::deadline_exceeded(format!("no answer within {limit:?}")))
    })
}

fn parse_timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::body::Body;
    use tokio::time::Instant;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_response_begins_within_eleven_minutes_or_the_callers_shorter_time() {
        let mute = Router::new().fallback(std::future::pending::<()>).layer(axum::middleware::from_fn(enforce));
        for (asked, seconds) in [(None, 660), (Some("5H"), 660), (Some("3S"), 3)] {
            let request = asked.into_iter().fold(Request::builder(), |it, asked| it.header("grpc-timeout", asked));
            let start = Instant::now();
            let response = mute.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
            assert_eq!((response.status(), start.elapsed().as_secs()), (StatusCode::GATEWAY_TIMEOUT, seconds));
        }
    }
}
