//! A container's services.

use drover_integration::harness::docker::Image;
use drover_integration::harness::until_equal;
use serde_json::json;

use super::Work;
use crate::cluster;

#[test]
fn a_service_can_be_at_its_containers_address_and_a_script_checks_it_from_inside() {
    let Some(image) = Image::build() else { return };
    let cluster = cluster().start();
    let service = r#"service {
                       name = "boxed"
                       port = "web"
                       address_mode = "driver"
                       check {
                         type = "script"
                         command = "ls"
                         args = ["/local"]
                         interval = "1s"
                         timeout = "30s"
                       }
                     }"#;
    let work = Work::new(&image, "echo ready; exec sleep 600").config("port_map { web = 80 }").task(service);
    let placed = work.group("network {\nport \"web\" {}\n}").submit(&cluster, "boxed");
    placed.until_said("ready");
    let is_healthy = || cluster.cli().ok(&["service", "info", "-healthy", "boxed"]).contains("passing");
    until_equal("its check to pass", is_healthy, true);
    let (found, ip) =
        (cluster.api.get("/v1/service/boxed"), &placed.inspect()["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]);
    assert_eq!(json!([found[0]["Address"], found[0]["Port"]]), json!([ip, 80]));
}
