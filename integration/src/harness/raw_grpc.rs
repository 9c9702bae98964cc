//! gRPC without generated clients, for tests that walk every method.

use http::Request;
use http_body_util::BodyExt;
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::Api;

/// Every method of a package, as `/PACKAGE.SERVICE/METHOD`.
pub fn methods(package: &str) -> Vec<String> {
    let files = FileDescriptorSet::decode(drover_proto::DESCRIPTORS).unwrap().file;
    let services = files.iter().filter(|file| file.package() == package).flat_map(|file| &file.service);
    let paths = services.flat_map(|it| it.method.iter().map(|one| format!("/{package}.{}/{}", it.name(), one.name())));
    let paths = Vec::from_iter(paths);
    assert!(!paths.is_empty(), "{package} has no methods");
    paths
}

impl Api {
    /// Sends one empty message. It is `Ok` if a message comes back, and `Unavailable` if the connection fails.
    pub fn call_blank(&self, method: &str) -> Code {
        let request = Request::post(method).header("content-type", "application/grpc").header("te", "trailers");
        let request = self.with_token_header(request).body(Body::new("\0\0\0\0\0".to_owned())).unwrap();
        let channel = self.channel();
        self.block_on(async {
            let Ok(mut response) = channel.oneshot(request).await else { return Code::Unavailable };
            if let Some(status) = Status::from_header_map(response.headers()) {
                return status.code();
            }
            let first = response.frame().await.and_then(Result::ok).expect("a message or trailers");
            first.trailers_ref().and_then(Status::from_header_map).map_or(Code::Ok, |status| status.code())
        })
    }
}
